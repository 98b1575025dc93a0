"""Small things to do to a real cluster, and to ask of the ledger that records it."""

import json
from contextlib import contextmanager

from ledger.quota.quantity import parse_quantity
from tests.support import ROOT, eventually
from tests.support.cli import run_ledger, start_ledger

CANARY = "canary-never-stored"


def pod(name, cpu="100m", **spec):
    container = {"name": "app", "image": "app", "env": [{"name": "KEY", "value": CANARY}]}
    container["resources"] = {"requests": {"cpu": cpu}}
    return {"metadata": {"name": name}, "spec": {"containers": [container], **spec}}


class Namespace:
    def __init__(self, plane, hard=None):
        self.plane, self.name = plane, plane.new_namespace()
        self.path = f"/api/v1/namespaces/{self.name}"
        if hard:
            self.quota("compute", hard)

    def create(self, resource, body):
        return self.plane.must("POST", f"{self.path}/{resource}", body)

    def quota(self, name, hard, **spec):
        self.create("resourcequotas", {"metadata": {"name": name}, "spec": {"hard": hard, **spec}})
        eventually(lambda: self.plane.must("GET", f"{self.path}/resourcequotas/{name}")["status"].get("used"))

    def add_pod(self, name, cpu="100m", **spec):
        return self.create("pods", pod(name, cpu, **spec))

    def fail_a_write(self, name, cpu="100m"):
        """Admission charges for it before storage finds that the name is taken."""
        assert self.plane.call("POST", f"{self.path}/pods", pod(name, cpu))[0] == 409

    def reported(self):
        quotas = self.plane.must("GET", f"{self.path}/resourcequotas")["items"]
        used = ((quota["metadata"]["name"], quota["status"].get("used", {})) for quota in quotas)
        return {(quota, name): parse_quantity(amount) for quota, amounts in used for name, amount in amounts.items()}

    def kubeconfig_with_rights(self, *resources):
        """For a service account that may read these core resources here, and nothing anywhere else."""
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.name}"
        named = {"metadata": {"name": "reader"}}
        self.create("serviceaccounts", named)
        rule = {"apiGroups": [""], "resources": list(resources), "verbs": ["list", "watch"]}
        self.plane.must("POST", f"{rbac}/roles", named | {"rules": [rule]})
        subject = {"kind": "ServiceAccount", "name": "reader", "namespace": self.name}
        binding = {"roleRef": {"kind": "Role", "name": "reader"}, "subjects": [subject]}
        self.plane.must("POST", f"{rbac}/rolebindings", named | binding)
        user = f"--as=system:serviceaccount:{self.name}:reader"
        eventually(lambda: "yes" in self.plane.kubectl("auth", "can-i", "list", resources[0], "-n", self.name, user))
        return self.plane.kubeconfig_for(token=self.plane.token_for(self.name, "reader"), namespace=self.name)


def shipped_kubeconfig(plane):
    plane.kubectl("create", "namespace", "quota-ledger", check=True)
    plane.kubectl("apply", "-f", ROOT / "deploy/base/rbac.yaml", check=True)
    return plane.kubeconfig_for(token=plane.token_for("quota-ledger", "quota-ledger"))


def rows(*args):
    result = run_ledger(*args, "-o", "json")
    assert result.exit_code == 0, result.stderr
    return result.json


def figures(db, namespace, *flags):
    """For each quota and resource, the ledger's count, or None where that is incomplete."""
    return {
        (row["quota"], row["resource"]): parse_quantity(row["used"]) if row["complete"] else None
        for row in rows("usage", "--db", db, "-n", namespace.name, *flags)
    }


def wait_for_agreement(db, *namespaces):
    def agree():
        for namespace in namespaces:
            assert figures(db, namespace) == namespace.reported()
        return True

    eventually(agree, pause=0.4)


@contextmanager
def watching(log, *flags):
    """A `ledger watch` process, with its logs added to a file."""
    with open(log, "a") as file, start_ledger("watch", *flags, stderr=file) as process:
        try:
            yield process
        finally:
            process.kill()


def logged(log):
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]]
