"""Text files in the encodings that spreadsheets, instruments and old programs write."""

import re

import pytest

from ctx_magic.workspace.text import SAMPLE
from tests.support.command import ctx_magic

TABLE = "species,island,mass\n" + "".join(f"Adelie,Dream,{3000 + n}\n" for n in range(700))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Имя;Город\nАлексей;Москва\nНаталья;Новосибирск\n", "cp1251"),
        ("名前,都市\n山田太郎,東京都\n鈴木花子,大阪府です\n", "shift_jis"),
        ("\ufeffname\nJosé\n", "utf-16-be"),
        ("id,text\n" * (SAMPLE // 4) + "José,Zürich\nFrançois,Besançon\n", "cp1252"),
        ("id,text\n" * (SAMPLE // 4) + "José,Zürich\n", "utf-8"),
        ("a ~{ab~} b\nc +AGE- d\n", "ascii"),
    ],
    ids=range(6),
)
def test_encodings_read_right_and_survive_an_edit(use, folder, text, encoding):
    (folder / "a.csv").write_bytes(text.encode(encoding))
    last = text.splitlines()[-1]
    assert use("file_read", path="a.csv", line=text.count("\n")).endswith(f"\n{last}\n")
    use("file_edit", path="a.csv", old=last, new=f"{last}!")
    assert (folder / "a.csv").read_bytes() == f"{text[:-1]}!\n".encode(encoding)


@pytest.mark.parametrize(
    ("rows", "encoding"),
    [
        (f"{TABLE}A,20 °C\nB,21 °C\n", "cp1252"),
        (f"{TABLE}1,5 µg/L\n2,7 µg/L\n", "cp1252"),
        ("Århus,Malmö,Tromsø\n", "cp1252"),
        ("Name;Größe;Preis\nWeiß;1,65;7 €\n", "cp1252"),
        ("length,Ångström\n", "cp1252"),
        ("имя,город\nИван,Москва\n", "cp1251"),
        ("imię,miasto\nŁukasz,Łódź\n", "cp1250"),
        ("jméno,město\nJiří,Plzeň\nVěra,České Budějovice\n", "cp1250"),
        ("όνομα,πόλη\nΓιώργος,Αθήνα\n", "cp1253"),
        ("姓名,城市\n张三,北京\n", "gbk"),
        ("이름,도시\n김철수,서울\n", "euc-kr"),
    ],
    ids=range(11),
)
def test_a_few_rows_settle_a_legacy_encoding(use, folder, rows, encoding):
    (folder / "a.csv").write_bytes((text := rows).encode(encoding))
    assert use("file_read", path="a.csv").endswith(f"\n{text}")
    last = rows.splitlines()[-1]
    assert f": {last}\n" in use("file_search", pattern=last)
    use("file_edit", path="a.csv", old=last, new=last * 2)
    assert (folder / "a.csv").read_bytes() == f"{text[:-1]}{last}\n".encode(encoding)


def test_a_guessed_encoding_is_named(use, folder):
    for encoding, is_guess in (("cp1252", True), ("utf-8", False), ("utf-16", False)):
        (folder / "a.csv").write_bytes("tea,5 Größe Weiß\n".encode(encoding))
        for said in use("file_read", path="a.csv"), use("file_edit", path="a.csv", old="5", new=""):
            assert ("guessed encoding: Windows-1252" in said) == is_guess == ("guess" in said)


def test_an_edit_that_the_encoding_cannot_hold_changes_nothing(use, folder):
    (folder / "a.txt").write_bytes(data := "José à Besançon".encode("cp1252"))
    assert "has no '名'" in use("file_edit", path="a.txt", old="José", new="名")
    assert (folder / "a.txt").read_bytes() == data


def test_signs_that_fit_several_encodings_never_pass_for_certain(use, folder):
    for text in ("3 ± 1", "£5", "rent,£900", "¥100", "3 cm³", "10 µm", "½ cup", "45°N,3°E"):
        (folder / "a.csv").write_bytes(data := f"{text}\n".encode("cp1252"))
        said = use("file_read", path="a.csv")
        assert said.endswith(data.decode(re.search(r"guessed encoding: ([\w-]+)", said)[1]))


def test_a_header_is_not_outweighed_by_its_numbers(read):
    numbers = "".join(f"{n};{n * 0.37:.2f}\n" for n in range(900))
    for header, encoding in (("Номер;Температура", "cp1251"), ("Nr;Temperatur (°C)", "cp1252")):
        assert read(f"{header}\n{numbers}".encode(encoding)).startswith(header)


def test_a_declared_encoding_is_believed(read):
    head = f'<html>{" " * 200}<meta charset="koi8-r">{" " * 200}'
    assert read(f"{head}<p>я".encode("koi8-r")) == "я"


def test_a_log_with_colours_is_text(use, folder):
    (folder / "colour.log").write_bytes(b"\x1b[31mhay\x1b[0m\n")
    assert re.search(r"colour.log:1: .*hay", use("file_search", pattern="hay"))


def test_a_search_says_which_encodings_it_guessed(use, folder):
    (folder / "old.csv").write_bytes("tea,5 Größe Weiß\n".encode("cp1252"))
    (folder / "new.csv").write_bytes("tea,5 Größe Weiß\n".encode())
    for arguments in ({"pattern": "absent"}, {"query": "tea"}, {"query": "absent"}):
        assert use("file_search", **arguments).endswith("misread: old.csv (Windows-1252)")


@pytest.mark.slow
def test_the_command_says_that_it_guessed(folder):
    (folder / "old.csv").write_bytes("tea,5 Größe Weiß\n".encode("cp1252"))
    done = ctx_magic("convert", "old.csv")
    assert done.stdout == "tea,5 Größe Weiß\n" and 'which gives "Größe"' in done.stderr
