"""One log in each cloud's envelopes and each way of saving it, and what reading such an input gives."""

import gzip
import io
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import yaml

from ledger.sources.chunks import ReadSummary
from ledger.sources.reading import InputOptions, read_input
from ledger.times import parse_timestamp

CANARY = "canary-never-stored"
START = datetime(2026, 1, 31, 3, tzinfo=UTC)
AZURE_ID = "/SUBSCRIPTIONS/0/RESOURCEGROUPS/SHOP/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/PROD"
GRPC_CODES = {400: 3, 422: 3, 404: 5, 403: 7, 409: 10}


def stamp(second):
    return (START + timedelta(seconds=second)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def moment(second):
    return parse_timestamp(stamp(second))


def pod(name, namespace="shop", second=0):
    metadata = {"name": name, "namespace": namespace, "uid": f"uid-{name}", "resourceVersion": "7"}
    container = {"name": "app", "env": [{"name": "KEY", "value": CANARY}], "resources": {"requests": {"cpu": "1"}}}
    return {
        "kind": "Pod",
        "apiVersion": "v1",
        "metadata": metadata | {"creationTimestamp": stamp(second)[:19] + "Z"},
        "spec": {"containers": [container]},
    }


def event(second, verb="create", resource="pods", namespace="shop", code=201, **changes):
    """An audit event with its members in the API server's order. A change to None drops the member."""
    name = f"p{second}"
    members = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "RequestResponse",
        "auditID": f"id-{second}",
        "stage": "ResponseComplete",
        "requestURI": f"/api/v1/namespaces/{namespace}/{resource}",
        "verb": verb,
        "user": {"username": "deployer"},
        "userAgent": "kubectl",
        "objectRef": {"resource": resource, "namespace": namespace, "name": name, "apiVersion": "v1"},
        "responseStatus": {"metadata": {}, "code": code},
        "responseObject": pod(name, namespace, second),
        "requestReceivedTimestamp": stamp(second),
        "stageTimestamp": stamp(second),
    }
    return {key: value for key, value in (members | changes).items() if value is not None}


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def lines(records):
    return "".join(compact(record) + "\n" for record in records)


def in_groups(records, size):
    return [records[start : start + size] for start in range(0, len(records), size)]


def cloudwatch(event, message=None):
    return {"timestamp": parse_timestamp(event["stageTimestamp"]) // 1000, "message": message or compact(event)}


def filtered(event, message=None, stream="kube-apiserver-audit-0a1b"):
    return {"logStreamName": stream, **cloudwatch(event, message), "ingestionTime": 0, "eventId": "1"}


def delivery(events, cluster="prod"):
    origin = {"owner": "1", "logGroup": f"/aws/eks/{cluster}/cluster", "logStream": "kube-apiserver-audit-0a1b"}
    return {"messageType": "DATA_MESSAGE", **origin, "logEvents": [cloudwatch(event) for event in events]}


def firehose(events):
    hello = {"id": "", "timestamp": 1, "message": "CWL CONTROL MESSAGE: Checking health of destination Firehose."}
    control = {"messageType": "CONTROL_MESSAGE", "logGroup": "", "logStream": "", "logEvents": [hello]}
    return gzip.compress("".join(map(compact, [control, *map(delivery, in_groups(events, 50))])).encode(), 1)


def log_entry(event, cluster="prod"):
    target, result = event["objectRef"], event["responseStatus"]
    group, tail = target.get("apiGroup", "core"), [target["resource"], target.get("name"), target.get("subresource")]
    scope = ["namespaces", target["namespace"]] if target.get("namespace") and tail[0] != "namespaces" else []
    by_node = event["user"]["username"].startswith("system:node:")
    payload = {
        "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
        "authenticationInfo": {"principalEmail": event["user"]["username"]},
        "methodName": ".".join(filter(None, ["io.k8s", group, "v1", tail[0], tail[2], event["verb"]])),
        "requestMetadata": {"callerSuppliedUserAgent": event["userAgent"]},
        "resourceName": "/".join(filter(None, [group, "v1", *scope, *tail])),
        "serviceName": "k8s.io",
        "status": {"code": GRPC_CODES[result["code"]], "message": result.get("message", "")}
        if result["code"] >= 300
        else {},
        **{part: event[f"{part}Object"] for part in ("request", "response") if f"{part}Object" in event},
    }
    return {
        "insertId": event["auditID"],
        "labels": {"command.gke.io/dryRun": "All"} if "dryRun=" in event["requestURI"] else {},
        "logName": "projects/shop/logs/cloudaudit.googleapis.com%2F" + ("data_access" if by_node else "activity"),
        "operation": {"first": True, "id": event["auditID"], "last": True, "producer": "k8s.io"},
        "protoPayload": payload,
        "resource": {"labels": {"cluster_name": cluster}, "type": "k8s_cluster"},
        "timestamp": event["stageTimestamp"],
    }


def diagnostic(event, log=None):
    return {
        "category": "kube-audit",
        "operationName": "Microsoft.ContainerService/managedClusters/diagnosticLogs/Read",
        "properties": {"log": log or compact(event) + "\n", "stream": "stdout"},
        "resourceId": AZURE_ID,
        "time": event["stageTimestamp"][:-1] + "0Z",
    }


def diagnostics_row(event):
    row = {"Category": "kube-audit", "ResourceId": AZURE_ID, "TimeGenerated": event["stageTimestamp"]}
    return row | {"log_s": compact(event)}


def audit_row(event, cell=lambda value: value):
    dynamic = ("User", "ObjectRef", "ResponseStatus", "RequestObject", "ResponseObject", "Annotations")
    return {
        "AuditId": event["auditID"],
        "Stage": event["stage"],
        "RequestUri": event["requestURI"],
        "Verb": event["verb"],
        "UserAgent": event["userAgent"],
        "RequestReceivedTime": event["requestReceivedTimestamp"],
        "StageReceivedTime": event["stageTimestamp"],
        "_ResourceId": AZURE_ID.lower(),
        **{column: cell(event.get(column[0].lower() + column[1:])) for column in dynamic},
    }


def as_cli_prints(value):
    return "None" if value is None else compact(value)


def as_yaml(*documents):
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper, explicit_start=len(documents) > 1)


def event_list(events):
    return {"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "metadata": {}, "items": events}


WRAPPINGS = {
    "native": lambda event: event,
    "eks": filtered,
    "gke": log_entry,
    "aks": diagnostic,
    "aks-object": lambda event: diagnostic(event, event),
    "aks-diagnostics-table": diagnostics_row,
    "aks-audit-table": audit_row,
    "aks-audit-table-cli": lambda event: audit_row(event, as_cli_prints),
}
LAYOUTS = {
    "lines": lines,
    "no-last-newline": lambda records: lines(records).rstrip(),
    "pretty": lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
    "run-together": lambda records: "".join(map(compact, records)),
    "array": json.dumps,
    "pretty-array": lambda records: json.dumps(records, indent=2, sort_keys=True),
    "arrays": lambda records: lines(in_groups(records, 7)),
    "windows": lambda records: "\ufeff" + lines(records).replace("\n", "\r\n\r\n"),
    "utf-16": lambda records: json.dumps(records, indent=1).replace("\n", "\r\n").encode("utf-16"),
    "gzip-members": lambda records: b"".join(
        gzip.compress(lines(group).encode("utf-8-sig"), 1) for group in in_groups(records, 9)
    ),
}
EXPORTS = {
    "event-list": lambda events: json.dumps(event_list(events), indent=2, sort_keys=True),
    "event-lists": lambda events: lines(map(event_list, in_groups(events, 400))),
    "eks-filter": lambda events: json.dumps({"events": [*map(filtered, events)], "searchedLogStreams": []}, indent=4),
    "eks-messages": lambda events: json.dumps([*map(compact, events)], indent=4),
    "eks-no-times": lambda events: json.dumps({"events": [{"message": compact(event)} for event in events]}),
    "eks-firehose": firehose,
    "eks-firehose-compressed": lambda events: gzip.compress(firehose(events), 1),
    "eks-export-task": lambda events: "".join(f"{e['stageTimestamp'][:23]}Z {compact(e)}\n" for e in events),
    "aks-event-hub": lambda events: lines({"records": [*map(diagnostic, group)]} for group in in_groups(events, 40)),
}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


@dataclass
class Reading:
    chunks: list
    report: ReadSummary

    @property
    def observations(self):
        return [observation for chunk in self.chunks for observation in chunk.observations]

    @property
    def names(self):
        return [observation.name for observation in self.observations if observation.name]

    @property
    def damage(self):
        return [damage for chunk in self.chunks for damage in chunk.damage]

    @property
    def span(self):
        return self.chunks[-1].spans[0]


class _Trickle(io.BytesIO):
    block = 1 << 30

    def read(self, size=-1):
        return super().read(min(size, self.block))


def read(content, block=1 << 30, **request):
    """`block` is the most bytes that one read of the input returns."""
    stream = _Trickle(as_bytes(content))
    stream.block = block
    *chunks, report = read_input(stream, InputOptions("in", **request))
    return Reading(chunks, report)
