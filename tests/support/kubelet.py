"""What a node writes to the API server, for a control plane that has none. It runs nothing."""

from functools import partial
from threading import Event, Thread

from ledger.times import format_time, now
from tests.support.control_plane import NODE

NAME = NODE.rpartition(":")[2]
_CAPACITY = {"cpu": "64", "memory": "256Gi", "pods": "500", "example.com/gpu": "64"}


def placed(obj, **more):
    """With no scheduler, a pod gets its node from its template."""
    spec = obj["spec"].get("jobTemplate", obj)["spec"]
    spec["template"]["spec"] |= {"nodeName": NAME} | more
    return obj


class StandInKubelet(Thread):
    """A context manager. A pod that may not restart succeeds as soon as it has run."""

    def __init__(self, plane):
        super().__init__(daemon=True)
        self._connection, self._stopping = plane.connect(), Event()
        self._call = partial(plane.call, user=NODE, conn=self._connection)

    def __enter__(self):
        self._call("POST", "/api/v1/nodes", {"metadata": {"name": NAME}})
        self.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self.join()
        self._connection.close()

    def run(self):
        rounds = 0
        while not self._stopping.wait(0.7):
            if rounds % 12 == 0:
                ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": format_time(now())}
                status = {"capacity": _CAPACITY, "allocatable": _CAPACITY, "conditions": [ready]}
                self._call("PATCH", f"/api/v1/nodes/{NAME}/status", {"status": status})
            for pod in self._call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={NAME}")[1]["items"]:
                self._sync(pod)
            rounds += 1

    def _sync(self, pod):
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        sizes = [container["resources"] for container in pod["spec"]["containers"]]
        status = None
        if phase in ("Succeeded", "Failed"):
            if metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._call("DELETE", path, options)
        elif "deletionTimestamp" in metadata or (phase == "Running" and pod["spec"]["restartPolicy"] == "Never"):
            status = {"phase": "Succeeded"}
        elif sizes != [one.get("resources") for one in pod["status"].get("containerStatuses", ())]:
            running = [_running(container) for container in pod["spec"]["containers"]]
            status = {
                "phase": "Running",
                "conditions": [{"type": "Ready", "status": "True"}],
                "containerStatuses": running,
            }
        if status:
            self._call("PATCH", f"{path}/status", {"metadata": {"uid": metadata["uid"]}, "status": status})


def _running(container):
    size = {"resources": container["resources"], "allocatedResources": container["resources"].get("requests", {})}
    return {"name": container["name"], "image": container["image"], "ready": True, "state": {"running": {}}, **size}
