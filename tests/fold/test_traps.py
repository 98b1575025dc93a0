"""What audit logs hide or blur, one story each."""

import pytest

from tests.support.stories import Story, changed, deleting, moment, pod

FINISHED = {"details": {"uid": "some-uid"}}
TRUNCATED = {"annotations": {"audit.k8s.io/truncated": "true"}}


def test_a_charge_ends_at_the_deletion_time_and_the_count_when_the_pod_goes():
    story = Story(["cpu", "count/pods"])
    web = story.write(10, "delete", "pods", deleting(story.create(1, "pods", "web", pod()), 40, 30))
    story.write(60, "delete", "pods", deleting(web, 60, 0))
    assert story.used("cpu", 39.999999, 40) == ["1", "0"]
    assert story.used("count/pods", 59, 60) == ["1", "0"]


def test_a_deletion_time_without_a_grace_period_ends_the_charge_too():
    story = Story(["cpu"])
    held = story.create(1, "pods", "web", changed(pod(), "metadata", finalizers=["x"]))
    story.write(10, "delete", "pods", deleting(held, 20, None))
    assert story.used("cpu", 19, 20) == ["1", "0"]


def test_a_second_delete_moves_the_end_only_from_then_on():
    story = Story(["cpu"])
    web = story.write(10, "delete", "pods", deleting(story.create(1, "pods", "web", pod()), 20, 10))
    story.write(30, "delete", "pods", deleting(web, 31, 1))
    assert story.used("cpu", 25, 30.5, 31) == ["0", "1", "0"]


def test_the_last_finalizer_takes_the_object_with_it_at_the_same_version():
    story = Story(["count/pods"])
    held = story.create(1, "pods", "web", changed(pod(), "metadata", finalizers=["x"]))
    held = story.write(10, "delete", "pods", deleting(held, 10, 0))
    story.request(20, "patch", "pods", "web", responseObject=changed(held, "metadata", finalizers=[]))
    assert story.used("count/pods", 19, 20) == ["1", "0"]


def test_an_eviction_gives_grace_only_to_a_bound_pod():
    story = Story(["cpu"])
    for name, cpu in (("unbound", "1"), ("own", "2"), ("asked", "4")):
        story.create(1, "pods", name, pod(cpu, terminationGracePeriodSeconds=20))
        if name != "unbound":
            story.request(
                2, "create", "pods/binding", name, 201, requestObject={"metadata": {}, "target": {"name": "n"}}
            )
        options = {"deleteOptions": {"gracePeriodSeconds": 5}} if name == "asked" else {}
        story.request(10, "create", "pods/eviction", name, 201, requestObject=options)
    assert story.used("cpu", 9, 10, 15, 30) == ["7", "6", "2", "0"]


def test_a_write_logged_after_a_newer_one_changes_nothing():
    story = Story(["cpu"])
    web = story.create(1, "pods", "web", pod("1"))
    story.write(10.002, "patch", "pods/resize", web | pod("2"))
    story.write(10.001, "patch", "pods/resize", web | pod("3"))
    assert story.used("cpu", 11) == ["3"]


def test_a_binding_dated_before_its_pods_create_still_binds_it():
    story = Story(["cpu"])
    story.create(1.502, "pods", "web", pod(terminationGracePeriodSeconds=20))
    story.request(
        1.501, "create", "pods/binding", "web", 201, took=0.001, requestObject={"metadata": {}, "target": {"name": "n"}}
    )
    story.request(10, "create", "pods/eviction", "web", 201, requestObject={})
    assert story.used("cpu", 1.2, 29, 30) == ["0", "1", "0"]


def test_a_name_is_reused_before_its_old_holders_delete_is_logged():
    story = Story(["cpu"])
    story.write(10.002, "delete", "pods", deleting(story.create(1, "pods", "web", pod("1")), 10, 0))
    story.create(10.001, "pods", "web", pod("2"))
    assert story.used("cpu", 9, 11) == ["1", "2"]


def test_deleting_a_definition_deletes_its_objects_and_a_service_its_endpoints():
    story = Story(["count/widgets.example.com", "count/endpoints"])
    story.create(1, "widgets.example.com", "w", {})
    story.create(1, "endpoints", "web", {})
    story.write(10, "delete", "services", story.create(1, "services", "web", {}))
    story.request(20, "delete", "customresourcedefinitions.apiextensions.k8s.io", "widgets.example.com")
    assert story.used("count/endpoints", 9, 10) == ["1", "0"]
    assert story.used("count/widgets.example.com", 19, 20) == ["1", "0"]


def test_a_secret_created_without_a_name_is_the_one_later_deleted_by_name():
    story = Story(["secrets"])
    story.request(1, "create", "secrets", "", 201)
    story.request(2, "create", "secrets", "", 201)
    story.request(10, "update", "secrets", "token-abcde")
    story.request(20, "delete", "secrets", "token-abcde", result=FINISHED)
    story.snapshot(50, "secrets", story.make(2, "token-fghij", {}))
    assert story.used("secrets", 3, 10, 20, 50) == ["2", "2", "1", "1"]


def test_a_bodiless_delete_that_was_a_dry_run_is_doubted_once_the_object_shows_again():
    story = Story(["secrets"])
    story.request(1, "create", "secrets", "key", 201)
    story.request(10, "delete", "secrets", "key", result=FINISHED)
    story.request(30, "update", "secrets", "key")
    assert story.used("secrets", 9, 20, 30) == ["1", "0?", "1"]


def test_a_bodiless_update_may_have_released_a_held_secret():
    story = Story(["secrets"])
    story.request(1, "create", "secrets", "key", 201)
    story.request(10, "delete", "secrets", "key")
    story.request(20, "patch", "secrets", "key")
    story.snapshot(50, "secrets")
    assert story.used("secrets", 19, 20, 50) == ["1", "1?", "0"]


def test_a_truncated_write_is_a_doubt_until_the_object_is_seen_whole():
    story = Story(["cpu", "count/pods", "services"])
    web = story.create(1, "pods", "web", pod("1"))
    story.request(10, "patch", "pods/resize", "web", **TRUNCATED)
    story.write(20, "patch", "pods", web | pod("2"), requestObject={"metadata": {"labels": {"a": "b"}}})
    assert story.used("cpu", 9, 15, 20) == ["1", "1?", "2"]
    assert story.used("count/pods", 15) == ["1"]
    assert story.used("services", 15) == ["0"]


def test_a_truncated_create_is_made_good_by_a_later_version_that_it_cannot_differ_from():
    story = Story(["cpu"])
    story.request(1.5, "create", "pods", "web", 201, **TRUNCATED)
    assert story.used("cpu", 5) == ["0?"]
    story.write(
        20, "patch", "pods", story.make(1.5, "web", pod("2")), requestObject={"metadata": {"labels": {"a": "b"}}}
    )
    assert story.used("cpu", 1.2, 5, 20) == ["0", "2", "2"]


def test_a_whole_copy_of_a_truncated_record_wins():
    story = Story(["cpu"])
    web = story.create(1, "pods", "web", pod("1"))
    story.write(10, "patch", "pods/resize", web | pod("2"), auditID="twice")
    story.request(10.3, "patch", "pods/resize", "web", auditID="twice", **TRUNCATED)
    assert story.used("cpu", 11) == ["2"]


def test_an_unreadable_quantity_is_a_doubt_not_a_crash():
    story = Story(["cpu"])
    story.write(20, "delete", "pods", story.create(10, "pods", "web", pod("1K")))
    assert story.used("cpu", 9, 10, 20) == ["0", "0?", "0"]


def test_where_a_watch_saw_a_write_first_the_audit_logs_time_wins():
    story = Story(["cpu"])
    web = story.create(10, "pods", "web", pod())
    story.watched(9.9, "create", "pods", web)
    story.watched(19.9, "delete", "pods", story.write(20, "delete", "pods", deleting(web, 20, 0)))
    assert story.used("cpu", 9.95, 10, 19.95, 20) == ["0", "1", "1", "0"]


def test_a_snapshot_completes_the_past_but_not_behind_a_write_that_hides_it():
    story = Story(["cpu", "pods"], since=5)
    quiet, resized = story.create(1, "pods", "quiet", pod("1")), story.create(1, "pods", "resized", pod("1"))
    resized = story.write(30, "patch", "pods/resize", resized | pod("2"), requestObject=pod("2"))
    story.report(6, {"cpu": "2", "pods": "2"})
    assert story.used("cpu", 40) == ["2?"]
    story.snapshot(101, "pods", quiet, resized)
    assert story.used("cpu", 3, 20, 30) == ["3?", "3?", "3"]
    assert story.used("pods", 20) == ["2"]


def test_only_a_kubelets_patch_proves_that_a_pod_was_running_before():
    for agent, before in (("kubelet/v1.34.3", "1"), ("script", "1?")):
        story = Story(["cpu"], since=5)
        job = story.create(1, "pods", "job", pod())
        story.request(30, "patch", "pods/status", "job", agent=agent, requestObject={"status": {"phase": "Succeeded"}})
        story.snapshot(101, "pods", story.stored(changed(job, "status", phase="Succeeded")))
        assert story.used("cpu", 20, 30) == [before, "0"]


def test_an_object_deleted_without_ever_showing_its_body_leaves_the_past_incomplete():
    story = Story(["cpu"], since=5)
    story.create(1, "pods", "web", pod())
    story.request(30, "create", "pods/eviction", "web", 201, requestObject={})
    story.snapshot(101, "pods")
    assert story.used("cpu", 20, 101) == ["0?", "0"]


def test_a_forced_delete_may_have_been_the_second_one():
    for options, before in (({}, "1"), ({"gracePeriodSeconds": 0}, "1?")):
        story = Story(["cpu"], since=5)
        web = story.create(1, "pods", "web", pod(nodeName="n", terminationGracePeriodSeconds=0))
        story.write(30, "delete", "pods", deleting(web, 30, 0), requestObject=options)
        story.snapshot(101, "pods")
        assert story.used("cpu", 20, 30) == [before, "0"]


def test_a_change_between_a_log_and_the_snapshot_joined_to_it_is_doubted_only_there():
    story = Story(["cpu"])
    story.create(1, "pods", "gone", pod("1"))
    story.snapshot(200, "pods", story.make(150, "new", pod("2")))
    assert story.used("cpu", 100, 101, 199, 200) == ["1", "1?", "3?", "2"]


def test_a_listing_is_believed_over_an_earlier_one_that_lacked_the_object():
    story = Story(["cpu"])
    web = story.create(1, "pods", "web", pod())
    story.snapshot(50, "pods")
    story.snapshot(51, "pods", web)
    assert story.used("cpu", 50, 51) == ["1?", "1"]


@pytest.mark.parametrize("shift", range(4))
def test_bodiless_writes_of_one_moment_are_taken_in_the_order_of_a_life(shift):
    story = Story(["cpu", "secrets"])
    name = f"web-{shift}"
    story.create(5, "pods", name, pod(), took=0)
    story.request(5, "create", "pods/binding", name, 201, took=0, requestObject={"metadata": {}, "target": {}})
    story.request(5, "create", "pods/eviction", name, 201, took=0, requestObject={})
    story.request(5, "create", "secrets", name, 201, took=0)
    story.request(5, "delete", "secrets", name, took=0, result=FINISHED)
    assert story.used("cpu", 34, 35) == ["1", "0"]
    assert story.used("secrets", 4, 5) == ["0", "0"]


@pytest.mark.parametrize(("at", "took"), [(10, 0), (10.001, 0.01)])
def test_a_bodiless_delete_beside_a_create_hit_the_names_last_holder(at, took):
    story = Story(["cpu", "secrets"])
    story.create(1, "pods", "web", pod("1"))
    story.request(at, "delete", "pods", "web", took=took, responseObject={"kind": "Status"})
    story.create(10, "pods", "web", pod("2"), took=took)
    story.request(1, "create", "secrets", "key", 201)
    story.request(at, "delete", "secrets", "key", took=took, result=FINISHED)
    story.request(10, "create", "secrets", "key", 201, took=took)
    assert story.used("cpu", 9, 11) == ["1", "2"]
    assert story.used("secrets", 9, 11) == ["1", "1"]


@pytest.mark.parametrize(("listed", "left"), [(None, "1?"), ("widgets.example.com", "0"), ("gadgets.example.com", "1")])
def test_deleting_a_collection_of_definitions_deletes_their_objects(listed, left):
    story = Story(["count/widgets.example.com", "pods"])
    story.create(1, "widgets.example.com", "w", {})
    story.create(1, "pods", "web", pod())
    body = listed and {"items": [{"metadata": {"name": listed, "uid": "definition"}}]}
    story.request(20, "deletecollection", "customresourcedefinitions.apiextensions.k8s.io", "", responseObject=body)
    assert story.used("count/widgets.example.com", 19, 20) == ["1", left]
    assert story.used("pods", 20) == ["1"]


@pytest.mark.parametrize(("metadata", "left"), [({"labels": {"x": "y"}}, "1?"), ({"annotations": {"x": "y"}}, "1")])
def test_a_selector_is_not_matched_against_labels_that_may_have_changed(metadata, left):
    story = Story(["cpu"])
    story.create(1, "pods", "web", pod())
    story.request(5, "patch", "pods", "web", requestObject={"metadata": metadata})
    story.request(10, "deletecollection", "pods", "", requestURI="/pods?labelSelector=x%3Dy")
    assert story.used("cpu", 9, 11) == ["1", left]


@pytest.mark.parametrize(("metadata", "left"), [({"finalizers": ["x"]}, "1?"), ({"labels": {"x": "y"}}, "0")])
def test_an_eviction_may_not_finish_after_a_bodiless_change_of_finalizers(metadata, left):
    story = Story(["count/pods"])
    story.create(1, "pods", "web", pod())
    story.request(5, "patch", "pods", "web", requestObject={"metadata": metadata})
    story.request(10, "create", "pods/eviction", "web", 201, requestObject={})
    assert story.used("count/pods", 9, 11) == ["1", left]


def test_a_secret_that_finalizers_hold_outlasts_its_collection():
    story = Story(["secrets"])
    story.request(1, "create", "secrets", "held", 201)
    story.request(1, "create", "secrets", "free", 201)
    story.request(5, "delete", "secrets", "held")
    story.request(10, "deletecollection", "secrets", "")
    assert story.used("secrets", 9, 11) == ["2", "1"]


def test_an_object_that_does_not_say_when_it_was_made_is_not_taken_for_a_new_one():
    story = Story(["secrets"])
    story.request(1, "create", "secrets", "key", 201)
    story.snapshot(50, "secrets", {"metadata": {"name": "key", "namespace": "ns", "uid": "key"}})
    assert story.used("secrets", 20, 50) == ["1", "1"]


@pytest.mark.parametrize("whole", [True, False])
def test_a_snapshot_dated_before_a_write_that_it_shows_is_doubted_until_that_write(whole):
    story = Story(["cpu"])
    web = story.create(1, "pods", "web", pod())
    done = story.stored(changed(web, "status", phase="Succeeded"))
    body = {"responseObject": done} if whole else {"requestObject": {"status": done["status"]}}
    story.request(50, "patch", "pods/status", "web", **body)
    story.snapshot(10, "pods", done)
    assert story.used("cpu", 30, 50) == ["0?", "0"]


def test_the_log_is_followed_through_versions_older_than_an_early_snapshots():
    story = Story(["cpu"])
    web = story.create(1, "pods", "web", pod("1"))
    story.write(40, "patch", "pods/resize", web | pod("3"))
    story.snapshot(10, "pods", story.write(60, "patch", "pods/resize", web))
    assert story.used("cpu", 30, 50, 60) == ["1", "3", "1"]


def test_a_status_from_after_a_snapshots_date_is_no_miscount():
    story = Story(["pods"])
    story.report(1, {"pods": "1"})
    story.create(1, "pods", "web", pod())
    story.request(50, "deletecollection", "pods", "")
    story.report(50.1, {"pods": "0"})
    story.snapshot(10, "secrets")
    assert story.findings() == []


def test_a_write_of_no_effect_casts_no_doubt_on_a_snapshot():
    story = Story(["cpu"], since=5)
    web = story.create(1, "pods", "web", pod())
    story.snapshot(10, "pods", web)
    story.request(50, "update", "pods", "web", responseObject=web)
    assert story.used("cpu", 30) == ["1"]


def test_a_delete_with_no_details_proves_finalizers_only_for_kinds_that_would_answer_with_a_status():
    story = Story(["secrets", "count/serviceaccounts"])
    for resource in ("secrets", "serviceaccounts"):
        story.request(1, "create", resource, "robot", 201)
        story.request(10, "delete", resource, "robot")
    assert story.used("secrets", 9, 11) == ["1", "1"]
    assert story.used("count/serviceaccounts", 9, 11) == ["1", "1?"]


@pytest.mark.parametrize(("second_delete", "at_last"), [(70, "0"), (110, "0?")])
def test_a_quota_is_doubted_until_the_log_catches_up_with_an_early_snapshot(second_delete, at_last):
    story = Story(["pods"])
    pods = [story.create(1, "pods", name, pod()) for name in "ab"]
    story.report(1, {"pods": "2"})
    story.write(30, "delete", "pods", pods[0])
    story.report(30.1, {"pods": "1"})
    story.request(second_delete, "deletecollection", "pods", "")
    story.report(second_delete + 0.1, {"pods": "0"})
    story.seen = [one for one in story.seen if one.at <= moment(100)]
    story.snapshot(10, "pods")
    assert story.used("pods", 50, 90) == ["0?", at_last]
    assert story.findings() == []


def test_a_snapshot_dated_just_before_a_bodiless_write_that_it_shows_is_doubted_until_then():
    story = Story(["secrets", "configmaps"])
    story.request(1, "create", "secrets", "key", 201)
    story.request(15, "delete", "secrets", "key", result=FINISHED)
    story.request(10.9, "create", "configmaps", "settings", 201)
    story.snapshot(10, "secrets")
    story.snapshot(10, "configmaps", story.make(10.9, "settings", {}))
    assert story.used("secrets", 12, 15) == ["0?", "0"]
    assert story.used("configmaps", 10.5, 11) == ["1?", "1"]


def test_a_secrets_delete_dated_before_its_bodiless_create_still_deletes_it():
    story = Story(["secrets"])
    story.request(10.002, "create", "secrets", "key", 201)
    story.request(10.001, "delete", "secrets", "key", took=0.001, result=FINISHED)
    assert story.used("secrets", 9, 11) == ["0", "0"]


def test_a_pod_made_while_a_bodiless_collection_is_being_deleted_outlives_it():
    story = Story(["cpu"])
    story.create(1, "pods", "old", pod("1"))
    story.create(10.3, "pods", "replacement", pod("2"))
    story.request(10.5, "deletecollection", "pods", "", took=0.4)
    assert story.used("cpu", 9, 11) == ["1", "2"]


@pytest.mark.parametrize("kept", ["resourceVersion", "uid"])
@pytest.mark.parametrize("at", [15, 60])
def test_a_create_long_after_a_delete_counts_whatever_it_shares_with_the_deleted(kept, at):
    """After etcd was restored, versions begin again lower."""
    story = Story(["pods"])
    first = story.create(1, "pods", "web", pod())
    story.write(2, "delete", "pods", first)
    story.create(at - 1, "pods", "other", pod())
    again = changed(story.make(at, "web", pod()), "metadata", **{kept: first["metadata"][kept]})
    story.request(at, "create", "pods", "web", 201, responseObject=again)
    assert story.used("pods", 3, at + 1) == ["0", "2"]
