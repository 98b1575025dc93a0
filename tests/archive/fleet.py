"""Two ledgers that share an archive, and whether an engine finds in it what their reports say."""

import json
import re
from datetime import UTC, datetime

import pytest

from ledger.quota.quantity import parse_quantity
from tests.support import ROOT
from tests.support.recordings import ask, log_of, report_of, succeed

SQL = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/archive-cookbook.md").read_text(), re.S)
*SETUPS, PERIOD, PEAKS, HELD, CHANGES = SQL
CLUSTERS = {"east.db": {"prod": "churn", "007": "everyday"}, "west.db": {"arn:aws:eks/lab 1": "incidents-1.30"}}
PERIODS = [("2026-12-01 00:00:00", "2027-01-01 00:00:00"), ("2026-12-25 11:41:30", "2026-12-25 12:13:41")]
BILLED = ("requests.cpu", "requests.memory", "requests.storage")


def build(folder):
    """Returns the reports of each period. Every cluster is pruned half way, so that its files come from two runs."""
    for name, clusters in CLUSTERS.items():
        for cluster, recording in clusters.items():
            succeed(folder / name, "import", log_of(recording), "--cluster", cluster)
    reports = {period: [report_of(folder / name, *_flags(period)) for name in CLUSTERS] for period in PERIODS}
    for name, clusters in CLUSTERS.items():
        for cluster in clusters:
            times = ask(folder / name, "sql", f"SELECT at FROM entries WHERE cluster = '{cluster}' ORDER BY at")
            flags = ["--before", times[len(times) * 9 // 10]["at"], "--cluster", cluster]
            succeed(folder / name, "archive", folder / "books", *flags)
            succeed(folder / name, "prune", "--archive", folder / "books", *flags)
        succeed(folder / name, "archive", folder / "books", "--before", "2100-01-01")
    return reports


def _flags(period):
    return [f"--{flag}={time.replace(' ', 'T')}Z" for flag, time in zip(("since", "until"), period, strict=True)]


def assert_agrees(engine, run, folder, reports):
    """`run(sql)` gives rows as tuples."""
    (setup,) = [text for text in SETUPS if text.startswith(f"-- {engine}")]
    for statement in setup.replace("'books/", f"'{folder}/books/").split(";")[:-1]:
        run(statement)
    for period, of_ledgers in reports.items():
        run("DROP VIEW IF EXISTS period")
        run(PERIOD.replace(PERIODS[0][0], period[0]).replace(PERIODS[0][1], period[1]))
        quotas, bills, changes = (
            [row for report in of_ledgers for row in report[section]] for section in ("quotas", "chargeback", "changes")
        )
        peaks = {_pick(row, "cluster namespace quota resource"): parse_quantity(row["peak"] or "0") for row in quotas}
        found = {tuple(key): parse_quantity(f"{peak:f}") for *key, peak in run(PEAKS)}
        assert found == {key: peak for key, peak in peaks.items() if peak.nanos} != {}

        held = {_pick(row, "cluster namespace resource"): float(row["held_exact"]) for row in bills}
        billed = {key: amount for key, amount in held.items() if amount and key[-1] in BILLED}
        assert billed
        assert {tuple(key): float(amount) for *key, amount in run(HELD)} == pytest.approx(billed, rel=1e-12)

        updates = [row for row in changes if (row["kind"], row["operation"]) == ("ResourceQuota", "update")]
        listed = [_pick(row, "cluster namespace name at actor before after") for row in updates]
        found = [(*row[:3], _time(row[3]), row[4], *map(json.loads, row[5:])) for row in run(CHANGES)]
        assert sorted(found, key=repr) == sorted(listed, key=repr) != []


def _pick(row, keys):
    return tuple(row[key] for key in keys.split())


def _time(moment: datetime):
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
