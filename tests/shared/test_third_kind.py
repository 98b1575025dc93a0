"""A kind is one file. This one is made up, and is added to a copy of the package."""

import json
import shutil

from tests.shared.tenant import Tenant
from tests.support import ROOT
from tests.support.cli import start_ledger
from tests.support.objects import manifest

KIND = """
from ledger.quota.quota_kinds import AMOUNTS, LABEL_SELECTOR, QUOTA_SPEC, QUOTA_STATUS, QuotaKind
from ledger.quota.selectors import NamespaceSelector

KIND = QuotaKind(
    "TeamQuota",
    "teams.example/v1",
    spec={"teams": LABEL_SELECTOR, **QUOTA_SPEC},
    status={"byTeam": (AMOUNTS,), **QUOTA_STATUS},
    selectors=lambda spec: [NamespaceSelector(spec["teams"])],
    shares=lambda status: status.get("byTeam"),
    recount="kubectl annotate teamquota $quota recount=now",
)
"""


def test_one_new_file_gives_usage_findings_and_a_verdict(tmp_path):
    for folder in ("ledger", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "ledger/quota/shared/teams.py").write_text(KIND)
    tenant, hard = Tenant(limit=9), {"pods": "1"}
    spec = {"teams": {"matchLabels": {"tenant": "red"}}, "hard": hard}
    team = tenant.put(1, manifest("TeamQuota", "team", spec, "teams.example/v1"))
    tenant.add(2, "a", "web")
    tenant.report(2.5, a=1)
    status = {"hard": hard, "used": {"pods": "3"}, "byTeam": {"a": {"pods": "1"}}}
    tenant.put(3, team | {"status": status}, subresource="status")

    def run(*args):
        with start_ledger(*args, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)}) as process:
            return process.communicate()[0]

    run("import", tenant.log(tmp_path / "audit.log"))
    rows = [row for row in json.loads(run("report", "-o", "json")) if row.get("quota") == "team"]
    by_section = {row["section"]: row for row in rows}
    assert (by_section["verdicts"]["verdict"], by_section["quotas"]["peak"]) == ("held", "1")
    assert (
        by_section["findings"]["cause"] == "total-drift"
        and "annotate teamquota team" in by_section["findings"]["advice"]
    )
