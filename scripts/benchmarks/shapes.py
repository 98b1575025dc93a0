"""Other shapes of history, each at two sizes, to show that nothing grows quadratically.

Every pod has its own size and labels, so these logs repeat far less than the multiplied recording does.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from scripts.benchmarks.timing import JQ, LEDGER, ask, report, run
from tests.support.recordings import lines_of
from tests.support.simulation import SECOND, START, stamp

Events = Iterator[dict[str, Any]]


def recorded(verb: str, resource: str, subresource: str | None = None) -> dict[str, Any]:
    """A real event to vary, so that each line is as heavy as a real one."""
    for event in map(json.loads, lines_of("churn")):
        target = event.get("objectRef", {})
        wanted = (event["verb"], target.get("resource"), target.get("subresource")) == (verb, resource, subresource)
        if wanted and event["responseStatus"]["code"] < 300 and "dryRun" not in event["requestURI"]:
            return event
    raise LookupError(resource)


def history(namespaces: int, pods: int) -> Events:
    """Each namespace gets a quota and its pods, with admission's status write before each."""
    kinds = {name: recorded("create", name) for name in ("namespaces", "resourcequotas", "pods")}
    status, number = recorded("update", "resourcequotas", "status") | {"user": {"username": "system:apiserver"}}, 0

    def event(like: dict[str, Any], namespace: str, name: str, labels: dict[str, str], **parts: Any) -> dict[str, Any]:
        nonlocal number
        number += 1
        at = START + number * SECOND // 100
        identity = {"name": name, "namespace": namespace, "uid": f"{namespace}-{name}", "resourceVersion": str(number)}
        metadata = like["responseObject"]["metadata"] | identity | {"labels": labels, "creationTimestamp": stamp(START)}
        return like | {
            "auditID": str(number),
            "stageTimestamp": stamp(at),
            "requestReceivedTimestamp": stamp(at - SECOND // 50),
            "objectRef": like["objectRef"] | {"namespace": namespace, "name": name},
            "responseObject": like["responseObject"] | {"metadata": metadata} | parts,
        }

    spec, names = {"hard": {"pods": "1M", "requests.cpu": "1G"}}, [f"ns-{n}" for n in range(namespaces)]
    for name in names:
        yield event(kinds["namespaces"], name, name, {})
        yield event(kinds["resourcequotas"], name, "q", {}, spec=spec, status={})
    for pod in range(1, pods + 1):
        for name in names:
            used = {"pods": str(pod), "requests.cpu": f"{pod * (pod + 1) // 2}m"}
            yield event(status, name, "q", {}, spec=spec, status=spec | {"used": used})
            containers = [{"name": "c", "resources": {"requests": {"cpu": f"{pod}m"}}}]
            yield event(kinds["pods"], name, f"pod-{pod}", {"id": f"{name}-{pod}"}, spec={"containers": containers})


def write_events(path: Path, events: Any) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(event) + "\n" for event in events)
    return path


def _check(db: Path, namespaces: int, pods: int) -> None:
    counts = [(row["used"], row["complete"]) for row in ask(db, "sql", "SELECT * FROM usage WHERE resource = 'pods'")]
    if counts != [(pods, 1)] * namespaces or ask(db, "findings"):
        raise SystemExit(f"wrong answers for {namespaces} namespaces of {pods} pods")


def _whole(scratch: Path, namespaces: int, pods: int, order: Callable[[Events], Any] = iter) -> tuple[float, float]:
    log, db = write_events(scratch / "shape.log", order(history(namespaces, pods))), scratch / "shape.db"
    db.unlink(missing_ok=True)
    seconds = run(*LEDGER, "import", log, "--db", db).seconds
    _check(db, namespaces, pods)
    return seconds, run(*JQ, log).seconds


def _late(scratch: Path, namespaces: int, pods: int) -> tuple[float, float]:
    """The first pod's create arrives after all the rest."""
    events, db = list(history(namespaces, pods)), scratch / "shape.db"
    late = events.pop(2 * namespaces + 1)
    db.unlink(missing_ok=True)
    whole = run(*LEDGER, "import", write_events(scratch / "shape.log", events), "--db", db).seconds
    seconds = run(*LEDGER, "import", write_events(scratch / "late.log", [late]), "--db", db).seconds
    _check(db, namespaces, pods)
    return seconds, whole


def measure(scratch: Path) -> None:
    shapes: list[tuple[str, str, Callable[[int], tuple[float, float]]]] = [
        ("One namespace with 20,000 pods", "jq", lambda part: _whole(scratch, 1, 20_000 // part)),
        ("5,000 namespaces of 10 pods", "jq", lambda part: _whole(scratch, 5000 // part, 10)),
        ("50,000 pods, newest first", "jq", lambda part: _whole(scratch, 50, 1000 // part, lambda e: list(e)[::-1])),
        (
            "A late event before 20,000 pods of its namespace",
            "their import",
            lambda part: _late(scratch, 1, 20_000 // part),
        ),
        ("A late event in one of 500 namespaces", "their import", lambda part: _late(scratch, 500 // part, 100)),
    ]
    for name, baseline, shape in shapes:
        (quarter, _), (seconds, beside) = shape(4), shape(1)
        report(name, f"{seconds / quarter:.1f} times a quarter of it", f"{seconds:.1f} s; {baseline} {beside:.1f} s")
