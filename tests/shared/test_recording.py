"""OpenShift's own controller, on a real control plane."""

import random

import pytest

from tests.support.recordings import amounts, ask, expected, lines_of, succeed, write_log


@pytest.mark.parametrize("order", ["whole", "shuffled"])
def test_every_total_and_share_is_the_controllers_and_there_is_no_finding(database_url, tmp_path, order):
    lines, size = lines_of("openshift"), 9999 if order == "whole" else 170
    parts = [write_log(tmp_path / f"{n}.log", lines[n : n + size + 20]) for n in range(0, len(lines), size)]
    for part in random.Random(1).sample(parts, len(parts)):
        succeed(database_url, "import", part)
    for checkpoint in expected("openshift")["checkpoints"]:
        rows = ask(database_url, "usage", "--at", checkpoint["at"])
        assert amounts(rows) == amounts(checkpoint["shared"]) and all(row["complete"] and row["shared"] for row in rows)
    assert ask(database_url, "findings") == []
    assert {row["verdict"] for row in ask(database_url, "report", "--section", "verdicts")} == {"held"}

    def figures(query):
        return {
            (row["quota"], row["namespace"], row["resource"]): float(row["used"])
            for row in ask(database_url, "sql", query)
        }

    posted = figures("SELECT quota, namespace, resource, sum(amount) AS used FROM shared_postings GROUP BY 1, 2, 3")
    shares = figures("SELECT * FROM shared_usage WHERE namespace IS NOT NULL AND complete AND used <> 0")
    assert len(shares) > 30 and {place: used for place, used in posted.items() if round(used, 9)} == pytest.approx(
        shares
    )
    assert ask(database_url, "sql", "SELECT quota FROM usage UNION SELECT quota FROM postings") == []
    succeed(database_url, "verify", "--projections")
