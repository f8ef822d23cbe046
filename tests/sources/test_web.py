"""browser_fetch against sites on loopback, and the rule for addresses as a pure function."""

import gzip
import hashlib
import ipaddress
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctx_magic import Agent, AgentError
from ctx_magic.loop.console import Console
from ctx_magic.sources.web import addresses, download
from ctx_magic.tools.host import Decision
from tests.conftest import KEY
from tests.support import samples
from tests.support.endpoint import call, say
from tests.support.site import Site

ARTICLE = "".join(
    f"<p>In trial {n}, penguins on the outer islands weighed more than those on the inner ones.</p>"
    for n in range(8)
)


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def asked(monkeypatch):
    """The titles of the approvals asked for. The first is given for the cell, and no other."""
    titles = []

    def approve(_, action):
        titles.append(action.title)
        return Decision("cell" if len(titles) == 1 else "no")

    monkeypatch.setattr(Console, "approve", approve)
    return titles


def test_the_main_text_is_given_and_the_original_is_kept(use, site, folder):
    menu = "<nav><a href='/'>Home</a> <a href='/shop'>Shop</a></nav>"
    more = "<p>There were 10<sup>2</sup> of them, see <a href='/data'>the data</a>.</p>"
    more += "<p>So the ratio is <math alttext='r=2'><mi>r</mi></math> in the end.</p>"
    page = samples.html(f"{menu}<article>{ARTICLE}{more}</article><footer>Imprint</footer>")
    url = site.serve("/old", status=301, location=site.serve("/a", page))
    text = use("browser_fetch", url=url)
    assert "In trial 7, penguins" in text and f"({site.url}/data)" in text
    assert "the ratio is $r=2$ in the end" in text
    assert not re.search("Shop|Imprint|102", text.replace(site.url, "").split("\n", 1)[1])
    record = json.loads(next(folder.glob("ctx_store/*/results/*.source.json")).read_text())
    assert (record["url"], record["final_url"]) == (url, f"{site.url}/a")
    assert (folder / record["original"]).read_bytes() == page
    assert record["sha256"] == hashlib.sha256(page).hexdigest()
    assert text.endswith((folder / record["text"]).read_text()) and record["time"].endswith(
        "+00:00"
    )


def test_a_long_page_is_offloaded_and_its_path_outlasts_compaction(api, agent, use, site, folder):
    data = b"row,1\n" * 5000
    assert len(use("browser_fetch", url=site.serve("/t", data, content_type="text/csv"))) < 3000
    for number in range(6):
        use("python_run", code=str(number))
    agent.compact()
    use("python_run", code="0")
    assert (folder / re.fullmatch(r"\[moved to (.*)\]", api.results()[0])[1]).read_bytes() == data
    assert f"{site.url}/t" in api.seen()


@pytest.mark.slow
def test_the_type_comes_from_the_bytes(api, use, site):
    assert "[page 2]\ntwo" in use("browser_fetch", url=site.serve("/a", samples.pdf("one", "two")))
    assert "is locked" in use("browser_fetch", url=site.serve("/b", samples.pdf("x", locked=True)))
    app = samples.html(
        "<div id=app></div><noscript>Enable scripts.</noscript><script>go()</script>"
    )
    assert "no text unless its scripts run" in use("browser_fetch", url=site.serve("/c", app))
    assert "is empty" in use("browser_fetch", url=site.serve("/d"))
    wall = site.serve("/e.pdf", samples.html("<p>Log in first"), content_type="application/pdf")
    assert use("browser_fetch", url=wall).endswith("\n\nLog in first\n")
    assert "binary" in use("browser_fetch", url=site.serve("/f", bytes(range(256))))
    assert '{"a": "<b>"}' in use(
        "browser_fetch", url=site.serve("/g", b'{"a": "<b>"}', content_type="application/json")
    )


@pytest.mark.parametrize(
    "data",
    [
        "id,lead\n1,0.4\n2,<LOD\n3,>5\n4,<i>E. coli</i>\n",
        '{"note": "<p>a &amp; b</p>",\n "n": 2}',
        '<?xml version="1.0"?><rows><row lead="0.4"/></rows>',
    ],
)
def test_data_that_is_served_as_html_comes_whole(use, site, data):
    assert use("browser_fetch", url=site.serve("/export", data.encode())).endswith(f"\n{data}")


def test_html_with_a_loose_start_is_still_converted(use, site):
    for start in ("\n<p>", "Warning <html><body>"):
        url = site.serve("/a", f"{start}a <b>b</b>".encode())
        assert use("browser_fetch", url=url).endswith("a **b**\n")


def test_the_start_of_an_errors_body_is_given_and_is_not_kept(use, site, folder):
    def fetch(body, status, **headers):
        return use("browser_fetch", url=site.serve("/a", body, status, **headers))

    assert fetch(b'{"error": "no foo"}', 400).endswith('400 Bad Request.\n{"error": "no foo"}')
    page = samples.html(f"<style>{'p {} ' * 999}</style><p>Quota spent.<p>{'word ' * 50_000}")
    assert "Quota spent. word" in (said := fetch(page, 403)) and len(said) < 700
    assert fetch(b"", 500, content_length="9").endswith("500 Internal Server Error.")
    assert not list(folder.glob("ctx_store/*/results/*.source.json"))


def test_a_declared_charset_settles_short_text_but_does_not_overrule_utf_8(use, site):
    for encoding in ("koi8-r", "utf-8"):
        url = site.serve("/a", "Да".encode(encoding), content_type="text/plain; charset=koi8-r")
        assert use("browser_fetch", url=url).endswith("Да")


def test_stored_copies_hold_no_secret(use, site, folder):
    use("browser_fetch", url=site.serve("/a", samples.html(f"<p>{KEY}")))
    assert not any(KEY.encode() in p.read_bytes() for p in folder.rglob("*") if p.is_file())


@pytest.mark.slow
def test_failures_are_short_results(use, site, monkeypatch):
    def drip(out):
        out.write(b"HTTP/1.1 200 OK\r\nx: ")
        while not site.closing.wait(0.05):
            out.write(b"y")

    with Site() as gone:
        pass
    monkeypatch.setattr(download, "LARGEST", 10**6)
    bomb = gzip.compress(bytes(10**7))
    for url, expected in {
        site.url + "/missing": "404",
        site.serve("/busy", status=429, retry_after="30"): "429 Too Many Requests. Retry after: 30",
        site.serve("/loop", status=302, location="/loop"): "redirects over 10 times",
        site.serve("/file", status=302, location="file:///notes.txt"): "not a web address",
        site.serve("/port", status=302, location="//localhost:99999/"): "not a valid web address",
        site.serve("/idna", status=302, location="http://]xn--xn--/"): "not a valid web",
        site.serve("/meta", b'<meta http-equiv=refresh content="0;//a..localhost">'): "not a valid",
        "http://%xn-- /": "not a valid web address",
        site.serve("/big", content_length="1000001"): "over 1 MB",
        site.serve("/bomb", bomb, content_encoding="gzip"): "over 1 MB",
        site.serve("/cut", b"abc", content_length="9"): "could not be fetched",
        gone.url: "could not be fetched",
        site.url.replace("//", "//me:word@"): "password",
        "notes.txt": "not a web address",
    }.items():
        assert expected in (said := use("browser_fetch", url=url)) and len(said) < 250
    monkeypatch.setattr(download, "SECONDS", 1)
    assert "took over 1 s" in use("browser_fetch", url=site.serve("/drip", drip))
    monkeypatch.setattr(download, "SILENCE", 0.1)
    assert "silent" in use("browser_fetch", url=site.serve("/mute", lambda _: site.closing.wait()))


def test_nothing_is_fetched_without_approval(api, site):
    api.play(call("browser_fetch", url=site.serve("/a", b"x")))
    assert "a private address" in Agent().run("Go.").message
    assert site.visits == []


def test_an_approval_does_not_follow_a_redirect_elsewhere(api, site, asked):
    with Site() as other:
        near = site.serve("/near", status=302, location=site.serve("/a", b"Near text"))
        far = site.serve("/far", status=302, location=other.serve("/b", b"Far text"))
        api.play(call("browser_fetch", url=near), call("browser_fetch", url=far), say("Done."))
        Agent().run("Go.")
    assert "Near text" in api.results()[0] and "declined" in api.results()[1]
    assert len(asked) == 2 and str(other.server_port) in asked[1] and other.visits == []


def test_a_name_for_a_private_address_needs_its_own_approval(api, site, asked):
    url = site.serve("/a", b"x").replace("127.0.0.1", "127.1")  # only the resolver knows this form
    api.play(call("browser_fetch", url=url), say("Done."))
    Agent().run("Go.")
    assert asked[0] == "Fetch from 127.1" and "private" in asked[1] and site.visits == []


def test_a_name_that_turns_private_after_its_approval_gets_no_request(use, site, monkeypatch):
    monkeypatch.setattr(download, "resolve", lambda _: [])
    url = site.serve("/a", b"x").replace("127.0.0.1", "127.1")
    assert "now leads to a private address" in use("browser_fetch", url=url)
    assert site.visits == []


def test_grants():
    def grant(url, *numbers):
        return addresses.Site.of(url).grant(numbers)

    assert grant("http://Example.org./a") == grant("https://example.org:8443", "1.2.3.4")
    assert grant("https://example.org") != grant("https://www.example.org")
    assert grant("https://example.org", "1.2.3.4", "10.0.0.1") == "private example.org port 443"
    for host in ("localhost", "a.localhost", "0.0.0.0", "[::1]", "[fd00::1]", "100.64.0.1"):
        assert grant(f"http://{host}").startswith("private")
    for url in ("ftp://example.org", "http://", "http://example.org@127.0.0.1"):
        with pytest.raises(AgentError):
            grant(url)


@given(
    st.sampled_from(["10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "192.168.0.0/16"]).flatmap(
        lambda network: st.ip_addresses(network=network)
    )
)
def test_a_private_address_is_private_however_it_is_wrapped(address):
    six_to_four = ipaddress.IPv6Address(0x2002 << 112 | int(address) << 80)
    for form in (address, f"::ffff:{address}", f"64:ff9b::{address}", six_to_four):
        assert addresses.is_private(str(form))
