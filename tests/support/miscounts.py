"""A seeded history in which Kubernetes miscounts by each of the causes that the ledger names, and often rests."""

from typing import NamedTuple

from tests.support.simulation import CONTROLLER, QUOTAS, SECOND, NamespaceHistory, recount

STANDING = 26 * SECOND


class Miscount(NamedTuple):
    namespace: str
    cause: str
    staged_at: int
    since: int
    until: int


class FaultyHistory(NamespaceHistory):
    """`rests` are moments with no write for 7 s on either side. `differences` hold what Kubernetes got wrong when."""

    def __init__(self, seed, **options):
        self.miscounts, self.rests, self.differences, self.stalled = [], [], [], None
        super().__init__(seed, **options)

    def _reported(self, namespace, quota):
        used = self.objects[namespace, "resourcequotas", quota].get("status", {}).get("used", {})
        return {name: int(amount[:-1]) for name, amount in used.items()}

    def _admit(self, objects, namespace):
        """Admission adds to the count that it finds, right or wrong."""
        for quota in QUOTAS:
            if (namespace, "resourcequotas", quota) in self.objects and self.stalled != (namespace, "scope-transition"):
                before, after = (
                    recount(held, namespace, quota, self.now, twice=True) for held in (self.objects, objects)
                )
                if reported := self._reported(namespace, quota):
                    raised = {name: used + max(after[name] - before[name], 0) for name, used in reported.items()}
                    self._report(namespace, quota, raised, "system:apiserver")

    def _recount_all(self):
        for namespace, resource, quota in list(self.objects):
            if resource == "resourcequotas":
                if not self.stalled or self.stalled[0] != namespace:
                    counted = recount(self.objects, namespace, quota, self.now, twice=True)
                    self._report(namespace, quota, counted, CONTROLLER)
                right, reported = recount(self.objects, namespace, quota, self.now), self._reported(namespace, quota)
                self.differences += [
                    (self.now, namespace, quota, name) for name in right if reported[name] != right[name]
                ]

    def _rest(self):
        self._wait(6 * SECOND)  # Short grace periods end.
        self._wait(7 * SECOND)
        self.rests.append(self.now)
        self._wait(7 * SECOND)

    def _other(self, namespace):
        super()._other(namespace)
        if self.random.random() < 0.3:
            self._recount_all()
            self._rest()

    def _rare(self, namespace):
        if self.random.random() < 0.2:
            self._delete_collection(namespace)
            return
        cause = self.random.choice(list(self._STAGINGS))
        name, grace = f"victim-{len(self.miscounts)}", 30 if cause == "double-grace" else 2
        pod = self._pod() | {"metadata": {"labels": {"app": "victim"}}}
        pod["spec"]["terminationGracePeriodSeconds"] = grace
        self._create(namespace, "pods", name, pod)
        self._write_pod(key := (namespace, "pods", name), "bind")
        ports = {"type": "NodePort", "ports": [{"port": 1}, {"port": 2}]}
        self._create(namespace, "services", name, {"spec": ports})
        self._wait(self.random.choice([SECOND // 10, 12 * SECOND]))

        self._recount_all()
        self.stalled = None if cause == "double-grace" else (namespace, cause)
        staged_at = self.now
        self._STAGINGS[cause](self, key)
        since = self.now
        if cause != "scope-transition":
            self._wait(self.random.randrange(6 * SECOND))
            self._create_pod(namespace)
        self._rest()
        self._wait(max(since + STANDING - self.now, 0))
        self.miscounts.append(Miscount(namespace, cause, staged_at, since, self.now))
        self.stalled = None
        self._write_pod(key, "force")

    def _fail_a_create(self, key):
        self._create(*key, self._pod(), fails=True)

    def _outstay_the_grace_period(self, key):
        self._write_pod(key, "delete")
        self._wait(30 * SECOND)

    def _delete_the_service(self, key):
        key = (key[0], "services", key[2])
        self._request("delete", *key, 200)
        self._store(key, self._next(self.objects[key]), removed=True)

    def _shrink(self, key):
        self._write_pod(key, "resize", [{"name": "c", "resources": {"requests": {"cpu": "10m"}}}])

    def _drop_a_port(self, key):
        self._update_service((key[0], "services", key[2]), {"type": "NodePort", "ports": [{"port": 1}]})

    def _write_the_status(self, key):
        used = self._reported(key[0], "all")
        self._report(key[0], "all", used | {"requests.cpu": used["requests.cpu"] + 7}, "mallory")

    _STAGINGS = {  # noqa: RUF012
        "failed-write": _fail_a_create,
        "double-grace": _outstay_the_grace_period,
        "unreleased-delete": _delete_the_service,
        "scope-transition": lambda self, key: self._write_pod(key, "deadline"),
        "resize": _shrink,
        "unnoticed-update": _drop_a_port,
        "unknown": _write_the_status,
    }
