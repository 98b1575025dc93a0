"""What one quota over 500 namespaces adds to an import and to a question."""

import json
import statistics
from pathlib import Path
from typing import Any

from scripts.benchmarks.shapes import Events, history, write_events
from scripts.benchmarks.timing import JQ, LEDGER, ask, median, report, run, seconds
from tests.shared.tenant import CONTROLLER, OPENSHIFT, status_of
from tests.support.objects import cluster_quota

_NAMESPACES, _HARD = 500, {"pods": "1M", "requests.cpu": "1G"}
_TARGET = {"resource": "clusterresourcequotas", "apiGroup": "quota.openshift.io", "name": "all"}


def with_quota(events: Events, every: int | None) -> Events:
    """Its status is written after `every` so many pods, if ever."""
    quota, shares, pods = cluster_quota(_HARD, {}, name="all"), {}, 0

    def write(like: dict[str, Any], verb: str, subresource: str = "", **parts: Any) -> dict[str, Any]:
        metadata = {"name": "all", "uid": "all", "resourceVersion": like["auditID"]}
        return like | {
            "auditID": f"{like['auditID']}-all",
            "verb": verb,
            "user": {"username": CONTROLLER},
            "responseStatus": {"code": 200},
            "objectRef": _TARGET | {"subresource": subresource},
            "requestObject": {},
            "responseObject": quota | {"metadata": metadata} | parts,
        }

    for number, event in enumerate(events):
        yield from [event, write(event, "create")] if number == 0 else [event]
        if event["objectRef"]["resource"] == "pods":
            held, pods = int(event["objectRef"]["name"].removeprefix("pod-")), pods + 1
            shares[event["objectRef"]["namespace"]] = {"pods": str(held), "requests.cpu": f"{held * (held + 1) // 2}m"}
            if every and pods % every == 0:
                millis = sum(int(share["requests.cpu"][:-1]) for share in shares.values())
                status = status_of(OPENSHIFT, _HARD, shares, {"pods": str(pods), "requests.cpu": f"{millis}m"})
                yield write(event, "update", "status", status=status)


def _from_the_start(pods: int) -> Events:
    """With kube-system's creation, so that every namespace is known."""
    first = next(events := history(_NAMESPACES, pods))
    yield json.loads(json.dumps(first | {"auditID": "0"}).replace("ns-0", "kube-system"))
    yield first
    yield from events


def _imported(log: Path) -> float:
    log.with_suffix(".db").unlink(missing_ok=True)
    return seconds(log.with_suffix(".db"), "import", log)


def _check(db: Path, pods: int) -> None:
    total = ask(db, "sql", "SELECT used, complete FROM shared_usage WHERE namespace IS NULL AND resource = 'pods'")
    if total != [{"used": _NAMESPACES * pods, "complete": 1}] or ask(db, "findings"):
        raise SystemExit(f"wrong answers in {db.name}")


def measure(scratch: Path) -> None:
    plain = write_events(scratch / "plain.log", _from_the_start(100))
    logs = {
        "with no status": write_events(scratch / "silent.log", with_quota(_from_the_start(100), None)),
        "with a status every 2 s": write_events(scratch / "reported.log", with_quota(_from_the_start(100), 100)),
    }
    rounds = [[_imported(log) for log in (plain, *logs.values())] for _ in range(5)]
    without, *times = map(statistics.median, zip(*rounds, strict=True))
    for (name, log), taken in zip(logs.items(), times, strict=True):
        _check(log.with_suffix(".db"), 100)
        grown = f"the log is {log.stat().st_size / plain.stat().st_size:.2f} times as large"
        report(f"`import`, {name}", f"{taken / without:.2f} times", f"{taken:.1f} s; without {without:.1f} s; {grown}")

    busy = write_events(scratch / "busy.log", with_quota(_from_the_start(10), 1))
    taken, jq, db = _imported(busy), run(*JQ, busy).seconds, busy.with_suffix(".db")
    _check(db, 10)
    stored = f"{db.stat().st_size / (10 * _NAMESPACES) / 1e3:.0f} kB stored for each"
    report("`import`, with a status for every pod", f"{jq / taken:.2f} times as fast as jq", f"{taken:.1f} s; {stored}")

    for command in ("usage", "explain"):
        both = (one.with_suffix(".db") for one in (plain, logs["with a status every 2 s"]))
        alone, member = (median(lambda: run(*LEDGER, command, "-n", "ns-7", "--db", db).seconds, 5) for db in both)  # noqa: B023
        report(
            f"`{command} -n NS` of a member", f"{member / alone:.1f} times", f"{member:.2f} s; without {alone:.2f} s"
        )
