"""Drawn histories of a tenant, against a plain model. LEDGER_TEST_SEEDS=200 draws more."""

import json
import os
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from ledger import Ledger
from ledger.journal.database import Database
from ledger.recording.beside import Beside
from ledger.recording.replay import replay
from ledger.sources.audit import decode_event, observe_event
from tests.archive.test_seeded import conclusions
from tests.shared.tenant import ADMISSION, CAPSULE, OPENSHIFT, Tenant, time_of
from tests.support.archives import query
from tests.support.cli import run_ledger
from tests.support.feeding import Input, record_calmly, record_wildly, views
from tests.support.objects import manifest
from tests.support.recordings import ask, succeed
from tests.support.stories import moment

SEEDS = range(int(os.environ.get("LEDGER_TEST_SEEDS", 2)))
SUMMED = (
    "SELECT namespace, sum(amount) AS used FROM shared_postings p WHERE p.at <= '{}' GROUP BY 1 HAVING sum(amount) <> 0"
)


class Drawn(Tenant):
    """Bursts of churn, with a fault in some of the pauses. `truth` has the shares after each burst."""

    def __init__(self, draw):
        super().__init__(draw.choice([OPENSHIFT, CAPSULE]), limit=999)
        self.draw, self.now, self.truth, self.faults = draw, 5, {}, []
        for _ in range(6):
            for _ in range(draw.randrange(5, 25)):
                self.churn()
            self.now += 2
            self.recount()
            self.truth[self.now] = self.counted()
            draw.choice([self.stall, self.drift, self.orphan, self.fail, lambda: None])()
            self.now += draw.uniform(12, 30)
            self.recount()
        self.until = self.now + 30

    def pods(self):
        return [obj for (resource, _, _), obj in self.live.items() if resource == "pods"]

    def counted(self):
        spaces = (obj["metadata"] for (resource, _, _), obj in self.live.items() if resource == "namespaces")
        held = Counter(one["metadata"]["namespace"] for one in self.pods())
        return {one["name"]: held[one["name"]] for one in spaces if one.get("labels", {}).get("tenant") == "red"}

    def recount(self, **more):
        self.report(self.now, **dict.fromkeys(self.shares) | self.counted() | more)

    def churn(self):
        draw, self.now = self.draw, self.now + self.draw.uniform(0.05, 1.5)
        names = [name for resource, _, name in self.live if resource == "namespaces"]
        match draw.choices(["add", "delete", "label", "namespace", "edit"], [10, 5, 2, 1, 1])[0]:
            case "add":
                self.add(self.now, draw.choice(names), f"pod-{self.version}")
            case "delete" if self.pods():
                self.delete(self.now, draw.choice(self.pods()))
            case "label":
                self.label(self.now, draw.choice(names), tenant=draw.choice(["red", "blue"]))
            case "namespace":
                self.put(self.now, manifest("Namespace", f"n{self.version}", labels={"tenant": "red"}))
            case "edit":
                self.edit(self.now, {"pods": str(draw.randrange(500, 999))})
        if draw.random() < 0.7:
            self.now += 0.02
            self.recount()

    def members_pod(self):
        self.now += 1
        return next((one for one in self.pods() if one["metadata"]["namespace"] in self.counted()), None)

    def stall(self):
        if one := self.members_pod():
            self.delete(self.now, one)
            self.faults.append((one["metadata"]["namespace"], "unreleased-delete"))

    def orphan(self):
        if one := self.members_pod():
            self.label(self.now, one["metadata"]["namespace"])
            self.faults.append((one["metadata"]["namespace"], "orphaned-share"))

    def drift(self):
        self.now += 1
        self.recount(total=sum(self.counted().values()) + 2)
        self.faults.append((None, "total-drift"))

    def fail(self):
        if (one := self.members_pod()) and self.kind == OPENSHIFT:
            name = one["metadata"]["namespace"]
            self.recount(user=ADMISSION, **{name: self.shares[name] + 1})
            self.request(self.now + 0.005, "create", one, 409)
            self.faults.append((name, "failed-write"))

    def inputs(self):
        """As three logs that overlap."""
        cuts = [0, *sorted(self.draw.uniform(1, self.now) for _ in range(2)), self.until]
        seen = [observe_event(decode_event(json.dumps(event))) for event in self.events]
        periods = [(moment(max(cuts[n] - 5, 0)), moment(cuts[n + 1])) for n in range(3)]
        return [
            Input("log", since, until, [one for one in seen if since <= one.at <= until]) for since, until in periods
        ]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_fault_is_found_once_and_the_counts_are_the_models_in_any_order(seed, database_url, tmp_path):
    tenant = Drawn(draw := random.Random(seed))
    with Database(database_url, create=True) as wild, Database(str(tmp_path / "calm.db"), create=True) as calm:
        record_calmly(calm, inputs := tenant.inputs())
        record_wildly(wild, inputs, draw)
        assert views(wild) == views(calm)
    findings = ask(database_url, "findings")
    assert [(one["namespace"], one["cause"]) for one in findings] == tenant.faults
    assert all(one["confirmed"] and one["until"] for one in findings)
    with Ledger(database_url) as books:
        for at, shares in tenant.truth.items():
            figures = books.usage(at=time_of(at))
            assert {f.namespace: int(str(f.used)) for f in figures if f.complete} == shares | {
                None: sum(shares.values())
            }
            posted = {row["namespace"]: row["used"] for row in books.sql(SUMMED.format(time_of(at)))}
            assert posted == {name: used for name, used in shares.items() if used}
    succeed(database_url, "verify", "--projections")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_replay_catches_up_with_what_is_recorded_meanwhile(seed, tmp_path, monkeypatch):
    inputs = Drawn(draw := random.Random(seed)).inputs()
    late = inputs.pop(draw.randrange(len(inputs)))
    with (
        Database(str(tmp_path / "a.db"), create=True) as replayed,
        Database(str(tmp_path / "b.db"), create=True) as calm,
    ):
        record_calmly(calm, [*inputs, late])
        record_calmly(replayed, inputs)
        switch = Beside.switch
        monkeypatch.setattr(Beside, "switch", lambda *args: (record_calmly(replayed, [late]), switch(*args)))
        replay(replayed)
        assert views(replayed) == views(calm)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE shares SET figures = replace(figures, '\"pods\",', '\"pods\",1')",
        "DELETE FROM memberships WHERE namespace = 'a'",
        "DELETE FROM stored_findings",
        "UPDATE shared_marks SET state = replace(state, 'total-drift', 'unknown')",
    ],
)
def test_verify_finds_a_changed_row(change, tmp_path):
    tenant = Tenant()
    tenant.report(10, total=2)
    with closing(sqlite3.connect(db := tenant.db(tmp_path))) as connection, connection:
        assert connection.execute(change).rowcount
    assert run_ledger("verify", "--projections", "--db", db).exit_code == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_a_prune_at_any_time_changes_nothing_after_it(seed, tmp_path):
    tenant = Drawn(draw := random.Random(seed))
    whole, pruned, archive = str(tmp_path / "whole.db"), str(tmp_path / "pruned.db"), tmp_path / "archive"
    for db in (whole, pruned):
        with Database(db, create=True) as database:
            record_calmly(database, tenant.inputs())
    for cut in sorted(draw.sample(sorted(tenant.truth), 2)):
        cut += draw.uniform(0, 25)
        succeed(pruned, "archive", archive, "--before", time_of(cut))
        succeed(pruned, "prune", "--archive", archive, "--before", time_of(cut))
        assert conclusions(pruned, moment(cut)) == conclusions(whole, moment(cut))
    assert "No usage and no finding changed" in succeed(pruned, "replay").stdout
    succeed(pruned, "verify", "--projections", "--archive", archive)
    succeed(pruned, "archive", archive, "--before", time_of(tenant.until))
    summed = SUMMED.format(time_of(tenant.until))
    assert query(archive, f"{summed} ORDER BY 1") == ask(whole, "sql", f"{summed} ORDER BY 1")
