"""One server on loopback, over several clusters: its API, its refusals, and its pages in a browser."""

import json
import re
import subprocess
from urllib.parse import urlencode

import pytest
import yaml

from tests.reports.story import Story, owned_by
from tests.support import ROOT
from tests.support.browser import TROUBLE, chromium
from tests.support.recordings import ask, lines_of, log_of, succeed, write_log
from tests.web.sites import Site, words_of

HOSTILE = '"><script>alert(1)</script>\u202e'
THEN = "2026-12-25T12:14:00Z"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    folder = tmp_path_factory.mktemp("books")
    db = folder / "ledger.db"
    for cluster, recording in (("shop", "field/scaled-out"), ("old", "incidents-1.30"), ("lossy", "lost-apply")):
        succeed(db, "import", log_of(recording), "--cluster", cluster)
    succeed(db, "import", write_log(folder / "late.log", lines_of("incidents-1.30")[-30:]), "--cluster", "late")
    story = Story(folder, db).open(0, "web").limit(1, {"cpu": "2"}, by=HOSTILE).refuse(5, "a", by=HOSTILE)
    story.start(6, "b", "3", ownerReferences=owned_by("Job", "<i>?#&")).record(10, "--cluster", "<i>&a/b")
    Story(folder, db).open().limit(1, {"cpu": "2"}).record(2, "--cluster", "long").record(
        200 * 86400, "--cluster", "long"
    )
    return db


@pytest.fixture(scope="module")
def site(db):
    with Site(db.parent, db) as running:
        yield running
        assert [line for line in running.logs() if line["level"] == "error"] == []
        running.stop()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def tab(browser, site):
    """At the end, the last page must have taken nothing from elsewhere, logged nothing, and fitted its window."""
    yield browser
    urls = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert [url for url in urls if not url.startswith((site.url, "data:"))] == []
    assert browser.seen(*TROUBLE) == []
    assert browser.value("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


@pytest.mark.parametrize(
    ("route", "asked"),
    [
        *((route, {}) for route in ("usage", "findings", "explain", "log")),
        *((route, {"cluster": "old", "namespace": "batch"}) for route in ("usage", "findings", "explain", "log")),
        ("usage", {"cluster": "old", "at": THEN, "quota": "terminating"}),
        ("findings", {"cluster": "old", "since": THEN, "kind": "stale-charge", "cause": "scope-transition"}),
        ("explain", {"cluster": "old", "namespace": "batch", "at": THEN}),
        ("explain", {"cluster": "shop", "subject": "deployment/front"}),
        ("recommend", {"cluster": "shop"}),
        ("recommend", {"cluster": "old", "namespace": "batch", "since": THEN, "headroom": "50%"}),
        ("log", {"cluster": "shop", "outcome": "denied", "resource": "pods", "limit": 3}),
    ],
)
def test_a_route_gives_its_command_s_json(site, db, route, asked):
    flags = [f"--{name}={value}" if name != "subject" else value for name, value in asked.items()]
    answer = site.get(f"/api/v1/{route}?{urlencode(asked)}")
    assert (answer.code, answer.text) == (200, succeed(db, route, *flags, "-o", "json").stdout)
    assert json.loads(answer.text)
    assert json.loads(answer.headers["Ledger-Horizons"])


def test_a_moment_ends_a_list_and_an_empty_one_says_why(site, db):
    listed = site.get(f"/api/v1/log?cluster=old&namespace=&at={THEN}&scope-changes=true")
    assert json.loads(listed.text) == ask(db, "log", "--cluster=old", f"--until={THEN}", "--scope-changes") != []
    empty = site.get("/api/v1/findings?cluster=shop&open=true")
    assert (empty.text, json.loads(empty.headers["Ledger-Notes"])) == ("[]\n", ["No finding matches."])


@pytest.mark.parametrize(
    ("path", "code", "cause"),
    [
        ("/api/v1/usage?at=soon", 400, "is not a time"),
        ("/api/v1/usage?namespaec=web", 400, "is no parameter here"),
        ("/api/v1/usage?namespace=a&namespace=b", 400, "given twice"),
        ("/api/v1/usage?namespace=%00", 400, "NUL"),
        ("/api/v1/log?limit=-1", 400, "whole number"),
        ("/api/v1/recommend?cluster=long", 400, "at most 100 days"),
        ("/api/v1/usage?cluster=none", 404, "no cluster"),
        ("/api/v1/sql?query=SELECT+1", 404, "Not Found"),
        ("/namespaces/shop?cluster=long&period=101d", 400, "at most 100 days"),
        ("/namespaces/shop/report?cluster=long", 400, "at most 100 days"),
        ("/namespaces/batch?cluster=old&since=2026-12-26&until=2026-12-25", 400, "is not before"),
        ("/namespaces/batch/report?period=1d", 400, "from since and until"),
        ("/namespaces/batch?at=2020-01-01", 404, "no namespace"),
        ("/namespaces/batch/deployment/none", 404, "knows of no"),
        ("/findings/000000000000", 404, "knows of no"),
        ("/nowhere", 404, "no page at this address"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(site, path, code, cause):
    answer = site.get(path)
    assert (answer.code, cause in words_of(answer.text)) == (code, True), answer.text
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_only_this_machine_s_names_are_answered_and_nothing_can_be_written(site):
    hosts = {"localhost:1": 200, "[::1]": 200, "127.0.0.2:80": 200, "example.com": 403, "localhost.example.com": 403}
    for path in ("/?cluster=shop", "/api/v1/usage?cluster=shop"):
        assert {host: site.get(path, Host=host).code for host in hosts} == hosts
        assert site.get(path, method="POST").code == 405


@pytest.mark.parametrize("cluster", ["old", "<i>&a/b"])
def test_every_link_leads_to_a_page_that_says_how_fresh_it_is(site, cluster):
    pages = site.crawl(f"/?{urlencode({'cluster': cluster, 'q': 'batch' * (cluster == 'old')})}", stay=True)
    assert len(pages) > 4
    assert [place for place, page in pages.items() if page.code != 200] == []
    assert all("Data up to" in page.text for (path, *_), page in pages.items() if not path.endswith("/report"))


def test_a_report_is_downloaded_as_the_command_writes_it(site, db):
    answer = site.get(f"/namespaces/batch/report?cluster=old&until={THEN}")
    assert answer.text == succeed(db, "report", "--cluster=old", "-nbatch", f"--until={THEN}", "-ohtml").stdout
    assert answer.headers["Content-Disposition"] == 'attachment; filename="quota-report-batch.html"'


def test_a_namespace_of_several_clusters_offers_the_choice(site):
    clusters = ["&lt;i&gt;&amp;a/b", "late", "old", "shop"]
    assert re.findall("namespace/web in (.*?)</a>", site.get("/namespaces/web").text) == clusters


def test_the_alerts_link_to_their_pages(site, tmp_path):
    """Prometheus fills in each link, and promtool prints it as the one that it did not expect."""
    labels = 'cluster="shop", namespace="web", quota="compute", workload="deployment/front"'
    metrics = ("blocked_pods", "loosened_limits", "used", "hard", "complete")
    series = [f"quota_ledger_{name}{{{labels}}}" for name in metrics]
    series += [f'quota_ledger_open_findings{{{labels}, kind="{kind}"}}' for kind in ("stale-charge", "over-admission")]
    series += ['quota_ledger_open_findings{cluster="<i>&a/b", quota="shared", kind="stale-charge"}']
    alerts = [
        f"Quota{one}" for one in ("Miscounted", "MiscountDoesHarm", "BlocksWorkload", "LimitLoosened", "NearlyFull")
    ]
    test = {
        "interval": "1m",
        "input_series": [{"series": one, "values": "1x20"} for one in series],
        "alert_rule_test": [{"eval_time": "20m", "alertname": name} for name in alerts],
    }
    rules = tmp_path / "links.yaml"
    rules.write_text(yaml.safe_dump({"rule_files": [str(ROOT / "deploy/monitoring/alerts.yaml")], "tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", rules], capture_output=True, text=True)
    links = re.findall(r'dashboard_url=\\?"http://localhost:8081([^"\\]*)', done.stdout + done.stderr)
    titles = sorted(re.findall("<h1>(.*?)</h1>", site.get(link).text)[0] for link in links)
    assert titles == ["What needs attention", "deployment/front", "quota/compute", "quota/compute", "web", "web"]


def test_from_the_home_page_to_why_a_workload_is_stuck(tab, site):
    tab.open(site.url)
    tab.follow("#blocked a", "deployment/front")
    answer = tab.text("#answer")
    assert "deployment/front has 4 of 30 pods: quota compute has had no room" in answer
    assert "raise pods to 30 and requests.cpu to 7500m" in answer
    assert "scaled from 2 to 30\tteam-a-ci" in tab.text("#events")


def test_from_the_home_page_to_who_held_a_quota_at_a_past_moment(tab, site):
    tab.open(site.url)
    tab.follow("#namespaces a[href$='batch?cluster=old']")
    tab.follow(".quota:has(a[href*='quota/not-terminating']) svg", across=0.04)
    assert re.findall(r"pod/\S+", tab.text("#holders")) == []
    tab.follow("figcaption a", "peak 1")
    assert "Who held it at 2026-12-25 12:13:36" in tab.text("#holders")
    assert re.findall(r"pod/\S+.*", tab.text("#holders")) == ["pod/test-pod\t1\tteam-a-ci at 12:13:36"]
    tab.follow(".trail a", "batch")
    tab.follow(".quota:has(a[href*='quota/terminating']) svg", across=0.5)
    assert "As of 2026-12-25 12:14:" in tab.text(".when")
    assert re.findall(r"pod/\S+", tab.text("#holders")) == ["pod/second", "pod/test-pod"]
    assert "Kubernetes says 1" in tab.text("#holders")


def test_a_moment_is_chosen_in_the_form(tab, site):
    tab.open(f"{site.url}/?cluster=old")
    assert "batch" not in tab.text("#findings")
    tab.value("document.querySelector('details').open = true")
    tab.value("document.querySelector('[name=at]').value = '2026-12-25T12:14'")
    tab.follow(".when button")
    tab.follow("#findings a[href*=batch]", "stale-charge")
    assert "Kubernetes has miscounted quota" in tab.text("#answer")


def test_the_keyboard_is_enough(tab, site):
    def tab_to(wanted):
        for _ in range(12):
            tab.press("Tab")
            if tab.value(f"document.activeElement.matches({wanted!r})"):
                return
        pytest.fail(f"{wanted} is out of reach")

    tab.open(f"{site.url}/?cluster=shop")
    tab_to("[type=search]")
    tab.call("Input.insertText", text="front")
    tab.enter()
    tab_to(".hits a")
    tab.enter()
    assert tab.text("h1") == "deployment/front"


def test_what_is_not_sure_looks_different(tab, site):
    def edges(path, selector):
        tab.open(site.url + path)
        styles = f"[...document.querySelectorAll({selector!r})].map(e => getComputedStyle(e))"
        return set(tab.value(f"{styles}.map(s => s.borderLeftStyle + ' ' + s.borderBottomStyle)"))

    assert edges("/namespaces/batch?cluster=old", ".findings li") == {"solid none"}
    assert edges("/?cluster=lossy", ".findings li") == {"dashed none"}
    assert edges("/namespaces/batch?cluster=old", "td .unsure") == set()
    assert edges("/?cluster=late", "td.number .unsure") == {"none dashed"}
    tab.follow("#namespaces a")
    assert "Incomplete: neither the namespace's creation nor a listing" in tab.text()
    assert tab.value("document.querySelector('svg .gap').getBoundingClientRect().width") > 100


def test_names_stay_text(tab, site):
    tab.open(f"{site.url}/namespaces/web?{urlencode({'cluster': '<i>&a/b'})}")
    assert HOSTILE[:-1] + r"\u202e" in tab.text("#refusals")
    assert "job/<i>?#&" in tab.text(".quota")
    assert tab.value("document.querySelectorAll('script, i:not(.points i)').length") == 0
    tab.open(f"{site.url}/?{urlencode({'q': HOSTILE, 'cluster': 'shop'})}")
    assert "Nothing has this name" in tab.text()


@pytest.mark.parametrize(
    "path", ["/?cluster=shop", "/namespaces/web?cluster=shop", "/namespaces/batch/quota/terminating?cluster=old"]
)
def test_a_page_fits_a_phone_in_the_dark(tab, site, path):
    tab.call("Emulation.setDeviceMetricsOverride", width=360, height=700, deviceScaleFactor=1, mobile=False)
    tab.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    tab.open(site.url + path)
    ground, ink = tab.value("(s => [s.backgroundColor, s.color])(getComputedStyle(document.body))")
    assert max(map(int, re.findall(r"\d+", ground))) < 60 < 200 < min(map(int, re.findall(r"\d+", ink)))
