"""A seeded mix of what people do to a cluster every day, with kubectl and Helm."""

import json
import random
import subprocess
from collections import Counter
from pathlib import Path

from tests.support import eventually
from tests.support.control_plane import helm

NAMESPACES = ("shop", "mail", "maps")
_IMAGE = "registry.example/box"
_COMPUTE = {"pods": "200", "requests.cpu": "100", "limits.cpu": "200", "requests.memory": "100Gi"}
_COUNTED = "pods secrets configmaps deployments.apps replicasets.apps statefulsets.apps daemonsets.apps jobs.batch"
_COUNTED += " cronjobs.batch serviceaccounts endpoints controllerrevisions.apps widgets.example.com"
_OBJECTS = ("services", "services.nodeports", "services.loadbalancers", "persistentvolumeclaims")
_QUOTAS = {
    "compute": {"hard": _COMPUTE},
    "batch": {"hard": _COMPUTE, "scopes": ["Terminating"]},
    "tight": {"hard": {"pods": "9"}, "scopes": ["NotTerminating"]},
    "objects": {
        "hard": dict.fromkeys([*_OBJECTS, *(f"count/{kind}" for kind in _COUNTED.split())], "500")
        | {"requests.storage": "1Ti"}
    },
}
_WIDGETS = {
    "group": "example.com",
    "scope": "Namespaced",
    "names": {"plural": "widgets", "kind": "Widget"},
    "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}],
}

# {n} is a small number, {cpu} a size, and {pod} one of the namespace's pods. `< name` feeds it that manifest.
COMMANDS = """
create deployment web-{n} --image={image} --replicas={n}
apply -f - < deployment
apply -f - < deployment
apply --server-side --force-conflicts -f - < deployment
apply -f - < statefulset
apply -f - < daemonset
apply -f - < job
apply -f - < widget
create -f - < pod
create -f - < held_pod
create --dry-run=server -f - < pod
replace --force --grace-period=0 --timeout=20s -f - < pod
run shell-{n} --image={image}
scale deployment --all --replicas={n}
scale statefulset --all --replicas={n}
set image deployment --all *={image}
set resources deployment --all --requests=cpu={cpu}
rollout restart deployment
rollout undo deployment/web-{n}
expose deployment/web-{n} --port=80 --type={service_type}
patch service web-{n} -p {{"spec":{{"type":"{service_type}"}}}}
patch pod {pod} --subresource=resize --patch-file=/dev/stdin < size
patch pod {pod} -p {{"spec":{{"activeDeadlineSeconds":9000}}}}
patch pod held-{n} --type=merge -p {{"metadata":{{"finalizers":null}}}}
patch quota tight -p {{"spec":{{"hard":{{"pods":"1{n}"}}}}}}
label pod {pod} --overwrite app=stray
annotate pod {pod} --overwrite note={cpu}
debug {pod} --image={image} --profile=general
create cronjob nightly-{n} --image={image} --schedule=@yearly
create job by-hand-{n} --from=cronjob/nightly-{n}
create secret generic key-{n} --from-literal=a=b
create configmap settings-{n}
create serviceaccount robot-{n}
delete pod {pod} --wait=false
delete pod {pod} --force --grace-period=0 --wait=false
delete pod {pod} --dry-run=server
delete pods -l app=stray --wait=false
delete deployment web-{n} --cascade={cascade} --wait=false
delete statefulset --all --cascade={cascade} --wait=false
delete daemonset,job --all --cascade={cascade} --wait=false
delete service,secret,configmap,serviceaccount web-{n} key-{n} settings-{n} robot-{n} --ignore-not-found
delete pvc,widgets --all --wait=false
delete --raw /api/v1/namespaces/{namespace}/pods?labelSelector=app%3Dweb-{n}
drain node-1 --force --ignore-daemonsets --pod-selector=app=web-{n} --timeout=5s
helm upgrade --install release-{n} {chart} --set replicas={n},cpu={cpu},serviceType={service_type}
helm upgrade --install release-{n} {chart} --set volume=false
helm rollback release-{n}
helm uninstall release-{n}
""".strip().splitlines()


class Team:
    """`outcomes` counts the commands that succeeded and those that failed. People's commands fail too."""

    def __init__(self, plane, seed):
        self.plane, self.random, self.outcomes = plane, random.Random(seed), Counter()

    def move_in(self):
        definition = _object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", _WIDGETS)
        self.plane.kubectl("create", "-f", "-", stdin=json.dumps(definition), check=True)
        # It would take the controllers half a minute to discover the new kind.
        self.plane.stop("kube-controller-manager")
        self.plane.start_controllers()
        for namespace in NAMESPACES:
            self._open(namespace)

    def _open(self, namespace):
        eventually(lambda: "created" in self.plane.kubectl("create", "namespace", namespace), timeout=180, pause=1)
        defaults = {"defaultRequest": {"cpu": "10m", "memory": "8Mi"}, "default": {"cpu": "500m"}}
        limits = _object("v1", "LimitRange", "defaults", {"limits": [{"type": "Container", **defaults}]})
        for obj in (limits, *(_object("v1", "ResourceQuota", name, spec) for name, spec in _QUOTAS.items())):
            self.plane.kubectl("create", "-n", namespace, "-f", "-", stdin=json.dumps(obj), check=True)

    def act(self):
        draw, namespace = self.random, self.random.choice(NAMESPACES)
        if draw.random() < 0.005:
            for pod in self._pods(namespace):
                self.plane.kubectl(
                    "patch", "-n", namespace, "pod", pod, "--type=merge", '-p={"metadata":{"finalizers":null}}'
                )
            self.plane.kubectl("delete", "namespace", namespace, "--wait=false")
            self._open(namespace)
            return
        pods, which = self._pods(namespace) or ["none"], draw.random()
        values = {
            "namespace": namespace,
            "n": draw.randrange(1, 4),
            "cpu": f"{draw.randrange(1, 9) * 5}m",
            "image": f"{_IMAGE}:{draw.randrange(1, 4)}",
            "pod": pods[int(which * len(pods))],
            "cascade": draw.choice(["background", "foreground", "orphan"]),
            "service_type": draw.choice(["ClusterIP", "NodePort", "LoadBalancer"]),
            "chart": Path(__file__).with_name("chart"),
        }
        command, _, manifest = draw.choice(COMMANDS).partition(" < ")
        words = [word.format(**values) for word in command.split()]
        program = (
            [helm()] if words[0] == "helm" else [self.plane.bin / "kubectl", f"--cache-dir={self.plane.dir}/cache"]
        )
        done = subprocess.run(
            [*program, f"--kubeconfig={self.plane.kubeconfig}", "-n", namespace, *words[words[0] == "helm" :]],
            input=json.dumps(_manifests(**values)[manifest]) if manifest else "",
            text=True,
            capture_output=True,
        )
        self.outcomes[command, done.returncode == 0] += 1
        if words[0] == "drain":
            self.plane.kubectl("uncordon", "node-1")

    def _pods(self, namespace):
        return [
            pod["metadata"]["name"] for pod in self.plane.must("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]
        ]


def _object(version, kind, name, spec, **metadata):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def _manifests(n, cpu, image, **_):
    container = {"name": "app", "image": image, "resources": {"requests": {"cpu": cpu}}}
    pod = {"containers": [container], "terminationGracePeriodSeconds": 1}

    def workload(kind, name, **spec):
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        return _object(
            "apps/v1", kind, name, {"selector": {"matchLabels": {"app": name}}, "template": template, **spec}
        )

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    once = {"containers": [container | {"args": ["true"]}], "restartPolicy": "Never", "activeDeadlineSeconds": 600}
    return {
        "deployment": workload("Deployment", f"web-{n}", replicas=n),
        "statefulset": workload(
            "StatefulSet", "db", replicas=n, podManagementPolicy="Parallel", volumeClaimTemplates=claims
        ),
        "daemonset": workload("DaemonSet", "agent"),
        "job": _object("batch/v1", "Job", f"job-{cpu}", {"completions": n, "template": {"spec": pod | once}}),
        "widget": {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": f"widget-{n}"}},
        "size": {"spec": {"containers": [{"name": "app", "resources": container["resources"]}]}},
        "pod": _object("v1", "Pod", f"pod-{n}", pod),
        "held_pod": _object("v1", "Pod", f"held-{n}", pod, finalizers=["example.com/hold"]),
    }
