"""Problems that are set up on a real control plane, explained from its audit log, and mended as the advice says."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from ledger import Ledger
from ledger.quota.objects import resource_of
from ledger.terminal.screen import wrapped
from tests.support import eventually
from tests.support.control_plane import helm
from tests.support.objects import manifest, quota

SETTLE = 3
PATIENCE = 90
MERGE = "application/merge-patch+json"

_EDITOR = """
import json, os, sys, yaml
quota = yaml.safe_load(open(sys.argv[1]))
quota["spec"]["hard"] |= dict(pair.split("=") for pair in os.environ["LIMITS"].split())
yaml.safe_dump(quota, open(sys.argv[1], "w"))
"""


class Space:
    """A new namespace. A `tail` is a resource, with or without its group, and maybe a name after it."""

    def __init__(self, plane, name):
        self.plane, self.name = plane, name
        plane.must("POST", "/api/v1/namespaces", manifest("Namespace", name))

    def path(self, tail):
        plural = re.split("[./?]", tail)[0]
        group = "apps" if plural.endswith(("sets", "deployments")) else "batch" * plural.endswith("jobs")
        group = "autoscaling" if plural.endswith("autoscalers") else group
        api = f"apis/{group}/v1" if group else "api/v1"
        return f"/{api}/namespaces/{self.name}/{tail}"

    def create(self, obj, expect=201, query=""):
        code, answer = self.plane.call("POST", self.path(resource_of("", obj["kind"])) + query, obj, user="team-a-ci")
        assert expect in (None, code), f"{self.name}: {code} {answer}"
        return code

    def get_admitted(self, obj):
        """Kubernetes releases a charge a moment after its object has gone."""
        self.until(lambda: self.create(obj, None, "?dryRun=All") == 201)
        self.create(obj)

    def patch(self, tail, body, content_type=MERGE):
        self.plane.must("PATCH", self.path(tail), body, content_type=content_type)

    def delete(self, tail):
        self.plane.must("DELETE", self.path(tail), user="team-a-ci")

    def get(self, tail):
        return self.plane.must("GET", self.path(tail))

    def names(self, resource):
        return sorted(item["metadata"]["name"] for item in self.get(resource)["items"])

    def used(self, name="q"):
        return self.get(f"resourcequotas/{name}")["status"].get("used", {})

    def limit(self, hard, name="q", **spec):
        self.create(quota(hard, name, **spec))
        self.until(lambda: self.used(name).keys() == hard.keys())
        self.let_admission_catch_up()

    def until(self, condition):
        return eventually(condition, timeout=PATIENCE, pause=0.3)

    def let_admission_catch_up(self):
        """Admission reads quotas from a cache, which nothing outside the API server can see."""
        time.sleep(1)

    def wait_for_refusal(self, words="exceeded quota"):
        self.until(lambda: any(words in event["message"] for event in self.get("events")["items"]))

    def paste(self, advice, **env):
        """Run the commands of one piece of advice, as the screen shows them."""
        script = "\n".join(line for line in wrapped(advice, "- ") if line.startswith(" " * 6))
        assert script, advice
        return self.shell(script, **env)

    def shell(self, script, check=True, **env):
        path = os.pathsep.join(map(str, (self.plane.bin, helm().parent, os.environ["PATH"])))
        env |= {"PATH": path, "KUBECONFIG": str(self.plane.kubeconfig), "HOME": str(self.plane.dir)}
        done = subprocess.run(["bash", "-ec", script], env=os.environ | env, capture_output=True, text=True)
        assert not (check and done.returncode), f"{script}: {done.stderr}"
        return done.stdout + done.stderr

    def raise_limits(self, told):
        """Type the amounts that the advice names into the editor that its command opens."""
        (editor := self.plane.dir / f"{self.name}-editor.py").write_text(_EDITOR)
        steps = [advice for advice in told.advice if " edit quota " in advice]
        assert steps, told.advice
        for advice in steps:
            limits = re.findall(r"(\S+) to (?:at least )?([0-9]\w*)", advice.partition("raise ")[2])
            self.paste(advice, KUBE_EDITOR=f"{sys.executable} {editor}", LIMITS=" ".join(map("=".join, limits)))
        self.let_admission_catch_up()


def advice_with(told, words):
    found = [advice for advice in told.advice if words in advice]
    assert found, f"no {words!r} in {told.advice}, after {told.answer}"
    return found[0]


def explained(plane, names, db):
    """From the audit log, once what is wrong has outlasted the settling time."""
    time.sleep(SETTLE + 1)
    plane.new_namespace()
    time.sleep(0.2)
    (log := db.with_suffix(".log")).write_bytes(plane.audit_log.read_bytes().rpartition(b"\n")[0])
    with Ledger(db, create=True) as books:
        books.import_files(log, settle=f"{SETTLE}s")
        return {name: books.explain(namespace=name)[0] for name in names}


def play(plane, scenes, folder, between=lambda _told: None):
    """Run generators side by side. Each sets its scene, is sent its explanation, and carries out the advice.

    Returns a finished future for each, by the name of its namespace.
    """
    running = {scene.__name__.replace("_", "-"): scene for scene in scenes}
    running = {name: scene(Space(plane, name)) for name, scene in running.items()}
    with ThreadPoolExecutor(len(running)) as pool:
        staged = {name: pool.submit(next, scene) for name, scene in running.items()}
        ready = [name for name, future in staged.items() if not future.exception()]
        told = explained(plane, ready, folder / "scenes.db")
        between(told)
        return staged | {name: pool.submit(_finish, running[name], told[name]) for name in ready}


def _finish(scene, told):
    try:
        scene.send(told)
    except StopIteration:
        return
    raise AssertionError("a scene yields once")
