"""An accusation needs a cause or a second witness. Until it has one, the ledger suspects itself."""

import pytest

from ledger import Ledger
from tests.findings.test_episodes import ADMISSION, refuse, with_one_pod
from tests.server.servers import Server
from tests.support.recordings import ask, expected, log_of, report_of, succeed
from tests.support.stories import Story, changed, deleting, pod

LOST_APPLY = log_of("lost-apply")


def with_a_low_recount():
    """As if the pod's delete were lost from the log."""
    story, web = with_one_pod()
    story.report(10, {"cpu": "0"})
    return story, web


def test_the_figure_is_incomplete_until_the_counts_agree_again():
    story, _ = with_a_low_recount()
    story.report(50, {"cpu": "1"})
    assert story.used("cpu", 9, 10, 49, 50) == ["1", "1?", "1?", "1"]
    assert story.findings() == [("missed-charge", "unknown?", 10, 50)]


def test_a_recount_from_a_lagging_cache_leaves_no_doubt():
    story, _ = with_a_low_recount()
    story.report(10.2, {"cpu": "1"})
    assert story.used("cpu", 10.1, 11) == ["1", "1"]


def test_it_is_incomplete_at_the_horizon_before_it_has_lasted():
    story, _ = with_one_pod()
    story.report(99.9, {"cpu": "0"})
    assert (story.used("cpu", 100), story.findings()) == (["1?"], [])


def test_a_request_that_was_admitted_and_never_logged_is_doubted_from_its_admission():
    story, _ = with_one_pod()
    story.report(10, {"cpu": "2"}, ADMISSION)
    for at in range(12, 99, 4):
        story.report(at - 0.002, {"cpu": "3"}, ADMISSION)
        story.write(at + 1, "delete", "pods", deleting(story.create(at, "pods", f"job-{at}", pod()), at + 1, 0))
        story.report(at + 1.01, {"cpu": "2"})
    assert story.used("cpu", 9, 10, 51, 100) == ["1", "1?", "1?", "1?"]
    assert story.findings() == []


@pytest.mark.parametrize("witness", [Story.snapshot, Story.watch_from])
def test_a_witness_confirms_it_with_its_harms(witness):
    story, web = with_one_pod()
    story.report(10, {"cpu": "4"})
    refuse(story, 15, "1", "4")
    assert story.findings() == [("double-charge", "unknown?", 10, None)]
    witness(story, 50, "pods", web)
    assert story.findings() == [("double-charge", "unknown", 10, None), ("wrongful-denial", "unknown", 15, None)]
    assert story.used("cpu", 49, 50, 100) == ["1", "1", "1"]


def test_a_listing_speaks_only_for_the_difference_that_it_saw():
    story, web = with_a_low_recount()
    story.report(30, {"cpu": "3"})
    story.snapshot(50, "pods", web)
    assert story.used("cpu", 20, 50) == ["1?", "1"]


def test_a_watch_that_ran_all_along_leaves_no_doubt():
    story, web = with_one_pod()
    story.watch_from(5, "pods", web)
    story.report(10, {"cpu": "0"})
    assert (story.used("cpu", 10, 100), story.findings()) == (["1", "1"], [("missed-charge", "unknown", 10, None)])


def test_a_listing_that_bears_kubernetes_out_corrects_the_ledger():
    story, _ = with_a_low_recount()
    story.snapshot(50, "pods")
    assert (story.used("cpu", 49, 50), story.findings()) == (["1?", "0"], [])


def test_a_listing_of_another_kind_is_no_witness():
    story, _ = with_a_low_recount()
    story.snapshot(50, "services")
    assert (story.used("cpu", 100), story.findings()) == (["1?"], [("missed-charge", "unknown?", 10, None)])


def test_a_listing_from_before_is_no_witness():
    story, web = with_one_pod()
    story.snapshot(5, "pods", web)
    story.report(10, {"cpu": "0"})
    assert story.findings() == [("missed-charge", "unknown?", 10, None)]


@pytest.mark.parametrize(
    ("user", "agent", "by_hand"),
    [
        ("mallory", "", True),
        ("system:admin", "kubectl/v1.34.3", True),
        ("controllers", "kube-controller-manager/v1.34.3", False),
    ],
)
def test_a_count_that_a_person_wrote_needs_no_witness(user, agent, by_hand):
    story, _ = with_one_pod()
    story.report(10, {"cpu": "0"}, user, agent)
    assert story.used("cpu", 100) == ["1" if by_hand else "1?"]
    assert story.findings() == [("missed-charge", "unknown" if by_hand else "unknown?", 10, None)]


def test_a_delete_of_the_same_size_does_not_lend_a_lost_create_its_cause():
    story, web = with_one_pod()
    story.report(10, {"cpu": "2"})
    story.write(30, "delete", "pods", deleting(web, 30, 0))
    story.report(30.01, {"cpu": "1"})
    assert (story.used("cpu", 100), story.findings()) == (["0?"], [("double-charge", "unknown?", 10, None)])


def test_a_write_that_shows_what_a_lost_one_did_is_not_its_cause():
    story, web = with_one_pod()
    story.report(10, {"cpu": "0"})
    story.write(30, "patch", "pods", changed(web, "status", phase="Succeeded"))
    assert (story.used("cpu", 29, 30), story.findings()) == (["1?", "0"], [("missed-charge", "unknown?", 10, 30)])


@pytest.mark.parametrize(("failed", "used"), [(False, "0?"), (True, "0")])
def test_a_count_made_from_bodiless_records_is_doubted_too_but_is_never_a_finding(failed, used):
    story = Story(["secrets"])
    story.report(0.2, {"secrets": "0"})
    story.report(9.998, {"secrets": "1"}, ADMISSION)
    if failed:
        story.request(10, "create", "secrets", "key", 409)
    assert (story.used("secrets", 50), story.findings()) == ([used], [])


def test_a_lost_apply_is_shown_but_blames_nobody(database_url, ledger, tmp_path):
    succeed(database_url, "import", LOST_APPLY)
    for query in (["usage"], ["sql", "SELECT complete FROM usage"]):
        assert [bool(row["complete"]) for row in ask(database_url, *query)] == [False, False]
    (finding,) = ask(database_url, "findings")
    assert (finding["namespace"], finding["kind"], finding["confirmed"]) == ("changed", "missed-charge", False)
    assert expected("lost-apply")["findings"] == ask(database_url, "sql", "SELECT * FROM findings WHERE confirmed")
    with Ledger(database_url) as books:
        assert [one.confirmed for one in books.findings()] == [False]

    assert ledger("findings", "--exit-code", "--db", database_url).exit_code == 0
    assert ledger("findings", "--exit-code", "--count-unconfirmed", "--db", database_url).exit_code == 1
    assert "unconfirmed" in succeed(database_url, "explain", "-n", "changed").stdout
    report = report_of(database_url)
    assert [(row["verdict"], row["findings"], row["unconfirmed"]) for row in report["summary"]] == [("unknown", 0, 1)]
    with Server(tmp_path, database_url) as server:
        assert server.samples("open_findings") == []
        assert [(labels["namespace"], count) for labels, count in server.samples("unconfirmed_findings")] == [
            ("changed", 1)
        ]


def test_a_listing_that_corrects_the_count_proves_nothing_of_an_older_status():
    story, web = with_one_pod()
    late = story.make(101, "late", pod())
    for at in (130, 190):
        story.snapshot(at, "pods", web, late, with_quota=False)
    assert story.used("cpu", 190) == ["2"]
    assert [cause for _, cause, *_ in story.findings()] == ["unknown?"]


def test_a_confirmed_miscount_lends_no_harm_to_what_is_disputed_later():
    story, web = with_one_pod()
    story.report(10, {"cpu": "2"})
    story.snapshot(30, "pods", web)
    story.report(40, {"cpu": "4"}, ADMISSION)
    refuse(story, 60, "2", "4")
    assert (story.used("cpu", 60), story.findings()) == (["1?"], [("double-charge", "unknown", 10, None)])


@pytest.mark.parametrize("watched", [False, True])
def test_a_create_that_met_a_server_error_may_have_been_stored(watched):
    story, web = with_one_pod()
    if watched:
        story.watch_from(5, "pods", web)
    story.report(9.998, {"cpu": "2"}, ADMISSION)
    story.request(10, "create", "pods", "second", 500, requestObject=pod())
    assert story.used("cpu", 50) == ["1" if watched else "1?"]
    assert story.findings() == [("double-charge", "failed-write", 9.998, None)] * watched
