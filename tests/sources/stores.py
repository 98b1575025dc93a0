"""One log as each log store and shipper hands it on."""

import csv
import io
import json

from tests.sources import forms
from tests.sources.forms import compact, lines

KLOG = 'I0131 03:00:00.000000       1 controller.go:615] added evaluator for: {apps} {"a":1}'


def each_line(line):
    return lambda events: "".join(line(compact(event), event["stageTimestamp"]) + "\n" for event in events)


def each_record(record):
    return lambda events: lines(record(event, compact(event)) for event in events)


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def elasticsearch(events, total=None, **more):
    hits = [{"_index": "audit", "_score": 1.0, "_source": {"kubernetes": {"audit": event}}} for event in events]
    shards = {"total": 900, "successful": 900, "skipped": 0, "failed": 0}
    total = total or {"value": len(events), "relation": "eq"}
    return {"took": 3, "timed_out": False, "_shards": shards, "hits": {"total": total, "hits": hits}} | more


def loki(events, **summary):
    streams = [
        {"stream": {"host": f"cp{n}"}, "values": [["1769828400000000000", compact(e)] for e in events[n::2]]}
        for n in range(2)
    ]
    counts = {"totalEntriesReturned": len(events), "totalPostFilterLines": len(events)} | summary
    return {"status": "success", "data": {"resultType": "streams", "result": streams, "stats": {"summary": counts}}}


def datadog(events, **meta):
    data = [{"id": "AQ", "type": "log", "attributes": {"status": "error", "attributes": event}} for event in events]
    return {"data": data, "meta": {"status": "done", "elapsed": 9} | meta}


def insights(events, matched=None, status="Complete"):
    rows = [[{"field": "@message", "value": compact(event)}, {"field": "@ptr", "value": "Cm"}] for event in events]
    return {"results": rows, "statistics": {"recordsMatched": float(matched or len(events))}, "status": status}


def azure_rows(events):
    rows = [forms.audit_row(event, forms.as_cli_prints) for event in events]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def log_analytics(events, **more):
    names, *rows = azure_rows(events)
    return {"tables": [{"name": "PrimaryResult", "columns": [{"name": name} for name in names], "rows": rows}]} | more


def splunk(event, text, preview=False):
    fields = {"auditID": event["auditID"], "stage": event["stage"], "objectRef.resource": "pods"}
    return {"preview": preview, "offset": 0, "result": {**fields, "_raw": text}}


def bigquery(event):
    row = forms.log_entry(event)
    payload = row.pop("protoPayload") | {"metadataJson": None}
    bodies = {f"{body}Json": compact(payload.pop(body)) for body in ("request", "response") if body in payload}
    labels = {"command_gke_io_dryrun": row["labels"].get("command.gke.io/dryRun")}
    time = event["stageTimestamp"].replace("T", " ").replace("Z", " UTC")
    return row | {"protopayload_auditlog": payload | bodies, "labels": labels, "timestamp": time}


def cri(text, time, size=700):
    *first, last = forms.in_groups(text, size)
    pieces = "".join(f"{time} stdout P {piece}\n{time} stderr F {KLOG}\n" for piece in first)
    return f"{pieces}{time} stdout F {last}"


def docker(text, time):
    padded = text.replace("{", "{" + " " * 16300, 1) + "\n"
    pieces = forms.in_groups(padded, 16384)
    return "\n".join(compact({"log": piece, "stream": "stdout", "time": time}) for piece in pieces)


STORES = {
    "syslog": each_line(lambda text, time: f'<134>1 {time} cp kube-audit 7 - [meta a="{{"] {text}'),
    "aws-logs-tail": each_line(lambda text, time: f"{time[:-1]}+00:00 kube-apiserver-audit-0a {text}"),
    "kubectl-logs": each_line(lambda text, _: f"Flag --x is deprecated\n{KLOG}\n\tgoroutine 7\n{text}"),
    "kubectl-logs-prefix": each_line(lambda text, _: f"[pod/kube-apiserver-cp/kube-apiserver] {text}"),
    "logcli": each_line(lambda text, time: f'{time} {{host="cp"}} {text}'),
    "labels-first": each_line(lambda text, _: f'{{host="cp"}} {text} (1 more)'),
    "logfmt": each_line(lambda text, time: f"time={time} msg={json.dumps(text)} host=cp"),
    "fluent-bit-file": each_line(lambda text, _: f"kube.audit: [1769828400.0, {compact({'log': text})}]"),
    "cri": each_line(cri),
    "docker": each_line(docker),
    "fluent-bit": lambda events: lines({"date": 1.5, "log": text} for e in events for text in (KLOG, compact(e))),
    "vector": each_record(lambda e, text: {"message": text, "metadata": {}, "timestamp": e["stageTimestamp"]}),
    "journald": each_record(lambda _, text: {"__CURSOR": "s=1", "MESSAGE": f"audit: {text}"}),
    "shipped-to-cloudwatch": each_record(lambda e, text: forms.filtered(e, compact({"log": text}), "cp")),
    "prefixed-in-cloudwatch": each_record(lambda e, text: forms.filtered(e, f"cp: {text}", "cp")),
    "shipped-to-google": each_record(lambda e, _: {"insertId": "1", "timestamp": "", "jsonPayload": e}),
    "both-copies": each_record(lambda e, text: {"a": e | {"responseObject": None}, "event.original": text}),
    "splunk": each_record(splunk),
    "splunk-csv": lambda events: table([("auditID", "_raw"), *((e["auditID"], compact(e)) for e in events)]),
    "elasticsearch": lambda events: json.dumps(elasticsearch(events), indent=2),
    "loki": lambda events: compact(loki(events)),
    "datadog": lambda events: compact(datadog(events)),
    "insights": lambda events: json.dumps(insights(events), indent=4),
    "insights-rows": lambda events: json.dumps(insights(events)["results"], indent=4),
    "insights-csv": lambda events: table([("@timestamp", "@message"), *(("then", compact(e)) for e in events)]),
    "one-column-csv": lambda events: table([["message"], *([compact(event)] for event in events)]),
    "log-analytics": lambda events: compact(log_analytics(events)),
    "log-analytics-csv": lambda events: table([["Results"], [], *azure_rows(events)], ";").encode("utf-16"),
    "otlp": lambda events: compact(
        {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": compact(e)}} for e in events]}]}]}
    ),
}
