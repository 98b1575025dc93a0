"""What a snapshot lists, when it is dated, and what it vouches for."""

import json

import pytest

from ledger.journal.batches import Span
from ledger.journal.observations import LISTING, read_part
from ledger.sources.listings import observe_objects
from tests.sources.forms import CANARY, as_yaml, lines, moment, pod, read, stamp


def thing(kind, name, namespace=None, api_version="v1", **members):
    metadata = {"name": name, "uid": f"uid-{name}"} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **members}


def a_list(*items, kind="List", **metadata):
    return {"apiVersion": "v1", "items": list(items), "kind": kind, "metadata": metadata}


def claims(observations):
    return {
        listing.namespace: {resource: sorted(names) for resource, names in read_part(listing.detail)["present"].items()}
        for listing in observations
        if listing.type == LISTING
    }


def vouched(*documents, **request):
    return claims(read(lines(documents), **request).observations)


CLASS = thing("PriorityClass", "high", api_version="scheduling.k8s.io/v1", value=10)
MIXED = a_list(
    pod("web"), thing("Secret", "key", "bank", data={"k": CANARY}), thing("Namespace", "idle"), CLASS,
    thing("Event", "noise", "elsewhere"),
)  # fmt: skip


def test_a_list_vouches_for_each_kind_in_each_namespace_that_appears():
    assert vouched(MIXED) == {
        "": {"priorityclasses.scheduling.k8s.io": ["high"]},
        "bank": {"pods": [], "secrets": ["key"]},
        "idle": {"namespaces": ["idle"], "pods": [], "secrets": []},
        "shop": {"pods": ["web"], "secrets": []},
    }


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(MIXED, indent=4),
        as_yaml(MIXED),
        "\ufeff# saved by hand\r\n---\r\n" + as_yaml(MIXED).replace("\n", "\r\n") + "---\r\n",
        as_yaml(MIXED).encode("utf-16"),
        as_yaml(MIXED).replace("'2026-01-31T03:00:00Z'", "2026-01-31T03:00:00Z"),
    ],
    ids=["pretty", "yaml", "windows-yaml", "utf-16-yaml", "unquoted-time"],
)
def test_every_spelling_gives_the_same_listing(content):
    got = read(content)
    assert got.report.problems == []
    assert got.observations == read(lines([MIXED])).observations
    assert CANARY not in repr(got)


def test_the_flags_vouch_for_more():
    assert vouched(a_list(pod("web")), kinds=("services", "storageclasses.storage.k8s.io"), all_namespaces=True) == {
        "": {"storageclasses.storage.k8s.io": []},
        "shop": {"pods": ["web"], "services": []},
        "*": {"pods": [], "services": []},
    }
    assert vouched(a_list(), kinds=("pods",), all_namespaces=True, at=5) == {"*": {"pods": []}}


def test_a_typed_list_gives_its_items_their_kind():
    bare = {key: value for key, value in pod("web").items() if key not in ("kind", "apiVersion")}
    got = read(lines([a_list(bare, kind="PodList", resourceVersion="99")]))
    assert claims(got.observations) == {"shop": {"pods": ["web"]}}
    assert [observation.version for observation in got.observations] == [7, 99]


@pytest.mark.parametrize(
    "content",
    [
        lines([pod("web")]),
        json.dumps([pod("web")]),
        as_yaml(pod("web"), pod("web")),
        lines([a_list(pod("web"), **{"continue": "token"})]),
        lines([a_list(pod("web"), pod("api"))])[:-200],
        lines([a_list("what?", pod("web"))]),
        as_yaml(a_list(pod("web"), pod("api"))).partition("kind: List")[0],
    ],
    ids=["object", "array", "documents", "page", "cut", "strange-item", "cut-yaml"],
)
def test_less_than_a_whole_list_vouches_only_for_its_objects(content):
    got = read(content, all_namespaces=True)
    assert "web" in got.names
    assert claims(got.observations) == {}


def test_the_last_object_of_a_cut_yaml_list_is_not_believed():
    text = as_yaml(a_list(pod("web"), pod("api")))
    got = read(text[: text.rindex("      resources:")])
    assert got.names == ["web"]
    assert "cut short" in got.report.problems[0]


def test_two_lists_do_not_vouch_for_each_others_namespaces():
    assert vouched(a_list(pod("web")), a_list(thing("Service", "db", "bank"))) == {
        "shop": {"pods": ["web"]},
        "bank": {"services": ["db"]},
    }


def test_a_damaged_item_withdraws_its_kind():
    broken = pod("api") | {"spec": {"containers": CANARY}}
    got = read(as_yaml(a_list(pod("web"), broken, thing("Service", "db", "shop"))), all_namespaces=True)
    assert claims(got.observations) == {"shop": {"services": ["db"]}, "*": {"services": []}}
    (problem,) = got.report.problems
    assert problem.startswith("in:20: ")
    assert CANARY not in problem


def test_a_definition_gives_a_custom_kind_its_plural():
    spec = {"group": "zoo.io", "names": {"kind": "Mouse", "plural": "mice"}}
    definition = thing("CustomResourceDefinition", "mice.zoo.io", api_version="apiextensions.k8s.io/v1", spec=spec)
    assert vouched(a_list(thing("Mouse", "m", "shop", "zoo.io/v1"), definition), at=5)["shop"] == {"mice.zoo.io": ["m"]}


@pytest.mark.parametrize(
    ("metadata", "status", "second"),
    [
        ({"deletionTimestamp": stamp(90)}, {}, 10),
        ({"managedFields": [{"time": stamp(20)}]}, {}, 20),
        ({}, {"conditions": [{"lastProbeTime": None, "lastTransitionTime": stamp(30), "lastUpdateTime": "?"}]}, 30),
    ],
)
def test_it_is_dated_by_the_latest_time_inside(metadata, status, second):
    item = pod("web", second=10) | {"status": status}
    item["metadata"] |= metadata
    got = read(lines([a_list(pod("old"), item)]))
    assert got.span == Span(moment(second), moment(second))
    assert {observation.at for observation in got.observations} == {moment(second)}
    assert stamp(second) in got.report.notes[0]


def test_a_time_that_is_too_early_or_missing():
    early = read(lines([a_list(pod("web", second=10))]), at=moment(5))
    assert early.span.until == moment(5)
    assert "--at is earlier" in early.report.notes[0]
    undated = read(lines([a_list(thing("Secret", "key", "shop"))]))
    assert undated.chunks == []
    assert "--at" in undated.report.problems[0]


def test_objects_from_elsewhere_give_the_same_observations_as_a_file():
    from_file = read(lines([a_list(pod("web"))]), at=5, kinds=("secrets",), all_namespaces=True)
    assert (
        observe_objects(5, [("pods", pod("web"))], resources=["secrets"], all_namespaces=True) == from_file.observations
    )
