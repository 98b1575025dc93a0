"""Import, replay and queries on `churn`, multiplied."""

import json
import statistics
import sys
from pathlib import Path

from scripts.benchmarks import posts
from scripts.benchmarks.amplify import amplified
from scripts.benchmarks.timing import JQ, LEDGER, Cost, ask, median, report, run
from tests.support.postgres import fresh_database, shared_server
from tests.support.recordings import amounts, expected

_CHANGES = ("usage_changes", "findings_added", "findings_removed")
_ROUNDS = 5


def measure(scratch: Path, sizes: list[int]) -> None:
    per_event = []
    for copies in sizes:
        log, db = scratch / f"{copies}.log", scratch / f"{copies}.db"
        with log.open("wb") as file:
            events = sum(bool(file.write(line)) for line in amplified(copies))
        size = f"{events:,} events"
        # A shared machine's pace drifts, so the rounds take turns, and the medians are compared.
        rounds = [_one_round(log, db) for _ in range(_ROUNDS)]
        jqs, imports, replays = zip(*rounds, strict=True)
        jq, imported, replayed = map(statistics.median_low, (jqs, imports, replays))
        for name, cost, costs in (("`import` into SQLite", imported, imports), ("`replay`", replayed, replays)):
            ratios = [baseline.seconds / one.seconds for baseline, one in zip(jqs, costs, strict=True)]
            report(
                f"{name}, {size}",
                f"{jq.seconds / cost.seconds:.2f} times as fast as jq",
                f"{cost.seconds:.1f} s; jq {jq.seconds:.1f} s; single rounds {min(ratios):.2f} to {max(ratios):.2f}",
            )
        report(
            f"Peak memory, {size}",
            f"{imported.megabytes:.0f} MB",
            f"both processes; `replay` {replayed.megabytes:.0f} MB",
        )
        stored = db.stat().st_size
        report(f"SQLite file, {size}", f"{stored / log.stat().st_size:.1%} of the log", f"{stored / 1e6:.0f} MB")
        check(db, copies)
        with shared_server() as server, fresh_database(server) as url:
            seconds = run(*LEDGER, "import", log, "--db", url).seconds
            report(
                f"`import` into PostgreSQL, {size}",
                f"{jq.seconds / seconds:.2f} times as fast as jq",
                f"{seconds:.1f} s",
            )
            check(url, copies)
        per_event.append(imported.seconds / events)
        log.unlink()
    if len(sizes) > 1:
        times = f"{per_event[-1] * 1e6:.0f} and {per_event[0] * 1e6:.0f} µs"
        report("Time per event, largest log to smallest", f"{per_event[-1] / per_event[0]:.2f} times", times)
    measure_queries(db, size)
    posts.measure(scratch, db, sizes[-1], size)


def _one_round(log: Path, db: Path) -> tuple[Cost, Cost, Cost]:
    db.unlink(missing_ok=True)
    jq, imported = run(*JQ, log), run(*LEDGER, "import", log, "--db", db, memory=True)
    replayed = run(*LEDGER, "replay", "--db", db, "-o", "json", memory=True)
    # The answers are checked afterwards, so they are the import's too only if the replay changed none.
    if any(result[key] for result in json.loads(replayed.output) for key in _CHANGES):
        raise SystemExit("the replay changed the import's answers")
    return jq, imported, replayed


def measure_queries(db: Path, size: str) -> None:
    at = expected("churn")["checkpoints"][2]["at"]
    baseline = median(lambda: run(sys.executable, "-c", "import sqlalchemy, click").seconds, 9)
    for name, command in (("usage -n NS --at T", ["usage", "--at", at]), ("explain -n NS", ["explain"])):
        seconds = median(lambda: run(*LEDGER, *command, "-n", "team-b0", "--db", db).seconds, 9)  # noqa: B023
        report(
            f"`{name}`, {size}",
            f"{seconds / baseline:.2f} times the imports",
            f"{seconds:.2f} s; imports {baseline:.2f} s",
        )


def check(db: object, copies: int) -> None:
    checkpoints = expected("churn")["checkpoints"]
    for checkpoint in (checkpoints[2], checkpoints[-1]):
        right = [row | {"namespace": f"{row['namespace']}{k}"} for row in checkpoint["usage"] for k in range(copies)]
        if amounts(ask(db, "usage", "--at", checkpoint["at"])) != amounts(right):
            raise SystemExit(f"wrong figures at {checkpoint['at']}")
    if findings := ask(db, "findings"):
        raise SystemExit(f"{len(findings)} findings, where there are none")


def measure_arrays(scratch: Path) -> None:
    peaks = []
    for copies in (6, 54):
        array, db = scratch / "array.json", scratch / f"array-{copies}.db"
        with array.open("wb") as file:
            file.writelines((b"," if n else b"[") + line.rstrip() for n, line in enumerate(amplified(copies)))
            file.write(b"]")
        peaks.append(run(*LEDGER, "import", array, "--db", db, memory=True).megabytes)
        check(db, copies)
        array.unlink()
    report(
        "Peak memory, a 1 GB array to a 100 MB one",
        f"{peaks[1] / peaks[0]:.2f} times",
        f"{peaks[1]:.0f} and {peaks[0]:.0f} MB",
    )
