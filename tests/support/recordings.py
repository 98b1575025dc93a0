"""The recordings with their right answers, and comparing a ledger with them."""

import gzip
import json
from collections import defaultdict
from functools import cache

from ledger.quota.quantity import parse_quantity
from tests.support import RECORDINGS
from tests.support.cli import run_ledger

CHURNS = ("churn", "churn-managed")
INCIDENTS = ("incidents-1.30", "incidents-1.34")


def log_of(recording):
    return RECORDINGS / recording / "audit.log.gz"


def snapshot_of(recording):
    return RECORDINGS / recording / "final-snapshot.json.gz"


@cache
def lines_of(recording):
    return tuple(gzip.decompress(log_of(recording).read_bytes()).splitlines(keepends=True))


def events_of(recording):
    return [json.loads(line) for line in lines_of(recording)]


@cache
def expected(recording):
    return json.loads((RECORDINGS / recording / "expected.json").read_text())


def write_log(path, lines):
    path.write_bytes(b"".join(lines))
    return path


def succeed(db, *args, stdin=None):
    result = run_ledger(*args, "--db", db, stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return result


def ask(db, *args):
    return succeed(db, *args, "-o", "json").json


def report_of(db, *args):
    """A report's rows, by section."""
    sections = defaultdict(list)
    for row in ask(db, "report", *args):
        sections[row["section"]].append(row)
    return sections


def amounts(rows):
    """Usage rows as exact numbers, since equal quantities may be spelt differently."""
    return {
        (row["namespace"], row["quota"], row["resource"]): (parse_quantity(row["used"]), parse_quantity(row["hard"]))
        for row in rows
    }


def assert_checkpoints(db, recording, *, complete=False):
    for checkpoint in expected(recording)["checkpoints"]:
        rows = ask(db, "usage", "--at", checkpoint["at"])
        assert len(rows) == len(checkpoint["usage"])
        assert amounts(rows) == amounts(checkpoint["usage"])
        assert not complete or all(row["complete"] for row in rows)


def named(findings):
    return sorted((f["namespace"], f["quota"] or "", f["kind"], f["cause"]) for f in findings)


def assert_findings(db, recording):
    findings = ask(db, "findings")
    assert named(findings) == named(expected(recording).get("findings", []))
    assert all(finding["confirmed"] for finding in findings)


def lasting(findings):
    """All that must not depend on the order of recording, which positions do."""
    return [{key: value for key, value in finding.items() if key != "evidence"} for finding in findings]
