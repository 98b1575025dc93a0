"""What real clusters do to a log. Each function takes audit events as dictionaries, and leaves them unchanged."""

import json
from datetime import datetime, timedelta
from zlib import crc32

_TIMES = ("requestReceivedTimestamp", "stageTimestamp")


def as_lines(events):
    return [json.dumps(event).encode() + b"\n" for event in events]


def write_logs(folder, logs):
    paths = [folder / f"server-{number}.log" for number in range(len(logs))]
    for path, events in zip(paths, logs, strict=True):
        path.write_bytes(b"".join(as_lines(events)))
    return paths


def shifted(event, seconds):
    moved = (datetime.fromisoformat(event[key]) + timedelta(seconds=seconds) for key in _TIMES)
    return event | {key: at.strftime("%Y-%m-%dT%H:%M:%S.%fZ") for key, at in zip(_TIMES, moved, strict=True)}


def on_servers(events, offsets):
    """One log for each API server, whose clock is off by its offset. A client keeps to one server.

    Admission writes a quota's status on the server of the request that it admits, which ends after it.
    """
    logs, next_request = [[] for _ in offsets], {}
    for event in reversed(events):
        user, namespace = event["user"]["username"], event.get("objectRef", {}).get("namespace")
        if user != "system:apiserver":
            next_request[namespace] = crc32(user.encode()) % len(offsets)
        server = next_request.get(namespace, 0)
        logs[server].append(shifted(event, offsets[server]))
    return [log[::-1] for log in logs if log]


def at_managed_levels(events):
    """EKS and GKE log no answer to a node's status writes, or to a namespace's teardown."""

    def is_cut(event):
        user = event["user"]["username"]
        by_node = user.startswith("system:node:") and event.get("objectRef", {}).get("subresource") == "status"
        return by_node or (user.endswith(":namespace-controller") and event["verb"] == "deletecollection")

    return [without_answer(event) if is_cut(event) else event for event in events]


def without_answer(event):
    return {key: value for key, value in event.items() if key != "responseObject"}


def metadata_of(obj):
    return {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": obj["metadata"]}


def as_table(*objects):
    rows = [{"cells": [], "object": metadata_of(obj)} for obj in objects]
    return {"kind": "Table", "apiVersion": "meta.k8s.io/v1", "metadata": {}, "rows": rows}


def answered_in_part(event, draw):
    """As for a client that asked for the metadata alone, or for a Table."""
    answer = event.get("responseObject")
    if answer is None or answer.get("kind") == "Status":
        return event
    if "items" in answer:
        listed = {"kind": "PartialObjectMetadataList", "items": list(map(metadata_of, answer["items"] or ()))}
        return event | {"responseObject": draw.choice([listed, as_table(*answer["items"] or ())])}
    return event | {"responseObject": draw.choice([metadata_of, as_table])(answer)}
