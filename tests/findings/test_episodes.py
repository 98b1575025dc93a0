"""When a difference is a finding, and when it is not."""

import pytest

from tests.support.stories import Story, deleting, pod

ADMISSION = "system:apiserver"


def with_one_pod(resource="cpu"):
    story = Story([resource])
    story.report(0.2, {resource: "0"})
    story.report(0.998, {resource: "1"}, ADMISSION)
    return story, story.create(1, "pods", "web", pod())


def refuse(story, at, requested, used):
    message = (
        f'pods "next" is forbidden: exceeded quota: q, requested: cpu={requested}, used: cpu={used}, limited: cpu=4'
    )
    story.request(at, "create", "pods", "next", 403, result={"message": message}, requestObject=pod(requested))


@pytest.mark.parametrize(("recounted", "found"), [(19.9, False), (20.1, True)])
def test_a_miscount_is_a_finding_once_it_has_lasted(recounted, found):
    story, web = with_one_pod()
    story.write(10, "delete", "pods", deleting(web, 10, 0))
    refuse(story, 11, "4", "1")
    story.report(recounted, {"cpu": "0"})
    both = [
        ("stale-charge", "unreleased-delete", 10, recounted),
        ("wrongful-denial", "unreleased-delete", 11, recounted),
    ]
    assert story.findings() == (both if found else [])


@pytest.mark.parametrize(("deleted", "found"), [(90, True), (91, False)])
def test_the_settling_time_runs_only_up_to_the_horizon(deleted, found):
    story, web = with_one_pod()
    story.write(deleted, "delete", "pods", deleting(web, deleted, 0))
    assert story.findings() == ([("stale-charge", "unreleased-delete", deleted, None)] if found else [])


def test_a_refusal_that_would_not_have_fitted_anyway_is_no_harm():
    story, web = with_one_pod()
    story.write(10, "delete", "pods", deleting(web, 10, 0))
    refuse(story, 11, "5", "1")
    assert [kind for kind, *_ in story.findings()] == ["stale-charge"]


def test_counts_that_agree_only_while_a_request_is_in_flight_do_not_end_the_episode():
    story, _ = with_one_pod()
    story.report(10, {"cpu": "0"}, "mallory")
    story.report(29.998, {"cpu": "1"}, ADMISSION)
    story.create(30, "pods", "second", pod())
    story.report(60, {"cpu": "2"})
    assert story.findings() == [("missed-charge", "unknown", 10, 60)]


def test_two_causes_in_one_quota_are_each_found_once():
    story, web = with_one_pod()
    story.report(9.998, {"cpu": "3"}, ADMISSION)
    story.request(10, "create", "pods", "web", 409, requestObject=pod("2"))
    story.write(15, "patch", "pods/resize", web | pod("500m"))
    story.report(60, {"cpu": "500m"})
    assert story.findings() == [("double-charge", "failed-write", 9.998, 60), ("stale-charge", "resize", 15, 60)]


def test_a_cause_is_named_only_for_the_amount_that_it_accounts_for():
    story, web = with_one_pod()
    story.write(10, "delete", "pods", deleting(web, 10, 0))
    story.report(12, {"cpu": "3"})
    assert [cause for _, cause, *_ in story.findings()] == ["unknown?"]


def test_an_admitted_request_that_is_missing_from_the_log_is_no_fault_of_kubernetes():
    story, _ = with_one_pod()
    story.report(10, {"cpu": "2"}, ADMISSION)
    assert story.findings() == []


def test_a_request_that_timed_out_may_have_been_stored():
    story, _ = with_one_pod()
    story.report(9.998, {"cpu": "2"}, ADMISSION)
    story.request(10, "create", "pods", "second", 504, requestObject=pod())
    assert story.findings() == []


def test_a_count_made_from_bodiless_records_is_no_grounds_for_a_finding():
    story = Story(["secrets"])
    story.report(0.2, {"secrets": "0"})
    story.report(0.998, {"secrets": "1"}, ADMISSION)
    story.request(1, "create", "secrets", "key", 201)
    story.request(10, "delete", "secrets", "key", result={"details": {"uid": "a"}})
    assert story.findings() == []


def test_a_name_that_kubernetes_does_not_report_is_not_zero():
    story = Story(["cpu", "pods"])
    story.report(0.2, {"pods": "0"})
    story.report(0.998, {"pods": "1"}, ADMISSION)
    story.create(1, "pods", "web", pod())
    assert story.findings() == []


def test_a_failed_write_at_the_very_start_of_a_log_is_named_once_a_snapshot_completes_it():
    story, web = with_one_pod()
    story.since = 5
    story.report(9.998, {"cpu": "3"}, ADMISSION)
    story.request(10, "create", "pods", "web", 409, requestObject=pod("2"))
    assert story.findings() == []
    story.snapshot(101, "pods", web)
    assert story.findings() == [("double-charge", "failed-write", 9.998, None)]


def test_a_difference_at_the_logs_end_does_not_mature_across_the_join_to_a_snapshot():
    story, web = with_one_pod()
    story.write(99, "delete", "pods", deleting(web, 99, 0))
    story.quota = story.stored(story.quota | {"status": {"used": {"cpu": "0"}}})
    story.snapshot(300, "pods")
    assert story.findings() == []


def test_a_listing_alone_can_name_a_pod_that_is_past_both_grace_periods():
    story, web = with_one_pod()
    story.since = 50
    story.snapshot(50, "pods", deleting(web, 20, 10))
    assert story.findings() == [("stale-charge", "double-grace", 50, None)]


def test_a_policy_that_leaves_out_admissions_writes_is_no_fault_of_kubernetes():
    story = Story(["cpu"])
    story.report(0.2, {"cpu": "0"})
    story.create(1, "pods", "web", pod())
    story.report(50, {"cpu": "1"})
    assert story.findings() == []
    story.report(60, {"cpu": "3"}, "mallory")
    assert story.findings() == [("double-charge", "unknown", 60, None)]


def test_a_create_that_admission_missed_is_found_where_its_other_writes_are_logged():
    story, _ = with_one_pod()
    story.create(10, "pods", "second", pod())
    assert story.findings() == [("missed-charge", "unknown?", 10, None)]


def test_a_policy_that_leaves_out_the_controllers_writes_is_no_fault_of_kubernetes():
    story = Story(["cpu"])
    story.report(0.998, {"cpu": "1"}, ADMISSION)
    story.write(10, "delete", "pods", deleting(story.create(1, "pods", "web", pod()), 10, 0))
    assert story.findings() == []
