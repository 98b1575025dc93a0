"""A dump is one snapshot, its empty lists are evidence, and its other files are passed over."""

import gzip
import json

import pytest

from ledger.sources.importer import import_inputs
from tests.sources.forms import as_bytes, as_yaml, compact, event, lines, pod, read, stamp
from tests.sources.test_snapshots import a_list, claims, thing
from tests.sources.test_unpacking import tar


def typed(kind, *items, api_version="v1"):
    return {"kind": f"{kind}List", "apiVersion": api_version, "metadata": {}, "items": list(items) or None}


def quota(namespace, second=1200):
    made = thing("ResourceQuota", "all", namespace, spec={"hard": {"pods": "9", "services": "9"}})
    made["metadata"]["creationTimestamp"] = stamp(second)
    return typed("ResourceQuota", made)


LISTS = {
    ("shop", "pods"): typed("Pod", pod("web")),
    ("shop", "services"): typed("Service"),
    ("shop", "resourcequotas"): quota("shop"),
    ("bank", "pods"): typed("Pod") | {"items": []},
    ("bank", "resourcequotas"): quota("bank"),
}
FIGURES = {"bank/pods": "0", "bank/services": None, "shop/pods": "1", "shop/services": "0"}
CLUTTER = {
    "logs/current.log": f'{stamp(1)} {{"level":"info"}}\n{stamp(2)} ready\n',
    "logs/previous.log": "",
    "ci/logs.txt": f"DEBUG fixture: {compact(event(3))}\n",
    "master/apiserver.log": lines([{"ts": 1.5, "caller": "status.go:71", "auditID": "id-2"}]),
    "metrics.json": '{"metadata":{"a":1},"items":[1,2]}',
    "audit_logs/oauth-apiserver/audit.log": lines([event(-9000), event(9000)]),
    "static-pods/etcd.yaml": as_yaml({**pod("etcd"), "metadata": {"name": "etcd", "namespace": "other"}}),
    "namespaces/shop/pods/gone/gone.yaml": as_yaml(pod("gone")),
    "sosreport.tar": tar({"uptime": "3 days"}),
}
LAYOUTS = {
    "cluster-info": {f"{space}/{kind}.json": json.dumps(one, indent=4) for (space, kind), one in LISTS.items()},
    "must-gather": {f"namespaces/{space}/core/{kind}.yaml": as_yaml(one) for (space, kind), one in LISTS.items()},
    "support-bundle": {f"cluster-resources/{kind}/{space}.json": compact(one) for (space, kind), one in LISTS.items()},
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files, folder="dump"):
        for name, content in files.items():
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_bytes(as_bytes(content))

    return write


def complete_figures(ledger, *flags):
    rows = ledger("usage", "-o", "json", *flags).json
    return {f"{row['namespace']}/{row['resource']}": row["used"] if row["complete"] else None for row in rows}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_dump_is_one_snapshot_and_one_line_for_the_rest(ledger, write, layout):
    write(LAYOUTS[layout] | CLUTTER)
    done = ledger("import", "dump")
    assert done.exit_code == 0
    recorded, passed_over = done.stdout.splitlines()
    assert recorded.startswith("dump: batch 1 ")
    assert recorded.endswith(f"(a snapshot at {stamp(1200)}).")
    assert passed_over.startswith("dump: passed over 7 files")
    assert complete_figures(ledger) == FIGURES
    assert ledger("sql", "SELECT name FROM entries WHERE resource = 'pods'", "-o", "json").json == [{"name": "web"}]


def test_one_look_at_a_packed_dump_leaves_its_logs_out(ledger, write):
    files = LAYOUTS["must-gather"] | CLUTTER | {"audit_logs/kube-apiserver/audit.log": lines([event(1300)])}
    write({"dump.tgz": gzip.compress(tar({f"must-gather/{name}": one for name, one in files.items()}))}, ".")
    assert complete_figures(ledger, "--snapshot", "dump.tgz") == FIGURES


def test_a_null_list_among_others_in_one_file(ledger, write):
    write({"both.json": lines([a_list(pod("web"), *quota("shop")["items"]), typed("Service")])}, ".")
    assert complete_figures(ledger, "--snapshot", "both.json") == {"shop/pods": "1", "shop/services": None}


def test_a_folder_that_only_shares_a_namespaces_name_places_no_empty_list(ledger, write):
    write({"shop/services.json": compact(typed("Service")), "shop/all.json": lines([quota("shop"), quota("bank")])})
    assert set(complete_figures(ledger, "--snapshot", "dump").values()) == {None}


def test_dumps_of_two_days_stay_two_snapshots(ledger, write):
    write(LAYOUTS["cluster-info"], "days/monday")
    later = {"shop/pods.json": compact(typed("Pod")), "bank/resourcequotas.json": compact(quota("bank", 90_000))}
    write(LAYOUTS["cluster-info"] | later, "days/tuesday")
    assert [summary.name for summary in import_inputs("ledger.db", "days")] == ["days/monday", "days/tuesday"]
    assert complete_figures(ledger, "--at", stamp(1200))["shop/pods"] == "1"
    assert complete_figures(ledger)["shop/pods"] == "0"


def test_whole_snapshots_in_one_folder_keep_their_own_times(write):
    write({name: compact(a_list(pod("a", name), *quota(name, n)["items"])) for n, name in enumerate(["a", "b"])})
    assert len({summary.batches[0].until for summary in import_inputs("ledger.db", "dump")}) == 2


def test_a_cut_list_in_a_dump_is_an_error_and_no_flag_vouches_for_it(ledger, write):
    files = LAYOUTS["cluster-info"]
    write(files | {"shop/pods.json": files["shop/pods.json"][:300]})
    done = ledger("import", "dump", "-A", "--kinds", "pods")
    assert (done.exit_code, "dump/shop/pods.json:" in done.stderr) == (2, True)
    assert complete_figures(ledger) == FIGURES | {"shop/pods": None}


def test_a_log_that_begins_with_other_logs_lines_is_not_passed_over(write):
    write({"000000": f"{stamp(0)} authenticator: granted {'.' * 500}\n" * 2000 + f"{stamp(1)} {compact(event(1))}\n"})
    (summary,) = import_inputs("ledger.db", "dump")
    assert (summary.batches[0].added, summary.problems) == (1, [])


@pytest.mark.parametrize("spell", [lambda one: json.dumps(one, indent=4) + "\n", lambda one: "---\n" + as_yaml(one)])
def test_cluster_info_dump_on_standard_output(spell):
    def of_namespace(service, *pods):
        apps = [typed(kind, api_version="apps/v1") for kind in ("DaemonSet", "Deployment", "ReplicaSet")]
        lists = [typed("Event"), typed("ReplicationController"), typed("Service", *service), *apps, typed("Pod", *pods)]
        return "".join(map(spell, lists))

    marks = "logs for container app of pod shop/web ====\n"
    log = f"==== START {marks}{lines([event(1), a_list(pod('quoted'))])}{{ no newline==== END {marks}"
    nodes = spell(typed("Node", thing("Node", "a", status={"images": ["x" * 200]})))
    text = nodes + of_namespace([], pod("web")) + log + of_namespace([thing("Service", "db", "bank")])
    got = read(text, block=97)
    assert got.report.problems == []
    listed = claims(got.observations)
    assert [(listed[name]["pods"], listed[name]["services"]) for name in ("shop", "bank")] == [
        (["web"], []),
        ([], ["db"]),
    ]
    assert "cut short" in read(text[: text.index("no newline")]).report.problems[-1]


def test_beside_a_log_each_file_keeps_its_own_time_and_an_unread_one_is_an_error(ledger, write):
    lists = {"shop.json": typed("Pod", pod("web", second=5)), "bank.json": typed("Pod", pod("x", "bank", 3000))}
    write({name: compact(one) for name, one in lists.items()} | {"logs.txt": lines([event(600)]), "2.log": bytes(4096)})
    done = ledger("import", "dump")
    assert (done.exit_code, done.stderr.count("Error: dump/2.log")) == (2, 1)
    assert [f"a snapshot at {stamp(second)}" in done.stdout for second in (5, 3000)] == [True, True]
