import csv
import io
import json
import shlex

import pytest

from ledger.reports.rows import SECTIONS
from ledger.results import keys_of
from ledger.times import DAY, now
from tests.reports.story import Story, at, pick, rows
from tests.support.objects import pod, quota, within

HOSTILE = "=1+1<script>alert(1)</script>"


def test_json_is_one_array_that_leads_with_the_verdict(ledger, incidents):
    done = ledger("report", "--db", incidents, "-o", "json")
    assert done.exit_code == 0
    assert pick(done.json[0], "section verdict exceeded held unknown") == ("summary", "exceeded", 2, 6, 0)
    assert all(list(row) == ["section", *keys_of(SECTIONS[row["section"]])] for row in done.json)
    (head,) = ledger(
        "sql", "--db", incidents, "-o", "json", "SELECT * FROM entries ORDER BY position DESC LIMIT 1"
    ).json
    assert pick(done.json[0], "position hash") == pick(head, "position hash")


@pytest.mark.parametrize("section", [None, *SECTIONS])
def test_csv_and_the_table_give_one_section(ledger, incidents, section):
    flags = ("--section", section) if section else ()
    header, *lines = csv.reader(io.StringIO(ledger("report", "--db", incidents, "-o", "csv", *flags).stdout))
    assert (tuple(header), len(lines)) == (
        keys_of(SECTIONS[section or "quotas"]),
        len(rows(incidents, section or "quotas")),
    )
    table = ledger("report", "--db", incidents, *flags).stdout
    assert table.startswith("2 of 8 quotas went over") == (section in (None, "summary"))
    assert ("Chargeback:" in table) == (section in (None, "chargeback"))


def test_a_hostile_actor_is_no_formula_in_csv(ledger, story):
    story.open().limit(1, {"cpu": "2"}, by=HOSTILE).refuse(5, "a", by=HOSTILE).record(10)
    for section in ("changes", "refusals"):
        text = ledger("report", "--db", story.db, "-o", "csv", "--section", section).stdout
        assert [row["actor"] for row in csv.DictReader(io.StringIO(text))] == ["'" + HOSTILE]


@pytest.mark.parametrize("output", ["table", "json", "html"])
def test_the_printed_command_gives_the_same_bytes_on_another_day(ledger, ledger_process, incidents, output):
    flags = "--since", "3000d", "-n", "batch", "--group-by", "team", "--price", "cpu=0.04", "-o", output
    first = ledger("report", "--db", incidents, *flags).stdout
    command = "ledger report --since " + first.partition("ledger report --since ")[2].splitlines()[0]
    words = shlex.split(command.removesuffix("</pre>").removesuffix('"},'))
    assert str(incidents) not in first
    assert "3000d" not in first
    process = ledger_process(*words[1:], env={"LEDGER_DB": str(incidents), "PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"})
    assert process.communicate()[0] == first


def test_the_clock_leaves_no_trace(ledger, incidents, monkeypatch):
    today = ledger("report", "--db", incidents).stdout
    later = (now() + 40 * DAY) * 1000
    monkeypatch.setattr("time.time_ns", lambda: later)
    assert ledger("report", "--db", incidents).stdout == today


def test_each_cluster_is_judged_over_its_own_record_and_flags_narrow_it(story, tmp_path):
    story.open().limit(1, {"cpu": "2"}).open(2, "lab").limit(3, {"cpu": "2"}).record(10, "--cluster", "east")
    Story(tmp_path).open(5000).limit(5001, {"cpu": "2"}).start(5002, "a", "3").record(5010, "--cluster", "west")
    east, west = story.rows("summary")
    assert pick(east, "verdict held since") == ("held", 2, at(0))
    assert pick(west, "verdict since command") == ("exceeded", at(5000), "ledger report --section summary -o json")
    assert pick(story.row("quotas", "--cluster", "east", "-n", "lab"), "cluster namespace") == ("east", "lab")
    assert story.row("summary", "--cluster", "east", "--until", at(5010))["verdict"] == "unknown"


def test_a_namespace_that_is_not_there_gets_a_reason(ledger, incidents):
    done = ledger("report", "--db", incidents, "-n", "typo")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (0, "No quota is on record in this period.")
    assert "No quota of namespace typo" in done.stderr


def test_a_snapshot_speaks_only_of_its_own_moment(ledger, tmp_path):
    db = tmp_path / "ledger.db"
    story = Story(tmp_path).open().limit(1, {"cpu": "1"}, "tight").limit(1, {"cpu": "9"}, "wide").start(2, "a", "2")
    items = [obj if obj["kind"] == "Namespace" else within("shop", obj) for obj in story.live.values()]
    snapshot = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    assert ledger("import", "-", "--at", at(100), "--db", db, stdin=snapshot).exit_code == 0
    assert [pick(row, "verdict causes") for row in rows(db, "verdicts")] == [
        ("exceeded", ["unexplained"]),
        ("held", []),
    ]
    assert [row["verdict"] for row in rows(db, "verdicts", "--since", at(99))] == ["exceeded", "unknown"]


def test_the_sandbox_is_reported_too(ledger, tmp_path):
    db = tmp_path / "ledger.db"
    for second, manifest in ((0, quota({"cpu": "2"})), (10, pod(requests={"cpu": "2"}))):
        assert ledger("apply", "-f", "-", "--at", at(second), "--db", db, stdin=str(manifest)).exit_code == 0
    (row,) = rows(db, "quotas", "--until", at(30))
    assert pick(row, "verdict full_seconds") == ("held", 20)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--since", "2026-02-01", "--until", "2026-02-01"), "is not before --until"),
        (("--price", "cpu=0,04"), "is not a price"),
        (("--price", "cpu=-1"), "is not a price"),
        (("--price", "cpus=1"), "nothing counts toward 'cpus'"),
        (("--price", "cpu=1", "--price", "requests.cpu=2"), "two prices"),
        (("--group-by", "label:"), "cannot group by"),
        (("--section", "quotas", "-o", "html"), "leave out --section"),
        (("--cluster", "typo"), "no cluster 'typo'"),
    ],
)
def test_bad_flags_are_refused(ledger, incidents, flags, message):
    done = ledger("report", "--db", incidents, *flags)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
