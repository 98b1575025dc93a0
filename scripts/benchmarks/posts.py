"""One more post of 400 events to `serve`, on a full ledger and on an empty one."""

import json
import re
import statistics
import time
from collections import deque
from datetime import datetime, timedelta
from pathlib import Path

from scripts.benchmarks.amplify import amplified
from scripts.benchmarks.timing import ask, report
from tests.server.servers import Server, event_list, in_posts

_POST, _POSTS = 400, 15


def _bodies(copies: int) -> list[bytes]:
    """The log's last writes over again, a minute later, so that they reach the namespaces that it has filled."""
    writes = deque((line for line in amplified(copies) if b"dryRun" not in line), maxlen=_POST * _POSTS)
    events = [json.loads(re.sub(rb'("resourceVersion":"\d+)', rb"\g<1>0", line)) for line in writes]
    for event in events:
        for field in ("stageTimestamp", "requestReceivedTimestamp"):
            event[field] = (datetime.fromisoformat(event[field]) + timedelta(minutes=1)).isoformat()
    return [json.dumps(event_list(post)).encode() for post in in_posts(events, _POST)]


def _seconds(server: Server, body: bytes) -> float:
    started = time.perf_counter()
    status, answer = server.call("POST", "/audit/default", body)
    if status != 200:
        raise SystemExit(f"the sink answered {status}: {answer}")
    return time.perf_counter() - started


def _check_recorded(db: Path) -> None:
    if ask(db, "sql", "SELECT sum(entries) AS n FROM batches WHERE source = 'sink'") != [{"n": _POST * _POSTS}]:
        raise SystemExit("the sink did not record every event")


def measure(scratch: Path, full: Path, copies: int, size: str) -> None:
    bodies, new = _bodies(copies), scratch / "empty.db"
    # A shared machine's pace drifts, so the two ledgers take turns.
    with Server(scratch, new) as on_new, Server(scratch, full) as on_full:
        empty, filled = zip(*[(_seconds(on_new, body), _seconds(on_full, body)) for body in bodies], strict=True)
    for db in (new, full):
        _check_recorded(db)
    ours, baseline = statistics.median(filled), statistics.median(empty)
    report(
        f"One more post of {_POST} events, {size}",
        f"{ours / baseline:.2f} times an empty ledger's",
        f"median {ours * 1000:.0f} and {baseline * 1000:.0f} ms; "
        f"first {filled[0] * 1000:.0f} and {empty[0] * 1000:.0f} ms",
    )
