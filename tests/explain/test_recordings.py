"""What `explain` tells a reader of the recorded incidents."""

import pytest

from ledger.quota.quantity import ZERO, parse_quantity
from tests.support.postgres import fresh_database
from tests.support.recordings import ask, expected, lines_of, log_of, snapshot_of, succeed, write_log

# What the answer must say, and what the advice must.
TOLD = {
    "batch": (
        ["not-terminating refused pod/long-running", "there was room", "activeDeadlineSeconds", "pod/test-pod"],
        ["Retry pod/long-running", "1.33", "kubectl -n batch edit quota terminating"],
    ),
    "checkout": (["pod/api-1 5 times", "500m of 2 in use", "Kubernetes counted 2", "pod/api-0"], ["stop the client"]),
    "ml": (["refused pod/eval", "1 of 4 in use", "resized in place", "pod/trainer"], ["patch quota compute"]),
    "web": (["pod/frontend be resized outside limitrange/sizes", "refused pod/too-big"], ["1.32"]),
    "search": (["refused pod/indexer-1", "grace period", "pod/indexer-0"], ["--grace-period=0"]),
    "ci": (["refused pod/next-runner", "did not release", "pod/runner"], ["kube-controller-manager"]),
    "reports": (["really full", "lowered from 4 to 2", "by admin"], ["raise requests.cpu to 3100m"]),
}


@pytest.fixture(scope="module")
def incidents(tmp_path_factory):
    db = tmp_path_factory.mktemp("explain") / "incidents.db"
    succeed(db, "import", log_of("incidents-1.30"))
    return db


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    db = tmp_path_factory.mktemp("explain") / "churn.db"
    succeed(db, "import", log_of("churn"))
    return db


def one(db, *args):
    (explanation,) = ask(db, "explain", *args)
    return explanation


def story(explanation):
    return [
        (event["subject"], event["action"], [tuple(posting.values()) for posting in event["postings"]])
        for event in explanation["events"]
    ]


def assert_fits(ledger, db, *args):
    lines = ledger("explain", *args, "--db", db).stdout.splitlines()
    assert 3 < len(lines) <= 40
    assert max(map(len, lines)) <= 100
    assert lines[-1].startswith("Data up to ")
    assert not any(word in line.lower() for line in lines for word in ("horizon", "posting", "projection"))
    return " ".join(lines)


@pytest.mark.parametrize("namespace", TOLD)
def test_each_namespace_says_what_happened_and_what_to_do_on_one_screen(ledger, incidents, namespace):
    told, (answer, advice) = one(incidents, "-n", namespace), TOLD[namespace]
    assert [words for words in answer if words not in told["answer"]] == []
    assert [words for words in advice if words not in " ".join(told["advice"])] == []
    assert assert_fits(ledger, incidents, "-n", namespace).startswith(told["answer"])


def test_a_lowered_limit_is_told_from_an_over_admission(incidents):
    (lowered,) = one(incidents, "-n", "reports")["quotas"]
    assert (lowered["lowered"]["actor"]["username"], lowered["over_admitted"]) == ("admin", None)
    (admitted,) = one(incidents, "-n", "batch", "quota/terminating")["quotas"]
    (finding,) = ask(incidents, "findings", "--kind", "over-admission")
    assert (admitted["lowered"], admitted["over_admitted"]) == (None, finding["id"])


def test_at_tells_of_that_moment_and_of_nothing_later(incidents):
    (denial,) = ask(incidents, "findings", "-n", "checkout", "--kind", "wrongful-denial")
    then = one(incidents, "-n", "checkout", "--at", denial["since"])
    assert [(r["count"], r["judgement"], r["fits_now"]) for r in then["refusals"]] == [(1, "wrongful", False)]
    assert [finding["until"] for finding in then["findings"]] == [None, None]
    assert "ended" not in " ".join(then["advice"])
    assert max(event["at"] for event in then["events"]) <= denial["since"]


def test_a_pods_story_has_its_postings(incidents):
    assert story(one(incidents, "-n", "search", "pod/indexer-0")) == [
        ("pod/indexer-0", "created", [("compute", "pods", "1"), ("compute", "requests.cpu", "1")]),
        ("pod/indexer-0", "deletion began", []),
        ("pod/indexer-0", "passed its deletion time", [("compute", "pods", "-1"), ("compute", "requests.cpu", "-1")]),
        ("pod/indexer-0", "deleted", []),
    ]


def test_each_finding_has_a_story_that_holds_its_evidence(ledger, incidents):
    findings = ask(incidents, "findings")
    assert len(findings) == 13
    for finding in findings:
        told = one(incidents, finding["id"])
        assert (told["namespace"], told["subject"]) == (finding["namespace"], f"finding/{finding['id']}")
        assert finding["evidence"][-1] in [event["position"] for event in told["events"]]
        assert finding["advice"] in told["advice"][0]
        assert_fits(ledger, incidents, finding["id"])


@pytest.mark.parametrize("kind", ["quota", "quotas", "resourcequota", "resourcequotas", "ResourceQuota"])
def test_a_kind_has_all_of_kubectls_names(incidents, kind):
    assert one(incidents, "-n", "ml", f"{kind}/compute")["subject"] == "quota/compute"


def test_an_object_is_found_without_its_namespace_even_if_it_was_only_refused(incidents):
    assert [one(incidents, name)["namespace"] for name in ("po/trainer", "pods/weekly")] == ["ml", "reports"]


def test_the_overview_starts_with_what_is_still_wrong(ledger, incidents):
    names = [told["namespace"] for told in ask(incidents, "explain")]
    assert (names[0], sorted(names)) == ("web", sorted(TOLD))
    assert "ledger explain -n web" in assert_fits(ledger, incidents)
    assert ask(incidents, "explain", "--at", "2000-01-01") == []


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["-n", "nowhere"], "no namespace"),
        (["-n", "ml", "--at", "2000-01-01"], "as of 2000"),
        (["-n", "ml", "pod/nobody"], "pod/nobody"),
        (["-n", "ml", "quota/none"], "quota/none"),
        (["0123456789ab"], "ledger findings"),
        (["ml"], "KIND/NAME"),
        (["pod/"], "KIND/NAME"),
    ],
)
def test_what_is_not_there_is_an_error_that_says_so(ledger, incidents, args, cause):
    result = ledger("explain", *args, "--db", incidents)
    assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True)


def test_an_incomplete_count_judges_nothing_and_names_its_remedy(ledger, tmp_path):
    lines = lines_of("incidents-1.30")
    start = next(index for index, line in enumerate(lines) if b'"nightly"' in line)
    succeed(tmp_path / "l.db", "import", write_log(tmp_path / "cut.log", lines[start - 1 :]))
    told = one(tmp_path / "l.db", "-n", "reports")
    assert ([refusal["judgement"] for refusal in told["refusals"]], told["complete"]) == (["unknown"], False)
    screen = ledger("explain", "-n", "reports", "--db", tmp_path / "l.db").stdout
    assert "can't tell" in screen and "3 ?" in screen and "| ledger import" in screen
    assert "full" not in screen and "over" not in screen


def test_a_retracted_import_is_not_told(incidents, tmp_path):
    succeed(tmp_path / "l.db", "import", log_of("incidents-1.30"))
    succeed(tmp_path / "l.db", "import", log_of("incidents-1.34"))
    succeed(tmp_path / "l.db", "retract", 2, "--reason", "another cluster's")
    for args in ([], ["pod/api-0"], ["quota/compute"]):
        assert ask(tmp_path / "l.db", "explain", *args) == ask(incidents, "explain", *args)


def test_postgresql_tells_the_same(incidents, postgres_server):
    with fresh_database(postgres_server) as url:
        succeed(url, "import", log_of("incidents-1.30"))
        for args in ([], ["pod/api-0"], ["quota/compute"], [ask(url, "findings")[0]["id"]]):
            assert ask(url, "explain", *args) == ask(incidents, "explain", *args)


@pytest.mark.parametrize("namespace", ["team-a", "team-b"])
def test_a_busy_namespace_fits_too_and_its_holders_add_up(ledger, churn, namespace):
    checkpoint = expected("churn")["checkpoints"][2]
    told = one(churn, "-n", namespace, "--at", checkpoint["at"])
    held = {
        (quota["name"], name): sum((parse_quantity(h["amounts"].get(name, 0)) for h in quota["holders"]), ZERO)
        for quota in told["quotas"]
        for name in (figure["resource"] for figure in quota["figures"])
    }
    rows = [row for row in checkpoint["usage"] if row["namespace"] == namespace]
    assert held == {(row["quota"], row["resource"]): parse_quantity(row["used"]) for row in rows}
    assert told["findings"] == [] and {r["judgement"] for r in told["refusals"]} <= {"too-large", None}
    for subject in ([], ["quota/compute"], ["deploy/x-1"]):
        assert_fits(ledger, churn, "-n", namespace, *subject)


def test_a_snapshot_alone_is_enough(ledger):
    (told,) = ledger("explain", "-n", "team-a", "--snapshot", snapshot_of("churn"), "-o", "json").json
    holders = [holder for quota in told["quotas"] if quota["name"] == "compute" for holder in quota["holders"]]
    assert any(holder["subject"].startswith("deployment/") and holder["objects"] for holder in holders)
    assert not any(holder["subject"].startswith("replicaset/") for holder in holders)
    assert told["confirmed"] is False and "only one moment" in told["answer"]
