"""The report's sweep against a count made afresh at every instant, and against the quota controller's own."""

import json
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import pairwise

import pytest

from ledger.books.cluster import ClusterBooks
from ledger.books.moment import NamespaceAt
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.quota.quantity import UNIT, ZERO, parse_quantity
from ledger.times import SECOND, format_time, parse_time
from tests.reports.story import pick, rows
from tests.support import RECORDINGS


def nanos(quantity):
    return parse_quantity(quantity).nanos


def by(keys, found):
    return {pick(row, keys): row for row in found}


@pytest.fixture(scope="module")
def whole(churn):
    return by("namespace quota resource", rows(churn, "quotas"))


@pytest.fixture(scope="module")
def slowly(churn):
    """Each figure's (since, length, used, hard) between any two instants, and each namespace's area of each name."""
    figures, areas = defaultdict(list), Counter()
    with Database(churn) as database, database.reading() as connection:
        (cluster,) = find_clusters(connection)
        books = ClusterBooks.through(connection, cluster)
        for namespace in books.namespaces():
            charges = NamespaceAt(books, namespace).stored.charges()
            instants = {at for c in charges for at in (c.since, c.until, c.terms.expires) if at <= cluster.horizon}
            for since, until in pairwise([*sorted(instants), cluster.horizon + 1]):
                moment = NamespaceAt(books, namespace, since)
                for name, amount in moment.holdings.used(()).items():
                    areas[namespace, name] += amount.nanos * (until - since)
                for quota in moment.quotas:
                    used = moment.holdings.used(quota.quota.scopes)
                    for name, hard in quota.quota.hard.items():
                        stretch = since, until - since, used.get(name, ZERO).nanos, hard.nanos
                        figures[namespace, quota.name, name].append(stretch)
    return figures, areas


def test_peaks_means_and_hours_equal_a_count_made_at_every_instant(whole, slowly):
    figures, _ = slowly
    assert whole.keys() == figures.keys()
    assert sum(row["peak"] != "0" for row in whole.values()) > 100
    for key, stretches in figures.items():
        row, time = whole[key], sum(length for _, length, _, _ in stretches)
        peak = max(used for _, _, used, _ in stretches)
        area = sum(length * used for _, length, used, _ in stretches)
        assert nanos(row["peak"]) == peak, key
        assert parse_time(row["peak_at"]) == min(since for since, _, used, _ in stretches if used == peak), key
        assert abs(nanos(row["mean"]) - Fraction(area, time)) <= Fraction(1, 2), key
        assert Fraction(row["held_exact"]) == Fraction(area, UNIT * SECOND), key
        unused = sum(length * max(hard - used, 0) for _, length, used, hard in stretches)
        assert Fraction(row["unused_exact"]) == Fraction(unused, UNIT * SECOND), key
        below = sum(length for _, length, used, _ in stretches if used < nanos(row["p95"]))
        at_most = sum(length for _, length, used, _ in stretches if used <= nanos(row["p95"]))
        assert below < Fraction(95, 100) * time <= at_most, key


@pytest.mark.parametrize("grouping", ["namespace", "owner"])
def test_chargeback_equals_the_slow_count_however_it_is_grouped(churn, slowly, grouping):
    _, areas = slowly
    held, hours = Counter(), Counter()
    for row in rows(churn, "chargeback", "--group-by", grouping):
        held[pick(row, "namespace resource")] += Fraction(row["held_exact"])
        hours[pick(row, "namespace resource")] += Fraction(row["held_hours"])
    assert {key for key in areas if key[1].startswith("requests.") and "deviceclass" not in key[1]} <= held.keys()
    assert held == {key: Fraction(areas[key], UNIT * SECOND) for key in held}
    for name, unit in (("requests.cpu", 1), ("requests.memory", 2**30)):
        assert 0 < hours["team-a", name] == pytest.approx(held["team-a", name] / 3600 / unit, abs=1e-7)


def test_adjacent_periods_add_up_to_the_whole(ledger, churn, whole):
    # Cut exactly where something happened, so that an instant counted twice or not at all shows.
    cuts = sorted([whole["team-a", "compute", "pods"]["peak_at"], rows(churn, "changes")[-1]["at"]])
    periods = [("--until", cuts[0]), ("--since", cuts[0], "--until", cuts[1]), ("--since", cuts[1])]

    def totals(*periods):
        sums, peaks = Counter(), Counter()
        for period in periods:
            for row in json.loads(ledger("report", "--db", churn, "-o", "json", *period).stdout, parse_float=Fraction):
                key = tuple(row.get(part) for part in ("section", "namespace", "quota", "resource"))
                for column in (c for c in row if c.endswith(("_exact", "_seconds")) or c == "count"):
                    sums[*key, column] += row[column] or 0
                sums["changes"] += row["section"] == "changes"
                peaks[key] = max(peaks[key], nanos(row.get("peak") or 0))
        return +sums, +peaks

    assert totals(*periods) == totals(())


def test_the_peak_of_one_instant_is_what_the_quota_controller_counted(churn):
    for checkpoint in json.loads((RECORDINGS / "churn/expected.json").read_text())["checkpoints"][:-1:2]:
        period = "--since", checkpoint["at"], "--until", format_time(parse_time(checkpoint["at"]) + 1)
        figures = by("namespace quota resource", rows(churn, "quotas", *period))
        for key, expected in by("namespace quota resource", checkpoint["usage"]).items():
            assert nanos(figures[key]["peak"]) == nanos(figures[key]["mean"]) == nanos(expected["used"]), key


def test_a_what_if_of_a_recorded_quota_finds_the_same_peaks(churn, whole):
    proposal = {"hard": {"pods": "1", "requests.cpu": "2k"}, "scopes": ["Terminating"]}
    stdin = json.dumps({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "new"}, "spec": proposal})
    pods, cpu = rows(churn, "quotas", "-f", "-", "-n", "team-a", command="what-if", stdin=stdin)
    for row in (pods, cpu):
        keys = "peak peak_at peak_position held_exact"
        assert pick(row, keys) == pick(whole["team-a", "terminating", row["resource"]], keys)
    assert (pods["verdict"], cpu["verdict"]) == ("exceeded", "held")
