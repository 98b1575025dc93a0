"""The soak: three ledgers of one busy cluster, compared with its quota controller whenever the cluster is at rest.

The controller recounts every few seconds, so none of its mistakes lasts, and a confirmed finding is a false one. The
exception is the grace period that it counts twice, on a node that is slow to stop pods. Such a finding is true if
upstream's own rules explain all of it.
"""

import pkgutil
import shutil
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import click

from ledger import KUBERNETES, Ledger
from ledger.quota.quantity import parse_quantity
from ledger.times import SECOND, format_time, now, parse_time
from tests.live.cluster import watching
from tests.server.servers import Server
from tests.soak.commands import Team
from tests.support import eventually
from tests.support.control_plane import MANAGED_POLICY, POLICY, ControlPlane, posting_to
from tests.support.kubelet import StandInKubelet

_RESYNC_SECONDS = 3
_COMMANDS_BETWEEN_RESTS = 40


@dataclass
class Outcome:
    """`incomplete` counts figures by their ledger and reason."""

    commands: Counter
    right: int = 0
    incomplete: Counter = field(default_factory=Counter)
    unconfirmed: int = 0
    faults: list = field(default_factory=list)


def soak(folder, seed, rests, *, managed=False, boot_node=None):
    ledgers = {name: Path(folder) / f"{name}.db" for name in ("log", "watch", "both")}
    with ExitStack() as stack:
        sink = stack.enter_context(Server(folder, ledgers["both"], "--delay", "5s"))
        plane = ControlPlane(
            resync=f"{_RESYNC_SECONDS}s",
            policy=MANAGED_POLICY if managed else POLICY,
            api_flags=posting_to(f"{sink.url}/audit/lab", folder),
            controllers="*",
        )
        stack.enter_context(plane).start_scheduler()
        if boot_node:
            boot_node(plane)
        else:
            stack.enter_context(StandInKubelet(plane))
        team = Team(plane, seed)
        team.move_in()
        for name in ("watch", "both"):
            stack.enter_context(
                watching(Path(folder) / f"{name}.log", "--db", ledgers[name], "--kubeconfig", plane.kubeconfig)
            )
        eventually(lambda: all(map(_is_counted, _listed(plane, "resourcequotas"))), timeout=120, pause=0.5)

        counts = []
        for _ in range(rests):
            for _ in range(_COMMANDS_BETWEEN_RESTS):
                team.act()
            counts.append(eventually(lambda: _count_at_rest(plane), timeout=600))
        plane.new_namespace()  # So that the log runs past the last rest.
        for name in ("watch", "both"):
            eventually(lambda db=ledgers[name]: _horizon(db) > counts[-1][0] + 10 * SECOND, timeout=120, pause=1)
        log = plane.audit_log.read_bytes()
    (log_file := Path(folder) / "audit.log").write_bytes(log[: log.rindex(b"\n") + 1])
    with Ledger(ledgers["log"], create=True) as ledger:
        ledger.import_files(log_file)

    outcome = Outcome(team.outcomes)
    for name, db in ledgers.items():
        with Ledger(db) as ledger:
            _compare(name, ledger, counts, outcome)
    return outcome


def _listed(plane, resource):
    return plane.must("GET", f"/api/v1/{resource}")["items"]


def _is_counted(quota):
    return quota["status"].get("used", {}).keys() == quota["spec"]["hard"].keys()


def _horizon(db):
    with Ledger(db) as ledger:
        return ledger.horizons()["lab"]


def _count_at_rest(plane):
    """A moment and the controller's count then, if a whole recount around it changes nothing."""

    def state():
        return [
            [obj["metadata"]["resourceVersion"] for obj in _listed(plane, kind)] for kind in ("resourcequotas", "pods")
        ]

    before = state()
    if any(map(_is_in_a_grace_period, _listed(plane, "pods"))):
        time.sleep(1)
        return None
    time.sleep(1)
    at, quotas = now(), _listed(plane, "resourcequotas")
    time.sleep(_RESYNC_SECONDS + 1)
    return state() == before and (at, {
        (quota["metadata"]["namespace"], quota["metadata"]["name"], name): parse_quantity(used)
        for quota in quotas
        for name, used in quota["status"].get("used", {}).items()
    })  # fmt: skip


def _is_in_a_grace_period(pod):
    metadata = pod["metadata"]
    grace = metadata.get("deletionGracePeriodSeconds", 0) * SECOND
    return grace and now() < parse_time(metadata["deletionTimestamp"]) + grace + SECOND


def _compare(name, ledger, counts, outcome):
    for at, count in counts:
        figures = {(figure.namespace, figure.quota, figure.resource): figure for figure in ledger.usage(at=at)}
        for key, used in count.items():
            if (figure := figures.get(key)) and not figure.complete:
                outcome.incomplete[name, figure.reason] += 1
            elif figure and figure.used == used:
                outcome.right += 1
            else:
                outcome.faults.append(f"{name}: {key} at {format_time(at)} is {figure and figure.used}, not {used}")
    chains = ledger.verify(projections=True).chains
    outcome.faults += [f"{name}: verify: {problem}" for chain in chains for problem in chain.problems]
    findings = ledger.findings()
    if any(finding.cause == "double-grace" for finding in findings):
        findings = [finding for finding in findings if finding.cause != "double-grace"]
        findings += ledger.replay(KUBERNETES, dry_run=True)[0].findings_added
    outcome.unconfirmed += sum(not finding.confirmed for finding in findings)
    outcome.faults += [f"{name}: finding {one.id}: {one.summary}" for one in findings if one.confirmed]


@click.command()
@click.option("--seed", default=1, show_default=True, help="The first run's seed. Even ones log as managed clouds do.")
@click.option("--runs", default=1, show_default=True)
@click.option(
    "--rests", default=5, show_default=True, help=f"Comparisons, each after {_COMMANDS_BETWEEN_RESTS} commands."
)
@click.option("--node", metavar="MODULE:FUNCTION", help="Gives a ControlPlane a real node-1, in place of the stand-in.")
def main(seed, runs, rests, node):
    """Exits 1 if a complete figure is wrong, a finding is confirmed, or a ledger fails to verify."""
    failed = False
    for one in range(seed, seed + runs):
        folder = tempfile.mkdtemp(prefix=f"soak-{one}-")
        outcome = soak(folder, one, rests, managed=one % 2 == 0, boot_node=node and pkgutil.resolve_name(node))
        refused = sum(count for (_, succeeded), count in outcome.commands.items() if not succeeded)
        click.echo(
            f"Seed {one}: {outcome.commands.total()} commands, of which {refused} failed. {outcome.right} figures are "
            f"right and {outcome.incomplete.total()} incomplete, with {outcome.unconfirmed} unconfirmed findings and "
            f"{len(outcome.faults)} faults."
        )
        for (ledger, reason), count in outcome.incomplete.items():
            click.echo(f"  {count} incomplete in {ledger}: {reason}")
        for fault in outcome.faults:
            click.echo(f"  {fault}")
        if outcome.faults or outcome.incomplete or outcome.unconfirmed:
            click.echo(f"  The log and the ledgers are kept in {folder}.")
        else:
            shutil.rmtree(folder)
        failed |= bool(outcome.faults)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
