"""A cell calls steps and files by the names that the user sees elsewhere."""

import re

from tests.support.crews import submit
from tests.support.endpoint import call, say
from tests.support.rerun import python

AUTO = "%%agent --approve auto --to r"


def test_a_continued_cell_numbers_its_steps_as_the_sources_do(api, shell):
    api.play(python("print(1)") + python("print(2)"))
    assert shell.run(f"{AUTO} --max-turns 1\nGo.").error
    api.play(python("print(7202 / 2)"), say("It is 3601."))
    shown = shell.run("%agent continue --approve auto --to r").text
    assert [number.source for number in shell["r"].numbers] == ["step 3"]
    assert re.findall(r">(\d+)\. </span>", shown) == ["3"]


def test_a_stored_copy_is_named_after_its_origin(api, shell, folder):
    def read_again(request, blocks):
        return call("file_read", path=stored())

    def stored():
        [path] = folder.glob("ctx_store/*/results/*.txt")
        return path.relative_to(folder).as_posix()

    def cite(request, blocks):
        return say(f'It is 3601.\n\nIt says so [source: {stored()} "the mean mass"].')

    (folder / "birds.txt").write_text("Here the mean mass is 3601.\n" + "Filler.\n" * 2000)
    api.play(call("file_read", path="birds.txt"), say("Read."), read_again, cite)
    shell.run(f"{AUTO}\nRead it.")
    shown = shell.run(f"{AUTO}\nWhat is the mean?").text
    origin = "birds.txt as in step 1 of prompt 1, line 1"
    assert [number.source for number in shell["r"].numbers] == [origin]
    assert f"[1] {origin}" in shown and "an earlier result" in shown


def test_a_maps_cell_keeps_the_path_of_its_results_for_the_model(api, shell):
    api.script = lambda request, blocks: submit(1)
    shown = shell.run_all("items = ['a']", f"{AUTO} --map items --schema int\nCount.").text
    assert "1 done" in shown and "ctx_store" not in shown


def test_undo_keeps_each_version_under_the_files_name(api, shell, folder):
    for number, text in enumerate(["First.", "Second."], 1):
        api.play(call("file_write", path="out/notes.md", content=text), say("Done."))
        said = shell.run_all(f"{AUTO}\nWrite {text}", "%agent undo").text
        path = re.search(rf"ctx_store/\S+/notes-{number}\.md", said)[0]
        assert (folder / path).read_text() == text
