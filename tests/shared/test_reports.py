import json

from tests.reports.story import at, pick, rows
from tests.support.objects import manifest, pod, quota

SHARED = {
    "apiVersion": "capsule.clastix.io/v1beta2",
    "kind": "GlobalResourceQuota",
    "metadata": {"name": "green"},
    "spec": {"namespaceSelectors": [{"matchLabels": {"tenant": "green"}}], "quota": {"hard": {"pods": 1}}},
}


def test_a_shared_quota_is_a_quota_and_is_never_said_to_have_held(ledger, tmp_path):
    db = tmp_path / "ledger.db"

    def apply(second, namespace, *manifests):
        done = ledger("apply", "-f", "-", "-n", namespace, "--at", at(second), "--db", db, stdin=json.dumps(manifests))
        assert done.exit_code == 0, done

    apply(0, "dev", SHARED, manifest("Namespace", "dev", labels={"tenant": "green"}), pod("a"))
    apply(0, "late", pod("a"))
    apply(10, "late", manifest("Namespace", "late", labels={"tenant": "green"}))
    assert ledger("report", "--db", db).stdout.startswith("Only quotas across namespaces are on record")
    apply(20, "other", quota({"pods": 1}))

    assert [pick(row, "namespace seconds") for row in rows(db, "no-quota")] == [("late", 10)]
    assert pick(rows(db, "summary")[0], "verdict held") == ("unknown", 1)
    assert "held, but quotas across namespaces are not judged." in ledger("report", "--db", db).stdout
    assert pick(rows(db, "summary", "-n", "other")[0], "verdict caveats") == ("held", [])
