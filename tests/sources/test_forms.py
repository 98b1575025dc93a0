"""However a log was wrapped and saved, the same observations come out."""

import pytest
from msgspec.structs import replace

from ledger.journal.batches import Span
from ledger.journal.observations import read_part
from tests.sources import forms
from tests.sources.forms import EXPORTS, LAYOUTS, WRAPPINGS, event, lines, log_entry, moment, read
from tests.support.recordings import events_of


@pytest.fixture(scope="module")
def sample():
    """One event of each sort in the recording."""
    sort = lambda e: (e["verb"], e["level"], e["responseStatus"]["code"], e["objectRef"].get("subresource"))  # noqa: E731
    return sorted({sort(e): e for e in events_of("churn-managed")}.values(), key=lambda e: e["stageTimestamp"])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_each_envelope_in_each_layout_gives_the_same_observations(sample, wrapping, layout):
    records = [WRAPPINGS[wrapping](event) for event in sample]
    expected = read(lines(records if wrapping == "gke" else sample))
    got = read(LAYOUTS[layout](records), block=4999)
    assert got.report.problems == []
    assert len(got.observations) > 15
    assert (got.observations, got.span) == (expected.observations, expected.span)
    assert got.chunks[0].cluster == (None if wrapping in ("native", "eks") else "prod")


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_same_observations(sample, export):
    got, expected = read(EXPORTS[export](sample), block=4999), read(lines(sample))
    assert got.report.problems == []
    assert (got.observations, got.span) == (expected.observations, expected.span)


@pytest.mark.parametrize("form", [*LAYOUTS, *EXPORTS])
def test_a_read_may_end_at_any_byte(form):
    content = (LAYOUTS | EXPORTS)[form]([event(1), event(2), event(3)])
    got = read(content, block=1)
    assert (got.names, got.report.problems) == (["p1", "p2", "p3"], [])


def test_gke_entries_as_gcloud_prints_them_by_default(sample):
    entries = [log_entry(event) for event in sample]
    assert read(forms.as_yaml(*entries)).observations == read(lines(entries)).observations


def test_gke_keeps_all_that_it_can_know_of_a_write(sample):
    def knowable(write):
        detail = {key: value for key, value in read_part(write.detail).items() if key != "collection"}
        uid = write.uid if write.metadata else ""
        return replace(write, received=0, code=0, uid=uid, detail=""), detail

    native, gke = read(lines(sample)), read(lines(map(log_entry, sample)))
    assert [*map(knowable, gke.observations)] == [*map(knowable, native.observations)]


@pytest.mark.parametrize(
    ("resource_name", "expected"),
    [
        ("core/v1/namespaces/shop", ("shop", "namespaces", "shop", "")),
        ("core/v1/namespaces/shop/finalize", ("shop", "namespaces", "shop", "finalize")),
        ("core/v1/namespaces/shop/namespaces/shop/status", ("shop", "namespaces", "shop", "status")),
        ("core/v1/namespaces/shop/secrets", ("shop", "secrets", "", "")),
        ("core/v1/namespaces/shop/pods/status/status", ("shop", "pods", "status", "status")),
        ("apps/v1/namespaces/shop/deployments/web/scale", ("shop", "deployments.apps", "web", "scale")),
        ("storage.k8s.io/v1/storageclasses/fast", ("", "storageclasses.storage.k8s.io", "fast", "")),
    ],
)
def test_gke_resource_names(resource_name, expected):
    entry = log_entry(event(1, "update", code=200, responseObject=None))
    entry["protoPayload"]["resourceName"] = resource_name
    (write,) = read(lines([entry])).observations
    assert (write.namespace, write.resource, write.name, write.subresource) == expected


@pytest.mark.parametrize(
    ("request_body", "age", "manager", "operation"),
    [
        (forms.pod("p9"), 0, "Apply", "create"),
        (forms.pod("p9"), 5, "Apply", "update"),
        (forms.pod("p9"), 0, "Update", "update"),
        ({"metadata": {"labels": {"a": "b"}}}, 0, "Apply", "update"),
    ],
)
def test_gke_tells_an_apply_that_created(request_body, age, manager, operation):
    response = forms.pod("p9", second=9 - age)
    response["metadata"]["managedFields"] = [{"operation": manager}]
    entry = log_entry(event(9, "patch", code=200, requestObject=request_body, responseObject=response))
    assert [write.operation for write in read(lines([entry])).observations] == [operation]


def test_gke_takes_only_the_last_entry_of_a_long_operation():
    first, last = log_entry(event(1)), log_entry(event(2))
    del first["operation"]["last"], last["operation"]["first"]
    assert read(lines([first, last])).names == ["p2"]


def test_gke_labels_and_codes():
    truncated = log_entry(event(1, "delete", code=200, responseObject=None))
    truncated["labels"]["audit.k8s.io/truncated"] = "true"
    entries = [
        truncated,
        log_entry(event(2, "delete", "secrets", code=200, responseObject=None)),
        log_entry(event(3, code=403, responseObject=None)),
        log_entry(event(4, code=422, responseObject={"kind": "Status", "status": "Failure", "code": 422})),
        log_entry(event(5, requestURI="/pods?dryRun=All")),
        log_entry(event(6, "deletecollection", "secrets", code=200, responseObject=None)),
    ]
    assert [(write.outcome, write.code, read_part(write.detail)) for write in read(lines(entries)).observations] == [
        ("admitted", 200, {"truncated": True}),
        ("admitted", 200, {"finished": True}),
        ("denied", 403, {}),
        ("failed", 422, {}),
        ("admitted", 200, {"collection": {"labelSelector": "(not logged)"}}),
    ]


@pytest.mark.parametrize(("writer", "hidden"), [("system:kube-scheduler", ("pods",)), ("system:node:a", ())])
def test_gke_hides_pods_until_it_shows_a_nodes_write(writer, hidden):
    status = event(2, "patch", code=200, user={"username": writer})
    status["objectRef"]["subresource"] = "status"
    got = read(lines(map(log_entry, [event(1), status, event(3)])))
    seen_late = [Span(moment(1), moment(2), blind=("pods",)), Span(moment(2), moment(3))]
    assert got.chunks[-1].spans == ([Span(moment(1), moment(3), hidden=hidden)] if hidden else seen_late)
    assert ("Data Access" in "".join(got.report.notes)) == bool(hidden)


def test_other_logs_in_an_export_are_skipped_and_vouch_for_nothing():
    eks = [forms.filtered(event(0), 'time="now" msg="access granted"', "authenticator-1"), forms.filtered(event(1))]
    aks = [forms.diagnostic(event(0), "I0131 trace") | {"category": "kube-apiserver"}, forms.diagnostic(event(1))]
    gke = [log_entry(event(0)), log_entry(event(1))]
    gke[0]["protoPayload"]["serviceName"] = "container.googleapis.com"
    for records in (eks, aks, gke):
        got = read(lines(records))
        assert (got.names, got.span.since, got.report.skipped) == (["p1"], moment(1), {"lines of other logs": 1})
        assert got.report.problems == []


def test_pods_at_level_metadata_get_advice():
    assert read(lines([event(1, resource="secrets", responseObject=None)])).report.notes == []
    (advice,) = read(lines([event(1, responseObject=None)])).report.notes
    assert "pods" in advice
    assert "RequestResponse" in advice
