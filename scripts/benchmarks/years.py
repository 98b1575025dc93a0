"""What each kind of work costs as a ledger ages."""

import heapq
import resource
import shutil
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from pathlib import Path

from ledger import Ledger
from ledger.archive.columns import SCHEMAS
from ledger.quota.quantity import parse_quantity
from ledger.times import DAY, HOUR, MINUTE, format_time
from scripts.benchmarks.aging import START, Cluster, Line, event, noise, read
from scripts.benchmarks.timing import JQ, LEDGER, ask, median, report, run, seconds
from tests.live.cluster import watching
from tests.support import eventually
from tests.support.control_plane import ControlPlane
from tests.support.postgres import fresh_database, shared_server
from tests.test_cookbook import RECIPES

_YOUNG, _OLD = 9, 90
_FEW_FILES, _MANY_FILES = 100, 25_920
_IDLE_SECONDS = 60


def measure(scratch: Path) -> None:
    _hourly_files(scratch)
    ledgers = [_Aged(scratch / f"{days}-days", days) for days in (_YOUNG, _OLD)]
    young, old = ledgers
    report("Daily files named newest first, 90 days", *_ratio(old.newest_first(), old.in_order, "the cost in order"))
    with ControlPlane() as plane:
        _compare("The first `watch` after a gap, in CPU time", ledgers, lambda one: one.first_watch(plane))
        _idle_watch(scratch, plane)
    queries = {view: f"SELECT * FROM {view}" for view in [*SCHEMAS, "usage"]} | {
        question: next(sql for sql in variants if not sql.startswith("-- PostgreSQL")).replace("'ml'", "'ci'")
        for question, variants in RECIPES.items()
    }
    times = {name: (old.query(sql), young.query(sql)) for name, sql in queries.items()}
    worst = max(times, key=lambda name: times[name][0] / times[name][1])
    for label, name in (("The recipe", next(iter(RECIPES))), ("The view or recipe that grows most:", worst)):
        report(f'{label} "{name}"', *_ratio(*times[name], "that at 9 days"))
    old.size_the_quotas()
    old.weigh()
    _compare("A daily `verify` and `checkpoint`", ledgers, lambda one: one.prove())
    _compare("The same with `--incremental`", ledgers, lambda one: one.prove("--incremental"))
    _compare("A late event from day 1", ledgers, _Aged.late_event)
    _compare("`retract` of that one entry", ledgers, _Aged.retract)
    old.close_the_books()
    _noisy_log(scratch)


def _ratio(ours: float, baseline: float, of: str) -> tuple[str, str]:
    return f"{ours / baseline:.2f} times {of}", f"{ours:.2f} and {baseline:.2f} s"


def _compare(name: str, ledgers: list["_Aged"], cost: Callable[["_Aged"], float]) -> None:
    young, old = map(cost, ledgers)
    report(name, *_ratio(old, young, "that at 9 days"))


def _write(path: Path, lines: Iterable[Line]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(text for _, text in lines)
    return path


def _check(db: Path, cluster: Cluster) -> None:
    found = {row["namespace"]: (parse_quantity(row["used"]).nanos, row["complete"]) for row in ask(db, "usage")}
    if found != {namespace: (cpu * 10**6, True) for namespace, cpu in cluster.used.items()}:
        raise SystemExit(f"wrong figures in {db.name}: {found}")


def _size(folder: Path) -> float:
    return sum(path.stat().st_size for path in [folder, *folder.rglob("*")] if path.is_file()) / 1e6


class _Aged:
    """A ledger of daily files, with a checkpoint from the day before its last."""

    def __init__(self, folder: Path, days: int) -> None:
        self.folder, self.db, self._checkpoint, self._cluster = (
            folder,
            folder / "ledger.db",
            folder / "day.json",
            Cluster(),
        )
        by_day = groupby(self._cluster.log(START + days * DAY), key=lambda line: (line[0] - START) // DAY)
        self._files = [_write(folder / f"{day:03}.log", lines) for day, lines in by_day]
        self.in_order = seconds(self.db, "import", *self._files[:-1])
        self._checkpoint.write_bytes(run(*LEDGER, "checkpoint", "--db", self.db).output)
        self.in_order += seconds(self.db, "import", self._files[-1])
        _check(self.db, self._cluster)

    def newest_first(self) -> float:
        cost = seconds(self.folder / "reversed.db", "import", *reversed(self._files))
        _check(self.folder / "reversed.db", self._cluster)
        return cost

    def first_watch(self, plane: ControlPlane) -> float:
        db, log, before = (
            shutil.copy(self.db, self.folder / "watched.db"),
            self.folder / "watch.log",
            _cpu_of_children(),
        )
        with watching(log, "--db", db, "--cluster", "default", "--kubeconfig", plane.kubeconfig) as process:
            eventually(lambda: '"recording"' in log.read_text(), timeout=600)
            process.terminate()
            process.wait()
        return _cpu_of_children() - before

    def query(self, sql: str) -> float:
        def once() -> float:
            started = time.perf_counter()
            sum(1 for _ in books.stream_sql(sql))
            return time.perf_counter() - started

        with Ledger(self.db) as books:
            return median(once, 3)

    def size_the_quotas(self) -> None:
        costs = (median(partial(seconds, self.db, command), 3) for command in ("recommend", "report"))
        report("`recommend` on 90 days", *_ratio(next(costs), next(costs), "`report`"))
        (proposed := self.folder / "proposed.yaml").write_bytes(
            run(*LEDGER, "recommend", "--db", self.db, "-o", "yaml").output
        )
        if any(row["verdict"] != "held" for row in ask(self.db, "what-if", "-f", proposed, "--section", "quotas")):
            raise SystemExit("a proposed quota would not have held")

    def weigh(self) -> None:
        ((entries,),) = (row.values() for row in ask(self.db, "sql", "SELECT count(*) FROM entries"))
        seconds(self.db, "archive", self.folder / "whole", "--before", "0s")
        with shared_server() as server, fresh_database(server) as url:
            seconds(url, "import", *self._files)
            ((size,),) = (row.values() for row in ask(url, "sql", "SELECT pg_database_size(current_database())"))
        sizes = (_size(self.db) * 1e6 / entries, size / entries, _size(self.folder / "whole") * 1e6 / entries)
        report(
            f"Bytes for each of {entries:,} entries",
            "SQLite {:.0f}, PostgreSQL {:.0f}".format(*sizes),
            f"archive {sizes[2]:.0f}",
        )

    def prove(self, *flags: str) -> float:
        commands = [(command, "--checkpoint", self._checkpoint, *flags) for command in ("verify", "checkpoint")]
        return median(lambda: sum(seconds(self.db, *command) for command in commands), 3)

    def late_event(self) -> float:
        late = event(START + HOUR, "admin", "create", "ci/configmaps/late", 201)
        return seconds(self.db, "import", _write(self.folder / "late", [late]))

    def retract(self) -> float:
        cost = seconds(self.db, "retract", len(self._files) + 1, "--reason", "benchmark")
        _check(self.db, self._cluster)
        return cost

    def close_the_books(self) -> None:
        archive, before, size = self.folder / "books", ("--before", format_time(START + 81 * DAY)), _size(self.db)
        replay, whole = seconds(self.db, "replay"), ask(self.db, "usage")
        report(
            "`archive` of 81 of the 90 days", *_ratio(seconds(self.db, "archive", archive, *before), replay, "a replay")
        )
        report(
            "`prune` of the same", *_ratio(seconds(self.db, "prune", "--archive", archive, *before), replay, "a replay")
        )
        detail = f"{_size(self.db):.0f} of {size:.0f} MB; the archive has {_size(archive):.0f} MB"
        report("SQLite file after that", f"{_size(self.db) / size:.0%} of what it was", detail)
        is_same = ask(self.db, "usage") == whole
        report("`import` of that archive, in place", *_ratio(seconds(self.db, "import", archive), replay, "a replay"))
        if not is_same or ask(self.db, "usage") != whole:
            raise SystemExit("pruning or restoring changed a figure")


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _hourly_files(scratch: Path) -> None:
    """Of a cluster in which one thing happens each hour."""
    opening, costs = list(Cluster().log(START + 2 * MINUTE)), []

    def hour(folder: str, number: int) -> Path:
        start = START + number * HOUR
        made = {"kind": "ConfigMap", "apiVersion": "v1", "metadata": {"name": f"c-{number}", "namespace": "ci"}}
        verb, code, name = ("delete", 200, f"c-{number - 1}") if number % 2 else ("create", 201, f"c-{number}")
        body = made if verb == "create" else {"kind": "Status", "status": "Success"}
        lines = [event(start + 30 * MINUTE, "admin", verb, f"ci/configmaps/{name}", code, body), read(start)]
        lines += map(read, range(start + MINUTE, start + HOUR, 4 * MINUTE))
        return _write(scratch / folder / f"{number:05}.log", sorted({*lines, *opening * (number == 0)}))

    for count in (_FEW_FILES, _MANY_FILES // 10, _MANY_FILES):
        db, files = scratch / f"{count}-hours.db", [hour(f"{count}-hours", number) for number in range(count)]
        whole, following = seconds(db, "import", files[0].parent), iter(range(count, count + 5))
        one_more = median(lambda: seconds(db, "import", hour("next", next(following))), 5)  # noqa: B023
        costs.append((whole / count, one_more, median(lambda: seconds(db, "usage"), 5)))  # noqa: B023
        if ask(db, "sql", "SELECT * FROM gaps") or not all(row["complete"] for row in ask(db, "usage")):
            raise SystemExit("the hourly files left a gap")
    few, tenth, many = costs
    detail = f"{many[0] * 1000:.1f} and {tenth[0] * 1000:.1f} ms"
    report(f"Each of {_MANY_FILES:,} hourly files", f"{many[0] / tenth[0]:.2f} times each of a tenth as many", detail)
    for name, index in (("One more file", 1), ("`usage`", 2)):
        report(f"{name} after those", *_ratio(many[index], few[index], f"that after {_FEW_FILES}"))


def _idle_watch(scratch: Path, plane: ControlPlane) -> None:
    db, log = scratch / "idle.db", scratch / "idle.log"
    stored = "SELECT count(*) AS entries, sum(length(detail)) AS text FROM entries"
    with watching(log, "--db", db, "--kubeconfig", plane.kubeconfig):
        eventually(lambda: '"recording"' in log.read_text())
        time.sleep(5)
        (first,) = ask(db, "sql", stored)
        time.sleep(_IDLE_SECONDS)
        (last,) = ask(db, "sql", stored)
    entries, text = ((last[key] - first[key]) * 86_400 / _IDLE_SECONDS for key in first)
    report("An idle `watch`, from one minute", f"{entries:,.0f} entries a day", f"with {text / 1e6:.0f} MB of text")


def _noisy_log(scratch: Path) -> None:
    cluster, until, db = Cluster(10, fat=True), START + 4 * HOUR, scratch / "noisy.db"
    log = _write(scratch / "noisy.log", heapq.merge(cluster.log(until), noise(until)))
    rounds = []
    for _ in range(3):
        db.unlink(missing_ok=True)
        rounds.append((run(*JQ, log).seconds, seconds(db, "import", log)))
    jq, ours = (sorted(costs)[1] for costs in zip(*rounds, strict=True))
    _check(db, cluster)
    report(
        "Four hours of a 100-node cluster's log", f"{jq / ours:.2f} times as fast as jq", f"{ours:.1f} s; jq {jq:.1f} s"
    )
    report("Its SQLite file", f"{_size(db) * 6:.0f} MB a day", f"of {_size(log) * 6:,.0f} MB of log")
