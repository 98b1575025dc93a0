"""A mutating webhook that adds a container to each pod, as a service mesh does."""

import base64
import json

from tests.support.objects import container
from tests.support.webhooks import answering

NAME = "inject.mesh.example"
# By namespace, the requests of the added container.
REQUESTS = {}


def _inject(request):
    added = container("proxy", REQUESTS.get(request["namespace"]))
    patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": added}]).encode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}


def injecting(plane, namespaces):
    chosen = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
    return answering(plane, "Mutating", NAME, {"matchExpressions": [chosen]}, _inject)
