"""The webhook's verdicts and reservations, over a ledger that the tests feed as a watch would."""

import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.admission.webhook import reviewer as reviewer_module
from ledger.admission.webhook.reviewer import Reviewer
from ledger.admission.webhook.reviews import Answer, read_review, write_in
from ledger.journal.batches import Span
from ledger.journal.database import Database
from ledger.journal.observations import WATCHED, observe_object
from ledger.quota.shared import capsule
from ledger.recording.recorder import Recorder
from ledger.store.namespace import NamespaceStore
from ledger.store.reservations import lock_reservations
from ledger.times import MINUTE, SECOND, format_time, now
from tests.server.servers import Server, review
from tests.support.objects import global_quota, limit_range, manifest, pod, within

GREEN = {"matchLabels": {"tenant": "green"}}
MEMBERS = ["dev", "prod", "qa", "staging"]
ADMITTED = Answer()


def new_pod(name, namespace="dev", cpu="1", **spec):
    obj = within(namespace, pod(name, {"cpu": cpu}, {"cpu": cpu}, **spec))
    return obj | {"metadata": obj["metadata"] | {"uid": str(uuid.uuid4())}}


def resized(obj, cpu):
    return obj | {"spec": new_pod("", cpu=cpu)["spec"]}


class Cluster:
    """The MEMBERS share a quota of 3 cpu. Each look takes the next of two gates."""

    def __init__(self, database):
        self.database, self.clock, self.version = database, now() - MINUTE, 0
        self.batch, self.since = Recorder(database, "default").batch("watch", "test"), self.clock
        self.reviewers = [Reviewer(database, "default", given={}, lifetime=MINUTE, enforce=True) for _ in range(2)]
        self.namespaces = {
            name: self.see("namespaces", manifest("Namespace", name, labels={"tenant": tenant}))
            for name, tenant in ({"kube-system": "none", "other": "red"} | dict.fromkeys(MEMBERS, "green")).items()
        }
        self.see(capsule.KIND.resource, global_quota({"requests.cpu": "3"}, GREEN))
        self.wait(1)

    def see(self, resource, obj, operation="create"):
        """Past the horizon, where a watch's newest entries are."""
        self.clock, self.version = self.clock + 1, self.version + 1
        defaults = {"uid": str(uuid.uuid4()), "creationTimestamp": format_time(self.clock)}
        obj = obj | {"metadata": defaults | obj["metadata"] | {"resourceVersion": str(self.version)}}
        seen = observe_object(WATCHED, self.clock, resource, obj, operation=operation, outcome="admitted")
        self.batch.record([seen], [Span(self.since, self.since)])
        return obj

    def wait(self, seconds, watching=True):
        self.clock += seconds * SECOND
        if watching:
            self.batch.record([], [Span(self.since, self.clock)])

    def ask(self, obj, old=None, **fields):
        self.reviewers.reverse()
        return self.reviewers[0].review(write_in(read_review(json.dumps(review(obj, old, **fields)).encode())))

    def free(self):
        return next((cpu for cpu in (3, 2, 1) if not self.ask(new_pod("x", cpu=str(cpu)), dryRun=True).refusal), 0)


@pytest.fixture
def cluster(monkeypatch):
    with Database.in_memory() as database:
        cluster = Cluster(database)
        monkeypatch.setattr(reviewer_module, "now", lambda: cluster.clock)
        yield cluster


def test_an_object_counts_once_from_its_reservation_to_its_delete(cluster):
    web = new_pod("web", cpu="2")
    assert (cluster.free(), cluster.ask(web), cluster.free()) == (3, ADMITTED, 1)
    assert cluster.ask(new_pod("db", "prod", "2")).refusal == (
        'pods "db" is forbidden: exceeded quota: shared, requested: requests.cpu=2, used: requests.cpu=2, '
        "limited: requests.cpu=3"
    )
    web = cluster.see("pods", web)
    assert cluster.free() == 1
    cluster.see("pods", web, "delete")
    assert cluster.free() == 3


def test_retries_reserve_once_and_other_namespaces_not_at_all(cluster):
    nameless = within("dev", pod("", {"cpu": "1"})) | {"metadata": {"generateName": "job-", "namespace": "dev"}}
    for _ in range(3):
        assert cluster.ask(nameless, uid="one-request") == ADMITTED
        assert cluster.ask(new_pod("web", cpu="2")) == ADMITTED
        assert cluster.ask(new_pod("big", "other", "9")) == ADMITTED
    assert cluster.ask(nameless, uid="another-request").refusal


def test_a_failed_write_is_released_once_the_watch_has_passed_its_expiry(cluster):
    cluster.ask(new_pod("web", cpu="2"))
    cluster.wait(59)
    assert cluster.free() == 1
    cluster.wait(30, watching=False)
    assert cluster.free() == 1
    cluster.wait(1)
    assert cluster.free() == 3


def test_a_resize_reserves_its_increase_until_the_next_version(cluster):
    web = cluster.see("pods", new_pod("web"))
    assert cluster.ask(resized(web, "4"), web, subResource="resize").refusal
    for _ in range(2):
        assert cluster.ask(resized(web, "2"), web, subResource="resize") == ADMITTED
    assert cluster.free() == 1
    larger = cluster.see("pods", resized(web, "2"), "update")
    assert cluster.free() == 1
    cluster.see("pods", resized(larger, "1"), "update")
    assert cluster.free() == 2


def test_a_limit_range_holds_for_a_resize_and_no_other_update(cluster):
    old = cluster.see("pods", new_pod("old", "other", "2"))
    cluster.see("limitranges", within("other", limit_range(max={"cpu": "1"})))
    refusal = cluster.ask(resized(old, "3"), old).refusal
    assert refusal == 'pods "old" is forbidden: maximum cpu usage per Container is 1, but limit is 3'
    assert cluster.ask(old | {"spec": old["spec"] | {"activeDeadlineSeconds": 5}}, old) == ADMITTED


def test_labels_and_deletion_times_change_the_count(cluster):
    cluster.see("pods", new_pod("web", "other"))
    ending = cluster.see("pods", new_pod("ending"))
    deletion = {"deletionTimestamp": format_time(cluster.clock + 30 * SECOND), "deletionGracePeriodSeconds": 30}
    cluster.see("pods", ending | {"metadata": ending["metadata"] | deletion}, "update")
    other = cluster.namespaces["other"]
    cluster.wait(29)
    assert cluster.free() == 2
    cluster.see("namespaces", other | {"metadata": other["metadata"] | {"labels": {"tenant": "green"}}}, "update")
    assert cluster.free() == 1
    cluster.wait(2, watching=False)
    assert cluster.free() == 2


def test_a_namespace_that_is_not_yet_seen_is_admitted_with_a_warning_and_counts_later(cluster):
    answer = cluster.ask(new_pod("web", "new", "2"))
    assert answer == Answer(None, ("namespace new is not on record, so quota shared may or may not apply",))
    cluster.see("namespaces", manifest("Namespace", "new", labels={"tenant": "green"}))
    assert cluster.free() == 1


def test_a_stale_or_incomplete_count_refuses_nothing(cluster):
    cluster.see("pods", new_pod("web", cpu="3"))
    cluster.wait(1)
    cluster.wait(301, watching=False)
    assert cluster.ask(new_pod("a")) == Answer(None, ("its record of cluster default is over 5m behind",))
    cluster.since = cluster.clock
    cluster.wait(1)
    cluster.see(capsule.KIND.resource, global_quota({"requests.cpu": "3"}, GREEN, name="later"))
    answer = cluster.ask(new_pod("b"))
    assert answer.refusal is None and "the count of quota later is incomplete" in answer.doubts[-1]


@pytest.mark.parametrize("seed", range(4))
def test_the_count_is_exact_however_the_watch_lags(cluster, seed):
    chance, held, unseen, live = random.Random(seed), 0, [], {}
    for step in range(80):
        action = chance.choice(["create", "create", "show", "show", "delete"])
        if action == "create":
            obj = new_pod(f"p{step}", chance.choice(MEMBERS))
            assert (cluster.ask(obj) == ADMITTED) == (held < 3)
            unseen += [obj] * (held < 3)
            held += held < 3
        elif action == "show" and unseen:
            live[step] = cluster.see("pods", unseen.pop(0))
        elif action == "delete" and live:
            cluster.see("pods", live.pop(chance.choice(list(live))), "delete")
            held -= 1
    assert cluster.free() == 3 - held


def test_an_object_that_is_recorded_in_the_middle_of_a_count_still_counts(postgres_url, monkeypatch):
    with Database(postgres_url, create=True) as database:
        cluster, unseen = Cluster(database), [new_pod(name) for name in "abc"]
        assert [cluster.ask(obj) for obj in unseen] == [ADMITTED] * 3

        class Overtaken(NamespaceStore):
            def versions(self, keys):
                if unseen:
                    cluster.see("pods", unseen.pop())
                return super().versions(keys)

        monkeypatch.setattr("ledger.admission.webhook.count.NamespaceStore", Overtaken)
        assert "used: requests.cpu=3," in cluster.ask(new_pod("d")).refusal
        assert not unseen


def test_over_http(ledger, database_url, tmp_path):
    with Database(database_url, create=True) as database:
        Cluster(database)
    (tmp_path / "tokens").write_text("default secret\nunknown other\n")
    flags = [tmp_path, database_url, "--tokens", tmp_path / "tokens", "--webhook"]
    big = new_pod("big", cpu="9")

    def ask(server, body, cluster="default", token="secret"):
        code, answer = server.call("POST", f"/admit/{cluster}", body, token)
        assert (code, answer["response"]["uid"]) == (200, body["request"]["uid"])
        return answer["response"]

    with Server(*flags, "enforce") as strict, Server(*flags, "warn", "--anonymous-webhook") as lenient:
        assert strict.call("POST", "/admit/default", review(big))[0] == 401
        assert strict.call("POST", "/admit/default", b"{}", "secret")[0] == 400
        assert lenient.post([]) == 401
        assert ask(strict, review(big))["status"]["code"] == 403
        for harmless in (
            review(big, new_pod("big"), subResource="status"),
            review(big, operation="DELETE", object=None),
            review(big, big),
        ):
            assert ask(strict, harmless) == {"uid": harmless["request"]["uid"], "allowed": True}
        for unjudged in (
            ask(strict, review(big), "unknown", "other"),
            ask(strict, review(big | {"spec": {"containers": 7}})),
            ask(strict, review(resized(big, "lots"))),
        ):
            assert unjudged["allowed"] and unjudged["warnings"][0].startswith("quota-ledger can't tell: ")

        with ThreadPoolExecutor(10) as pool:
            answers = pool.map(lambda n: ask(strict, review(new_pod(f"p{n}", cpu="100m"))), range(40))
            assert sum(answer["allowed"] for answer in answers) == 30
        warned = ask(lenient, review(big), token=None)
        assert warned["allowed"] and "would refuse this" in warned["warnings"][0]
        assert ({"cluster": "default", "answer": "refused"}, 11) in strict.samples("admission_reviews_total")
        shared = {"cluster": "default", "namespace": "", "quota": "shared", "resource": "requests.cpu"}
        assert strict.samples("hard") == [(shared, 3)]

        with Database(database_url) as database, database.writing() as connection:
            lock_reservations(connection, "default")
            assert "in time" in ask(strict, review(big), "default?timeout=200ms")["warnings"][0]
    assert len(ledger("sql", "--db", database_url, "-o", "json", "SELECT DISTINCT cluster FROM entries").json) == 1
