"""How long posts and admission reviews wait while long work runs on a large ledger."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL

from ledger.times import SECOND, format_time, now, parse_time
from scripts.benchmarks.amplify import amplified
from scripts.benchmarks.timing import ask, report, seconds
from tests.faults.bench import litter_in
from tests.server.servers import Server, created, review
from tests.support.cli import start_ledger
from tests.support.objects import pod, within
from tests.support.postgres import fresh_database, shared_server
from tests.support.recordings import events_of

_PAUSE_SECONDS = 0.25


def measure(scratch: Path, copies: int) -> None:
    log, late = scratch / "beside.log", scratch / "beside-late.log"
    with log.open("wb") as file:
        events = sum(bool(file.write(line)) for line in amplified(copies))
    start = parse_time(events_of("churn")[0]["stageTimestamp"])
    # One in each namespace, so that all of them have to be counted again.
    pods = (within(f"team-{team}{k}", pod("late")) for team in "abc" for k in range(copies))
    late.write_text(
        "".join(json.dumps(created("pods", one, start + 10 * SECOND + n)) + "\n" for n, one in enumerate(pods))
    )
    with shared_server() as server, fresh_database(server) as url:
        for kind, db in (("SQLite", str(scratch / "beside.db")), ("PostgreSQL", url)):
            seconds(db, "import", log)
            _measure(scratch / kind, db, f"{kind}, {events:,} events", late, format_time(start + 100 * SECOND))
    log.unlink()


def _measure(folder: Path, db: str, size: str, late: Path, cut: str) -> None:
    folder.mkdir()
    with Server(folder, db, "--webhook", "enforce") as server:
        traffic = _Traffic(server)

        def during(name: str, *command: object) -> None:
            started = time.perf_counter()
            with start_ledger(*command, "--db", db, stdout=DEVNULL) as process, ThreadPoolExecutor(2) as threads:
                ending = threads.submit(process.communicate)
                restart = threads.submit(_start_and_stop, folder, db) if name == "`replay`" else None
                post, answer = traffic.longest_until(ending.done)
            if process.returncode:
                raise SystemExit(f"{command} failed: {ending.result()[1]}")
            detail = f"post {post:.1f} s, review {answer:.1f} s; the work took {time.perf_counter() - started:.0f} s"
            report(f"Longest wait during {name}, {size}", f"{max(post, answer):.1f} s", detail)
            if restart:
                report(
                    f"A second `serve` during it, {size}",
                    "up in {:.1f} s, down in {:.1f} s".format(*restart.result()),
                    "",
                )

        calm = time.perf_counter() + 60
        post, answer = traffic.longest_until(lambda: time.perf_counter() > calm)
        report(
            f"Longest wait in its first minute, {size}",
            f"{max(post, answer):.1f} s",
            f"post {post:.1f} s, review {answer:.1f} s",
        )
        during("`replay`", "replay")
        during("a late `import`", "import", late)
        (batch,) = ask(db, "sql", "SELECT max(batch) AS number FROM batches WHERE source = 'log'")
        during("`retract`", "retract", batch["number"], "--reason", "benchmark")
        during("`archive`", "archive", folder / "books", "--before", cut)
        during("`prune`", "prune", "--archive", folder / "books", "--before", cut)
    kept = ask(
        db, "sql", "SELECT count(*) AS pods FROM charges WHERE resource = 'pods' AND object_name LIKE 'posted-%'"
    )
    if kept != [{"pods": traffic.posted}] or litter_in(db):
        raise SystemExit(f"{kept} of {traffic.posted} posted pods count, and {litter_in(db)} hold litter")


def _start_and_stop(folder: Path, db: str) -> tuple[float, float]:
    time.sleep(10)
    started = time.perf_counter()
    with Server(folder, db, "--webhook", "enforce") as server:
        listening = time.perf_counter()
        server.stop()
    return listening - started, time.perf_counter() - listening


class _Traffic:
    """A post and a review, each about four times a second."""

    def __init__(self, server: Server) -> None:
        self._server, self.posted = server, 0

    def longest_until(self, is_done: Callable[[], bool]) -> tuple[float, float]:
        def longest(request: Callable[[], int]) -> float:
            waits = [0.0]
            while not is_done():
                started = time.perf_counter()
                if (status := request()) != 200:
                    raise SystemExit(f"the server answered {status}: {self._server.logs()[-3:]}")
                waits.append(time.perf_counter() - started)
                time.sleep(_PAUSE_SECONDS)
            return max(waits)

        with ThreadPoolExecutor(2) as threads:
            post, answer = threads.map(longest, (self._post, self._review))
        return post, answer

    def _post(self) -> int:
        self.posted += 1
        return int(self._server.post([created("pods", within("team-a0", pod(f"posted-{self.posted}")), now())]))

    def _review(self) -> int:
        return int(
            self._server.call("POST", "/admit/default", review(within("team-b0", pod("asked", {"cpu": "1m"}))))[0]
        )
