import base64
import random
import re
import shutil
import subprocess
from datetime import date
from itertools import pairwise

import pytest

from ledger.books.period import Period
from ledger.reports import charts, page
from tests.reports.story import owned_by
from tests.support import unavailable
from tests.support.browser import TROUBLE, chromium

HOSTILE = "=1+1<script>alert(1)</script>"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def visit(ledger, tab, tmp_path):
    """Opens a ledger's page, and sees that it fetches nothing and logs nothing."""

    def open_page(db, *flags):
        path = tmp_path / "report.html"
        path.write_text(ledger("report", "--db", db, "-o", "html", *flags).stdout, encoding="utf-8")
        tab.open(path.as_uri())
        requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert tab.seen(*TROUBLE) == []
        assert tab.value("document.documentElement.scrollWidth <= innerWidth")
        return tab

    return open_page


def boxes(tab, selector):
    return tab.value(f"[...document.querySelectorAll('{selector}')].map(e => e.getBoundingClientRect().toJSON())")


def test_the_first_screen_says_what_went_wrong(visit, incidents):
    tab = visit(incidents)
    assert tab.value("document.querySelector('h1').innerText").startswith("2 of 8 quotas went over their limits, and 9")
    stories = tab.value("document.querySelector('#stories').innerText")
    assert all(name in stories for name in ("batch", "reports", "checkout", "ci", "ml", "search", "web"))
    assert not re.search("admission|scope|LimitRange|stale|grace", stories)
    assert boxes(tab, "#stories")[0]["bottom"] < 800
    assert len(boxes(tab, "figure svg")) == 7


def test_it_prints_with_nothing_lost(visit, incidents):
    if not shutil.which("pdftotext"):
        unavailable("there is no pdftotext")
    pdf = base64.b64decode(visit(incidents).call("Page.printToPDF")["data"])
    pages = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    first, *_, last = pages.rstrip("\f").split("\f")
    assert "What went wrong" in first
    assert "ledger report --since" in last


def test_names_from_the_cluster_stay_text(visit, story):
    story.open().limit(1, {"cpu": "2"}, by=HOSTILE).refuse(5, "a", by=HOSTILE)
    story.start(6, "b", "3", ownerReferences=owned_by("Job", "<img src=x>")).record(10, "--cluster", "<i>c</i>")
    tab = visit(story.db, "--group-by", "owner", "--cluster", "<i>c</i>")
    for section, text in (("creations", HOSTILE), ("refusals", HOSTILE), ("chargeback", "Job/<img src=x>")):
        assert text in tab.value(f"document.getElementById('{section}').innerText")
    assert boxes(tab, "script, img, i") == []


def test_control_characters_and_overrides_are_spelt_out(visit, story):
    name = "mal\u202eyrol\x1b[2J"
    story.open().limit(0, {"cpu": "2"}, name).delete(5, name, "ResourceQuota", by=name).start(6, "b", "3").record(10)
    text = visit(story.db).value("document.documentElement.textContent")
    assert r"mal\u202eyrol\x1b[2J deleted shop / mal\u202e" in text
    assert not {"\u202e", "\x1b"} & set(text)


def test_changes_come_first_and_the_chart_goes_on_while_the_quota_is_gone(visit, story):
    story.open().limit(0, {"cpu": "3"}).start(0, "a").delete(20, "q", "ResourceQuota").start(30, "big", "8")
    story.delete(40, "big").limit(60, {"cpu": "3"}).open(0, "flat").limit(0, {"cpu": "1"}).start(0, "a").record(100)
    tab = visit(story.db)
    assert boxes(tab, "#changes")[0]["bottom"] < boxes(tab, "#charts")[0]["top"] < boxes(tab, "#creations")[0]["top"]
    (used,), hard = boxes(tab, "svg .used"), boxes(tab, "svg .hard")[0]
    assert used["bottom"] - used["top"] == pytest.approx(4 * (used["bottom"] - hard["top"]), abs=1)


def test_a_chart_shows_a_peak_of_one_microsecond_a_finding_and_a_gap(visit, story):
    story.open().limit(0, {"cpu": "4"}).status(1, {"cpu": "4"}, {"cpu": "0"})
    story.start(50, "flash", "8").delete("50.000001", "flash")
    story.status(100, {"cpu": "4"}, {"cpu": "2"}).status(200, {"cpu": "4"}, {"cpu": "0"}).record(500).record(1000)
    tab = visit(story.db)
    gap, finding, reported, hard, used = (
        boxes(tab, f"svg .{kind}")[0] for kind in ("gap", "finding", "reported", "hard", "used")
    )
    assert used["height"] == pytest.approx(2 * (used["bottom"] - hard["top"]), abs=1)
    assert used["height"] == pytest.approx(4 * reported["height"], abs=1)
    for band, start, length in ((gap, 0.5, 0.5), (finding, 0.1, 0.1)):
        assert (band["left"] - used["left"]) / used["width"] == pytest.approx(start, abs=0.01)
        assert band["width"] / used["width"] == pytest.approx(length, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_every_column_s_extremes(seed):
    chance, period = random.Random(seed), Period(0, 5000, 5000)
    runs = [(at, at + 1, chance.randrange(10**6)) for at in range(5000)]
    line = charts.thinned(runs, period)
    assert len(line) <= 4 * (charts.COLUMNS + 1)
    for since, _, value in runs[::37]:
        kept = [kept for column, kept in line if column == since * charts.COLUMNS // 5000]
        assert min(kept) <= value <= max(kept)


@pytest.mark.parametrize("seed", range(3))
def test_each_point_of_a_chart_leads_to_the_highest_count_around_it(seed):
    chance, period = random.Random(seed), Period(0, 1000, 1000)
    edges = [0, *sorted(chance.sample(range(1, 1000), 40)), 1000]
    runs = [(since, until, chance.randrange(50)) for since, until in pairwise(edges)]
    counts = [value for since, until, value in runs for _ in range(since, until)]
    for part, (at, value) in enumerate(charts.peaks(runs, period)):
        moments = [one for one in range(1000) if one * charts.POINTS // 1000 == part]
        assert (at, value) == (max(moments, key=counts.__getitem__), max(counts[one] for one in moments))


def test_a_large_page_shows_the_worst_first_and_says_what_it_left_out(ledger, story, monkeypatch):
    monkeypatch.setattr(charts, "MOST_CHARTS", 2)
    monkeypatch.setattr(page, "MOST_ROWS", 3)
    for name, cpu in (("idle", "1m"), ("busy", "3900m"), ("warm", "3500m"), ("over", "5")):
        story.open(0, name).limit(0, {"cpu": "4"}).start(10, "a", cpu)
    html = ledger("report", "--db", story.record(100).db, "-o", "html").stdout
    assert re.findall(r"<figcaption>.*?<b>(\w+)", html) == ["over", "busy"]
    assert "Of 3 limits that need a look, these are the 2 that most do" in html
    assert "first 3 rows of 4" in html
    assert date.today().isoformat() not in "".join(re.findall("<svg.*?</svg>", html, re.S))


def test_absurd_amounts_and_periods_still_make_a_page(ledger, story):
    story.open().limit(0, {"cpu": "0", "memory": "1e100"}).start(7, "a", "1e100", memory="1").record(100)
    for flags in ((), ("--since", "0001-01-01", "--until", "9999-12-31"), ("--since", "2030-01-01")):
        done = ledger("report", "--db", story.db, "-o", "html", *flags)
        assert (done.exit_code, done.stdout[-8:]) == (0, "</html>\n")
