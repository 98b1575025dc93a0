"""An event is found wherever a log store or shipper has put it, and an export vouches for nothing that it lacks."""

import random

import pytest

from ledger.journal.batches import Span
from ledger.sources import chunks
from tests.sources import forms, stores
from tests.sources.forms import CANARY, as_bytes, compact, event, lines, moment, read, stamp
from tests.sources.stores import STORES, datadog, elasticsearch, insights, log_analytics, loki
from tests.sources.test_import import completeness, quota_story
from tests.sources.test_limits import SPLINTERS, assert_clean

EVENTS = [event(1), event(2, "get"), event(3, "delete", code=200), event(4, requestURI="/pods?dryRun=All"), event(5)]
PLAIN = read(lines(EVENTS))


@pytest.mark.parametrize("store", STORES)
def test_each_store_gives_the_observations_of_the_plain_log(store):
    got = read(STORES[store](EVENTS), block=4999)
    assert got.report.problems == []
    assert (got.observations, got.span, got.damage) == (PLAIN.observations, Span(moment(1), moment(5)), [])


@pytest.mark.parametrize(
    "wrap", [stores.bigquery, lambda event: {"result": {"data": forms.log_entry(event)}}], ids=["bigquery", "nested"]
)
def test_gke_entries_in_other_hands(wrap):
    got, expected = read(lines(map(wrap, EVENTS))), read(lines(map(forms.log_entry, EVENTS)))
    assert (got.names, got.report.problems) == (["p1", "p3", "p5"], [])
    assert got.chunks == expected.chunks


@pytest.mark.parametrize("withheld", [None, list(compact(EVENTS[2]).encode())])
def test_a_message_that_a_shipper_withheld_leaves_a_gap(withheld):
    got = read(lines({"_COMM": "k3s", "MESSAGE": withheld if one is EVENTS[2] else compact(one)} for one in EVENTS))
    assert [(one.since, one.until) for one in got.damage] == [(moment(2), moment(4))]
    assert "journalctl needs --all" in got.report.problems[0]


def test_a_shortened_copy_and_a_message_that_names_a_request_cost_nothing():
    message = {"ts": 1769828402.1, "caller": "status.go:71", "msg": "Unhandled Error", "auditID": "id-2"}
    copies = ({"short_message": compact(one)[:250], "full_message": compact(one)} for one in EVENTS)
    for got in (read(lines(copies)), read(lines([*EVENTS[:2], message, *EVENTS[2:]]))):
        assert (got.observations, got.damage, got.report.problems) == (PLAIN.observations, [], [])


def test_a_list_as_long_as_its_total_is_whole():
    assert read(compact({"total": 5, "items": [{"message": compact(one)} for one in EVENTS]})).span == PLAIN.span


PARTIAL = {
    "more-hits": elasticsearch(EVENTS, {"value": 6, "relation": "eq"}),
    "more-hits-6": elasticsearch(EVENTS, 6),
    "uncounted-hits": elasticsearch(EVENTS, {"value": 5, "relation": "gte"}),
    "timed-out": elasticsearch(EVENTS, timed_out=True),
    "failed-shard": elasticsearch(EVENTS, _shards={"total": 2, "successful": 1, "failed": 1}),
    "several-searches": {"responses": [elasticsearch(EVENTS, 6)]},
    "total-of-items": {"total": 6, "items": [{"message": compact(one)} for one in EVENTS]},
    "total-after-events": {"events": [{"log": compact(one)} for one in EVENTS], "total_results": 6},
    "total-as-text": {"totalRows": "6", "rows": [{"f": [{"v": compact(one)}]} for one in EVENTS]},
    "loki-limit": loki(EVENTS, totalPostFilterLines=700),
    "next-page": datadog(EVENTS, page={"after": "eyJ"}),
    "timeout": datadog(EVENTS, status="timeout"),
    "more-matched": insights(EVENTS, matched=6),
    "running": insights(EVENTS, status="Running"),
    "partial-error": log_analytics(EVENTS, error={"code": "PartialError"}),
    "cut-row": {"rows": [compact(EVENTS[0]), compact(EVENTS[4]), compact(EVENTS[2])[:300]]},
    "preview": stores.splunk(EVENTS[0], compact(EVENTS[0]), preview=True),
    "sampled": {"message": compact(EVENTS[0]), "sample_rate": "10"},
    "sampled-and-parsed": EVENTS[0] | {"sample_rate": "10"},
}


@pytest.mark.parametrize("answer", PARTIAL)
def test_an_answer_that_shows_itself_partial_keeps_its_writes_and_vouches_for_no_kind(answer):
    got = read(compact(PARTIAL[answer]))
    assert "p1" in got.names
    assert [span.resources for chunk in got.chunks for span in chunk.spans] == [()]
    assert "lacks some events" in got.report.notes[0]


def test_a_partial_answer_gives_no_complete_figure_until_the_whole_log_comes(ledger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    story = quota_story()
    assert ledger("import", "-", stdin=compact(elasticsearch(story[:3] + story[4:], 5))).exit_code == 0
    assert completeness(ledger, 30) == {"requests.cpu": False, "secrets": False}
    ledger("import", "-", stdin=compact(elasticsearch(story)))
    rows = ledger("usage", "--at", stamp(30), "-o", "json").json
    assert [(row["used"], row["complete"]) for row in rows] == [("3", True), ("0", True)]


def test_a_late_sign_takes_back_what_was_vouched_for(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 4)
    answers = [insights([event(n)], matched=1 + (n == 30)) for n in range(1, 40)]
    got = read(lines(answers), block=2000, first_chunk=4)
    vouched = [span for chunk in got.chunks for span in chunk.spans if span.resources is None]
    (damage,) = got.damage
    assert vouched
    assert all(damage.since < span.since and span.until < damage.until for span in vouched)


def test_nothing_joins_the_end_of_a_page_in_time_order():
    page = {"events": [*map(forms.filtered, EVENTS)], "NextToken": "eyJ"}
    assert [damage.since for damage in read(compact(page)).damage] == [moment(5) + 1]
    assert read(lines([page, {"events": [forms.filtered(event(6))]}])).damage == []


FLAT = {key: value for key, value in event(2).items() if isinstance(value, str)} | {"objectRef.resource": "pods"}


@pytest.mark.parametrize(
    "middle",
    [
        f"cp {compact(event(2))[:20]}",
        f"cp {compact(event(2))[:400]}",
        f"cp {compact(event(2))[400:]}",
        f"cp {compact(event(2))[400:]}{compact(event(2, 'get'))}",
        f"\0\0\0{compact(event(2, 'get'))}",
        f"cp {event(2)}",
        compact({"log": compact(event(2))[:400]}),
        compact({"log": compact(event(2))})[:400],
        compact({"result": FLAT}),
        compact(FLAT),
        compact({"result": event(2, objectRef=None)}),
    ],
    ids=range(11),
)
def test_an_event_that_was_mangled_on_the_way_is_a_gap(middle):
    got = read(f"cp {compact(event(1))}\n{middle}\ncp {compact(event(3))}\n")
    assert got.names == ["p1", "p3"]
    assert got.damage
    assert all(moment(1) == damage.since < damage.until for damage in got.damage)
    assert got.report.problems[0].startswith("in:2: ")
    assert CANARY not in repr(got.report)


def test_events_split_into_fields_get_one_sentence():
    (problem,) = read(lines([{"result": FLAT}] * 3)).report.problems
    assert "export each message whole" in problem


@pytest.mark.parametrize("store", ["syslog", "cri", "fluent-bit", "insights-csv", "log-analytics-csv", "loki"])
def test_no_write_is_lost_silently_wherever_an_export_is_cut(store):
    content = STORES[store]([event(1), event(2)])
    content = content.decode("utf-16") if isinstance(content, bytes) else content
    for end in range(content.index("id-2") + 1, len(content.rstrip()), 13):
        got = read(content[:end])
        assert got.report.problems or "p2" in got.names, content[end - 40 : end]


def test_damaged_bytes_never_raise():
    dice, exports = random.Random(0), [as_bytes(export(EVENTS[:2])) for export in STORES.values()]
    for _ in range(600):
        content = bytearray(dice.choice(exports))
        start = dice.randrange(len(content) + 1)
        content[start : start + dice.choice([0, 1, 30])] = dice.choice([b"", *SPLINTERS])
        assert_clean(bytes(content))
