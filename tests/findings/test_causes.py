"""One story for each cause that needs more than a change which the status didn't follow, and its nearest miss."""

import pytest

from tests.support import ROOT
from tests.support.recordings import ask, succeed
from tests.support.stories import Story, changed, deleting, pod

ADMISSION = "system:apiserver"


def counted(*names, used="0", **spec):
    story = Story(names, **spec)
    story.report(1, dict.fromkeys(names, used))
    return story


def admit(story, at, name, used, cpu="1"):
    story.report(at - 0.005, used, ADMISSION)
    return story.create(at, "pods", name, pod(cpu))


def refuse(story, at, verb, resource, name, amounts, **more):
    message = f'{resource} "{name}" is forbidden: exceeded quota: q, {amounts}'
    story.request(at, verb, resource, name, 403, result={"status": "Failure", "message": message}, **more)


def causes(story):
    return sorted((kind, cause) for kind, cause, _, _ in story.findings())


def test_new_quota_is_an_object_that_came_before_the_status_and_that_the_first_count_missed():
    story = Story(["pods"])
    story.create(0.5, "pods", "early", pod())
    story.report(0.6, {"pods": "0"})
    assert causes(story) == [("missed-charge", "new-quota")]


@pytest.mark.parametrize(("pods", "found"), [(4, []), (5, [("over-admission", "new-quota")])])
def test_new_quota_overfills_though_the_first_count_is_right(pods, found):
    story = Story(["pods"])
    for number in range(pods):
        story.create(1 + number, "pods", f"p{number}", pod())
    story.report(20, {"pods": str(pods)})
    assert causes(story) == found


@pytest.mark.parametrize("conflict", [True, False])
def test_erased_denial_needs_a_conflict_on_another_quota(conflict):
    story = counted("requests.cpu")
    admit(story, 5, "first", {"requests.cpu": "4"}, cpu="4")
    if conflict:
        story.request(9.995, "update", "resourcequotas/status", "other", 409, user=ADMISSION, took=0.002)
    story.create(10, "pods", "extra", pod())
    erased = [("missed-charge", "erased-denial"), ("over-admission", "erased-denial")]
    assert causes(story) == (erased if conflict else [("missed-charge", "unknown?")])


@pytest.mark.parametrize(("recount", "cause"), [(10.2, "recount-race"), (13, "unknown?")])
def test_recount_race_needs_the_write_within_half_a_second(recount, cause):
    story = counted("pods")
    admit(story, 10, "late", {"pods": "1"})
    story.report(recount, {"pods": "0"})
    assert causes(story) == [("missed-charge", cause)]


def raced():
    """Or else `late` was deleted at once, and the log lost that. So far nothing tells the two apart."""
    story = counted("pods")
    first = admit(story, 5, "first", {"pods": "1"})
    admit(story, 10, "late", {"pods": "2"})
    story.report(10.2, {"pods": "1"})
    return story, first


def test_a_race_ends_with_the_recount_that_puts_it_right():
    story, _ = raced()
    story.report(50, {"pods": "2"})
    assert story.findings() == [("missed-charge", "recount-race", 10.2, 50)]
    assert story.used("pods", 30, 60) == ["2", "2"]


def test_a_race_ends_with_a_delete_after_which_the_controller_has_nothing_to_write():
    story, first = raced()
    story.write(50, "delete", "pods", first)
    admit(story, 50.5, "next", {"pods": "2"})
    assert story.findings() == [("missed-charge", "recount-race", 10.2, 50)]
    assert story.used("pods", 30, 60) == ["2", "2"]


@pytest.mark.parametrize(("recount", "second"), [(200.2, "recount-race"), (205, "unknown?")])
def test_a_race_that_was_put_right_stands_whatever_comes_later_in_its_episode(recount, second):
    story = counted("pods", "services")
    story.until = 280
    lingering = admit(story, 2, "lingering", {"pods": "1", "services": "0"})
    story.write(3, "delete", "pods", deleting(lingering, 6, 330))
    for number, (at, missed_at) in enumerate([(10, 10.2), (200, recount)]):
        story.report(at - 0.005, {"pods": "1", "services": str(number + 1)}, ADMISSION)
        story.create(at, "services", f"s{number}", {"spec": {"type": "ClusterIP"}})
        story.report(missed_at, {"pods": "1", "services": str(number)})
        story.report(at + 40, {"pods": "1", "services": str(number + 1)})
    first, then = story.findings()[1:]
    assert (first, then[:3]) == (("missed-charge", "recount-race", 10.2, 50), ("missed-charge", second, recount))
    assert story.used("services", 30, 100) == ["1", "1"]


@pytest.mark.parametrize(("deleted", "recount"), [(True, 50.1), (True, 55), (False, 50.1)])
def test_what_the_next_recount_leaves_out_too_was_no_race(deleted, recount):
    story, first = raced()
    if deleted:
        story.write(50, "delete", "pods", first)
    else:
        story.quota = story.write(50, "update", "resourcequotas", changed(story.quota, "spec", hard={"pods": "9"}))
    story.report(recount, {"pods": "0" if deleted else "1"})
    assert story.findings() == [("missed-charge", "unknown?", 10.2, None)]
    assert story.used("pods", 7, 30, 60) == ["1", "2?", "1?" if deleted else "2?"]


def test_a_pod_that_was_replaced_out_of_the_logs_sight_was_no_race_and_did_no_harm():
    story = counted("cpu")
    pods = [admit(story, 2 + number, f"p{number}", {"cpu": str(number + 1)}) for number in range(4)]
    story.write(10, "delete", "pods", pods[0])
    story.write(10.1, "delete", "pods", pods[1])
    story.report(10.2, {"cpu": "3"})
    refuse(story, 30, "create", "pods", "more", "requested: cpu=2, used: cpu=3, limited: cpu=4", requestObject=pod("2"))
    assert causes(story) == [("stale-charge", "recount-race"), ("wrongful-denial", "recount-race")]
    story.write(50, "delete", "pods", pods[2])
    story.report(50.1, {"cpu": "2"})
    assert story.findings() == [("stale-charge", "unknown?", 10.2, None)]
    assert story.used("cpu", 7, 30) == ["4", "2?"]


def test_a_witness_of_another_difference_proves_no_harm_of_a_race_that_is_taken_back():
    story = counted("cpu", "services")
    story.until = 900
    pods = [admit(story, 2 + number, f"p{number}", {"cpu": str(number + 1), "services": "0"}) for number in range(4)]
    story.write(10, "delete", "pods", pods[0])
    story.write(10.1, "delete", "pods", pods[1])
    story.report(10.2, {"cpu": "3", "services": "0"})
    refuse(story, 30, "create", "pods", "more", "requested: cpu=2, used: cpu=3, limited: cpu=4", requestObject=pod("2"))
    story.report(40, {"cpu": "3", "services": "2"}, "alice")
    assert story.findings() == [("double-charge", "unknown", 40, None)]
    assert story.used("cpu", 30) == ["2?"]


def test_a_race_is_taken_back_though_a_timeout_leaves_no_finding_in_its_place():
    story = counted("pods", "services")
    story.until = 200
    admit(story, 10, "late", {"pods": "1", "services": "0"})
    story.report(10.2, {"pods": "0", "services": "0"})
    story.report(30, {"pods": "0", "services": "1"}, ADMISSION)
    story.request(30.5, "create", "services", "slow", 504)
    story.report(100, {"pods": "0", "services": "0"})
    assert (story.findings(), story.used("pods", 15)) == ([], ["1?"])


def test_a_passing_difference_at_the_next_recount_leaves_a_race_standing():
    story, first = raced()
    story.write(50, "delete", "pods", first)
    admit(story, 50.05, "next", {"pods": "2"})
    story.report(50.1, {"pods": "1"})
    story.report(50.3, {"pods": "2"})
    assert story.findings() == [("missed-charge", "recount-race", 10.2, 50.3)]
    assert story.used("pods", 30, 60) == ["2", "2"]


@pytest.mark.parametrize(("until", "cause", "used"), [(500, "recount-race", "2"), (700, "unknown?", "2?")])
def test_what_outlasts_two_of_the_controllers_own_recounts_was_no_race(until, cause, used):
    story, _ = raced()
    story.until = until
    assert story.findings() == [("missed-charge", cause, 10.2, None)]
    assert story.used("pods", 30) == [used]


@pytest.mark.parametrize(("copied", "found"), [(None, [("wrongful-denial", "stale-limit")]), (12, [])])
def test_stale_limit_is_a_finding_once_the_status_has_lagged_for_the_settling_time(copied, found):
    story = counted("requests.cpu")
    admit(story, 5, "first", {"requests.cpu": "4"}, cpu="4")
    raised = changed(story.quota, "spec", hard={"requests.cpu": "8"})
    story.quota = story.write(10, "update", "resourcequotas", raised)
    amounts = "requested: requests.cpu=1, used: requests.cpu=4, limited: requests.cpu=4"
    refuse(story, 11, "create", "pods", "second", amounts, requestObject=pod())
    if copied:
        story.report(copied, {"requests.cpu": "4"})
    assert causes(story) == found


@pytest.mark.parametrize(("size", "found"), [("4", [("wrongful-denial", "free-request")]), ("8", [])])
def test_free_request_is_an_update_that_raises_nothing(size, found):
    story = counted("requests.storage")
    story.report(4.995, {"requests.storage": "4"}, ADMISSION)
    claim = story.create(5, "persistentvolumeclaims", "data", {"spec": {"resources": {"requests": {"storage": "4"}}}})
    update = changed(claim, "spec", resources={"requests": {"storage": size}})
    amounts = "requested: requests.storage=4, used: requests.storage=4, limited: requests.storage=4"
    refuse(story, 99.9, "update", "persistentvolumeclaims", "data", amounts, requestObject=update)
    assert causes(story) == found


@pytest.mark.parametrize(("version", "cause"), [("1.25.3", "priority-scope"), ("1.30.3", "unknown?")])
def test_priority_scope_is_a_recount_to_zero_by_an_old_controller(version, cause):
    story = counted("pods", scopes=["PriorityClass"])
    story.report(4.995, {"pods": "1"}, ADMISSION)
    story.create(5, "pods", "urgent", pod(priorityClassName="high"))
    story.report(20, {"pods": "0"}, agent=f"kube-controller-manager/v{version} (linux/amd64)")
    assert causes(story) == [("missed-charge", cause)]


@pytest.mark.parametrize("name", ["new-quota-race", "new-quota-race-late"])
def test_a_namespace_that_was_made_with_its_quota(tmp_path, name):
    succeed(tmp_path / "l.db", "import", ROOT / "tests" / "inputs" / f"{name}.log")
    (finding,) = ask(tmp_path / "l.db", "findings")
    assert (finding["kind"], finding["cause"], finding["confirmed"]) == ("missed-charge", "new-quota", True)
    assert finding["subjects"] == ["serviceaccounts/default"]
