"""Small Kubernetes manifests, so that a test shows only what matters to it."""

import json


def container(name="app", requests=None, limits=None, **fields):
    resources = {side: amounts for side, amounts in (("requests", requests), ("limits", limits)) if amounts}
    return {"name": name, "image": "registry.example/app:1", "resources": resources, **fields}


def manifest(kind, name, spec=None, api_version="v1", **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}} | (
        {} if spec is None else {"spec": spec}
    )


def pod(name="web", requests=None, limits=None, **spec):
    return manifest("Pod", name, {"containers": [container("app", requests, limits)]} | spec)


def claim(name="data", size="1Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}} | spec
    return manifest("PersistentVolumeClaim", name, spec)


def service(name="front", ports=1, **spec):
    return manifest("Service", name, {"ports": [{"name": f"p{n}", "port": 80 + n} for n in range(ports)]} | spec)


def quota(hard, name="q", **spec):
    return manifest("ResourceQuota", name, {"hard": hard} | spec)


def limit_range(kind="Container", name="range", **bounds):
    return manifest("LimitRange", name, {"limits": [{"type": kind} | bounds]})


def global_quota(hard, *selectors, name="shared", **spec):
    spec = {"namespaceSelectors": list(selectors), "quota": {"hard": hard} | spec}
    return manifest("GlobalResourceQuota", name, spec, "capsule.clastix.io/v1beta2")


def cluster_quota(hard, labels=None, annotations=None, name="shared", **spec):
    spec = {"selector": {"labels": labels, "annotations": annotations}, "quota": {"hard": hard} | spec}
    return manifest("ClusterResourceQuota", name, spec, "quota.openshift.io/v1")


def workload(kind="Deployment", name="web", cpu="1", grace=30, **spec):
    labels = {"app": name}
    pod_spec = pod(requests={"cpu": cpu}, terminationGracePeriodSeconds=grace)["spec"]
    template = {"metadata": {"labels": labels}, "spec": pod_spec}
    if kind not in ("Job", "CronJob"):
        return manifest(kind, name, {"selector": {"matchLabels": labels}, "template": template} | spec, "apps/v1")
    pod_spec["restartPolicy"] = "Never"
    if kind == "Job":
        return manifest(kind, name, {"template": template} | spec, "batch/v1")
    job = {"template": template, "parallelism": spec.pop("parallelism", 1)}
    return manifest(kind, name, {"schedule": "0 * * * *", "jobTemplate": {"spec": job}} | spec, "batch/v1")


def autoscaler(deployment, least, most):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return manifest("HorizontalPodAutoscaler", deployment, spec, "autoscaling/v1")


def within(namespace, obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


def new_release(obj):
    """A workload with another image."""
    return json.loads(json.dumps(obj).replace("app:1", "app:2"))
