import json
import random

import pytest
import yaml

from ledger.admission import documents
from ledger.admission.manifests import parse_manifest, read_manifests
from ledger.errors import LedgerError
from tests.support.objects import claim, global_quota, limit_range, manifest, pod, quota, service, within, workload

OBJECTS = [pod("a", {"cpu": 0.5}), claim("b")]
YAML, JSON = (
    yaml.safe_dump_all(OBJECTS),
    json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent="\t"),
)


@pytest.fixture
def read(tmp_path):
    def read_text(content):
        (tmp_path / "in.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return [
            (found.resource, found.name, found.object) for found in read_manifests([str(tmp_path / "in.yaml")], print)
        ]

    return read_text


@pytest.mark.parametrize(
    "content",
    [
        f"# Source: chart\n---\n---\n{YAML}---\n",
        YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        YAML.encode("utf-16"),
        JSON,
        JSON.encode("utf-16"),
        json.dumps(OBJECTS),
        "\n".join(map(json.dumps, OBJECTS)),
        yaml.safe_dump(json.loads(JSON)),
    ],
    ids=range(8),
)
def test_every_way_of_saving_gives_the_same_manifests(read, content):
    assert [found[:2] for found in read(YAML)] == [("pods", "a"), ("persistentvolumeclaims", "b")]
    assert read(content) == read(YAML)


def test_a_folder_is_read_in_order_without_its_other_files(tmp_path):
    for path, name in (("b.json", "b"), ("a.YML", "a"), ("c/d.yaml", "d"), (".git/e.yaml", "e"), ("f.md", "f")):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(json.dumps(pod(name)))
    assert [found.name for found in read_manifests([str(tmp_path)], print)] == ["a", "b", "d"]


def test_yaml_is_read_as_kubectl_reads_it(read):
    text = "metadata: {name: a, labels: &l {since: 2026-01-31, 1: b}}\ndata: {<<: *l, on: =}"
    assert read(f"apiVersion: v1\nkind: Secret\n{text}")[0][2]["metadata"] == {
        "labels": {"since": "2026-01-31", "1": "b"}
    }


def test_the_items_of_a_typed_list_get_its_kind(read):
    item = {key: pod()[key] for key in ("metadata", "spec")}
    assert read(json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [item]}))[0][:2] == ("pods", "web")


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
MISTAKES = {
    "no manifest": "# nothing\n",
    "line 3": "a: 1\npassword: canary\n b: [",
    "no --- between": YAML.replace("---\n", ""),
    "not a Kubernetes manifest": "replicas: 3",
    "not text": b"\x1f\x8b\x08\xff",
    "characters": "a: \x01",
    "does not fit its type": "a: !!int canary",
    "constructor": "a: !!python/name:os.getcwd ''",
    "nests more than 100 deep": "a: " + "[" * 101 + "]" * 101,
    "nest": "[" * 100_000,
    "aliases expand": LAUGHS,
    "its aliases": "&a [*a]",
    "kustomization": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
    "no metadata.name": manifest("Pod", None),
    "not a name": pod("a\x1b[2Jb"),
    "not a namespace's name": within("*", pod()),
    "containers is missing": manifest("Pod", "a", {}),
    r"requests, '1K' is not a quantity": pod(requests={"memory": "1K"}),
    "such as NaN": pod(requests={"cpu": float("inf")}),
    "needs the apiVersion v1": pod() | {"apiVersion": "apps/v1"},
    "cpu is negative": pod(requests={"cpu": -1}),
    "Expected `array": pod(containers="app"),
    "replicas is '-1'": workload(replicas=-1),
    "maxSurge": workload(strategy={"rollingUpdate": {"maxSurge": "many"}}),
    "needs the apiVersion apps/v1": workload() | {"apiVersion": "v1"},
    "'Terminated' is not a scope": quota({"pods": 1}, scopes=["Terminated"]),
    "not a label selector operator": global_quota({"pods": 1}, {"matchExpressions": [{"key": "a", "operator": "Is"}]}),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_with_its_file(read, cause):
    content = MISTAKES[cause]
    with pytest.raises(LedgerError, match=cause) as caught:
        read(json.dumps(content) if isinstance(content, dict) else content)
    assert "in.yaml" in str(caught.value) and "canary" not in str(caught.value)


def test_a_file_past_the_limit_is_refused(read):
    with pytest.raises(LedgerError, match="larger than 32 MiB"):
        read(b" " * (documents.LARGEST_FILE + 1))


def damaged(rng, value):
    if rng.random() < 0.04:
        return rng.choice([None, [], {}, "", "x", "50%", -1, 0, 2**70, 1.5, True, [None], [{}], "\ud800", float("nan")])
    if isinstance(value, dict):
        return {key: damaged(rng, inner) for key, inner in value.items() if rng.random() > 0.02}
    return [damaged(rng, item) for item in value] if isinstance(value, list) else value


def test_any_damage_gives_a_verdict_or_a_clear_error(sandbox):
    rng, readable = random.Random(8), []
    size, rolling = {"cpu": 1}, {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": "25%", "partition": 1}}
    samples = [
        pod("a", size, size, resources={"limits": size}),
        claim(),
        service(type="NodePort"),
        limit_range(max=size),
    ]
    samples += [
        quota({"cpu": 900}, scopes=["NotBestEffort"]),
        global_quota({"pods": 900}, {"matchLabels": {"a": "b"}}, {}),
    ]
    samples += [
        workload(kind, kind.lower(), replicas=2, strategy=rolling)
        for kind in ("Deployment", "DaemonSet", "Job", "CronJob")
    ]
    samples += [workload("StatefulSet", updateStrategy=rolling, volumeClaimTemplates=[claim()])]
    for document in (damaged(rng, sample) for sample in samples * 80):
        try:
            parse_manifest(document, "test")
            readable.append(document)
        except LedgerError as error:
            assert str(error).isprintable()
    assert len(sandbox.run("apply", *readable).json) == len(readable) > 200
    assert len(sandbox.run("check", *readable).json) == len(readable)
