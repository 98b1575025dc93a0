"""What a node writes to the API server, for a control plane that has none. It runs nothing."""

from threading import Event, Thread

from ledger.times import format_time, now
from tests.support.control_plane import NODE

NAME = NODE.rpartition(":")[2]
_CAPACITY = {"cpu": "64", "memory": "256Gi", "pods": "500", "example.com/gpu": "64"}


class StandInKubelet(Thread):
    """A context manager. A pod that may not restart succeeds as soon as it has run."""

    def __init__(self, plane):
        super().__init__(daemon=True)
        self.plane, self._stopping = plane, Event()

    def __enter__(self):
        self.plane.must("POST", "/api/v1/nodes", {"metadata": {"name": NAME}}, user=NODE)
        self.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self.join()

    def run(self):
        rounds = 0
        while not self._stopping.wait(0.4):
            if rounds % 20 == 0:
                ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": format_time(now())}
                status = {"capacity": _CAPACITY, "allocatable": _CAPACITY, "conditions": [ready]}
                self.plane.call("PATCH", f"/api/v1/nodes/{NAME}/status", {"status": status}, user=NODE)
            for pod in self.plane.must("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={NAME}", user=NODE)["items"]:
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
                self.plane.call("DELETE", path, options, user=NODE)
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
            self.plane.call(
                "PATCH", f"{path}/status", {"metadata": {"uid": metadata["uid"]}, "status": status}, user=NODE
            )


def _running(container):
    size = {"resources": container["resources"], "allocatedResources": container["resources"].get("requests", {})}
    return {"name": container["name"], "image": container["image"], "ready": True, "state": {"running": {}}, **size}
