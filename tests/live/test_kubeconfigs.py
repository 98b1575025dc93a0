"""The same kubeconfig and flags take the ledger and kubectl to the same cluster, as the same user."""

import base64
import json
import os
import random
import re
import shutil
import socket
import subprocess
import time

import pytest

from ledger import Ledger, LedgerError
from ledger.sources.live.api import Api
from ledger.sources.live.client import kubeconfig
from tests.live.cluster import CANARY, Namespace, rows
from tests.live.kubeconfigs import identity
from tests.support import eventually, free_port
from tests.support.authority import SERVER_NAME


def encoded(file):
    return base64.b64encode(file.read_bytes()).decode()


def merge(desk, *files):
    desk.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))


@pytest.fixture(scope="module")
def tenant(control_plane):
    """A namespace, and the service account that may read only that one."""
    namespace = Namespace(control_plane, {"pods": "5"})
    namespace.kubeconfig_with_rights("resourcequotas", "pods")
    return namespace.name, f"system:serviceaccount:{namespace.name}:reader"


def test_the_first_file_to_set_the_current_context_wins(desk, tenant):
    silent = desk.write(file="silent", name="silent", current_context="")
    first, second = (desk.write({"token": f"token-team-{one}-ci"}, file=one, name=one) for one in "ab")
    (empty := desk.folder / "empty").touch()
    merge(desk, "", desk.folder / "missing", empty, silent, first, second, first)

    assert desk.agreed_user()["username"] == "team-a-ci"
    assert desk.agreed_user("--context", "b", context="b")["username"] == "team-b-ci"
    assert desk.agreed_user("--kubeconfig", second, kubeconfig=str(second))["username"] == "team-b-ci"
    assert [row["cluster"] for row in rows("usage", "--live", "-n", tenant[0])] == ["a"]


def test_the_first_file_to_give_a_name_wins_whole(desk):
    elsewhere = {"server": f"https://127.0.0.1:{free_port()}"}
    second = desk.write({"token": "token-team-b-ci", "as": "someone"}, elsewhere, file="b", context={"namespace": "b"})
    merge(desk, desk.write({"token": "token-team-a-ci"}, file="a"), second)
    assert (desk.agreed_user()["username"], Api().namespace) == ("team-a-ci", "default")


def test_a_relative_path_starts_from_its_own_file(desk):
    clusters = desk.write(server={"certificate-authority": "ca.crt"}, file="one/config", users=None)
    users = desk.write({"tokenFile": "token"}, file="two/config", clusters=None, contexts=None)
    shutil.copy(desk.plane.dir / "certs/apiserver.crt", desk.folder / "one/ca.crt")
    (desk.folder / "two/token").write_text("token-team-a-ci\n")
    merge(desk, clusters, users)
    assert desk.agreed_user()["username"] == "team-a-ci"


def test_the_home_folders_file_is_read_only_without_the_variable(desk):
    desk.write(file=".kube/config")
    desk.setenv("KUBECONFIG", "")
    assert desk.agreed_user()["username"] == "admin"
    # kubectl does not expand the tilde.
    merge(desk, "~/.kube/config", desk.write({"token": "token-team-a-ci"}))
    assert desk.agreed_user()["username"] == "team-a-ci"


def test_what_version_1_also_took_works_where_kubectl_finds_no_file(desk):
    clusters, users = desk.write(file="one", users=None), desk.write({"token": "token-team-a-ci"}, file="two")
    desk.setenv("KUBECONFIG", "~/two")
    for api in (Api(), Api("~/two"), Api(f"{clusters}{os.pathsep}{users}")):
        assert identity(api)["username"] == "team-a-ci"


def test_a_large_answer_is_read(desk):
    """The API server compresses those of over 128 kB, and sends them in chunks if they are still long."""
    text = random.Random(1).randbytes(100_000).hex()
    path = f"/api/v1/namespaces/{desk.plane.new_namespace()}/configmaps"
    desk.plane.must("POST", path, {"metadata": {"name": "large"}, "data": {"text": text}})
    desk.write()
    assert text.encode() in Api().get(path)


def test_a_short_flag_may_have_an_equals_sign(desk, tenant, ledger):
    desk.write()
    assert tenant[0] in desk.kubectl("get", "quota", f"-n={tenant[0]}", "-o=json").stdout
    figures = json.loads(ledger("usage", "--live", f"-n={tenant[0]}", "-o=json").stdout)
    assert {figure["namespace"] for figure in figures} == {tenant[0]}


def test_a_file_as_kubectl_writes_it(desk):
    desk.write(name="2026-01-31")
    desk.kubectl("config", "set-credentials", "other", "--exec-command=none", "--exec-api-version=none")
    assert "null" in (desk.folder / "config").read_text()
    assert desk.agreed_user()["username"] == "admin"


def test_certificates_from_an_older_authority(desk, authority):
    certificate, key = authority.issue("carol")
    server = {"certificate-authority": None, "certificate-authority-data": encoded(authority.file)}
    server |= {"tls-server-name": SERVER_NAME, "server": f"https://127.0.0.1:{desk.plane.port}/"}
    for user in (
        {"client-certificate": str(certificate), "client-key": str(key)},
        {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)} | desk.plugin("exit 1"),
    ):
        desk.write(user, server)
        assert (desk.agreed_user()["username"], desk.runs) == ("carol", 0)


@pytest.mark.filterwarnings("error")
def test_a_server_is_trusted_only_as_the_kubeconfig_says(desk, authority):
    for server in ({"certificate-authority": None}, {"certificate-authority": str(authority.file)}):
        desk.write(server=server)
        assert "certificate verify failed" in desk.refusal()
    desk.write(server={"tls-server-name": "another.test"})
    assert "another.test" in desk.refusal()
    desk.write(server={"certificate-authority": None, "insecure-skip-tls-verify": True})
    assert desk.agreed_user()["username"] == "admin"


def test_no_token_leaves_the_machine_unencrypted(desk, relay):
    desk.write(server={"server": f"0.0.0.0:{relay.server_port}"})  # It leads here, but is no loopback address.
    relay.refuse = lambda path: 401
    desk.refusal()
    assert {(headers["User-Agent"][:7], headers["Authorization"]) for _, headers in relay.requests} == {
        ("kubectl", None),
        ("quota-l", None),
    }


def test_impersonation_in_the_kubeconfig_and_in_flags(desk):
    acting = {"as": "zoë", "as-groups": ["a", "b, c"], "as-uid": "7", "as-user-extra": {"acme.io/why": ["e", "f"]}}
    desk.write({"token": "token-admin"} | acting)
    groups = ["a", "b, c", "system:authenticated"]
    assert desk.agreed_user() == {"username": "zoë", "uid": "7", "groups": groups, "extra": {"acme.io/why": ["e", "f"]}}
    assert desk.agreed_user("--as=bob", as_user="bob")["username"] == "bob"
    assert desk.agreed_user("--as-group=d", "--as-uid=8", as_groups=["d"], as_uid="8")["groups"][0] == "d"


@pytest.mark.parametrize("command", [["usage", "--live"], ["findings", "--live"], ["watch", "--once"]])
def test_all_namespaces_never_settles_for_one(desk, tenant, ledger, command):
    name, reader = tenant
    desk.write(context={"namespace": name})
    asked = (*command, "--db", desk.folder / "ledger.db", "--as", reader)

    assert f"only namespace {name} is read" in ledger(*asked).stderr
    assert "Forbidden" in desk.kubectl("get", "quota", "-A", "--as", reader).stderr
    for flags in (["-A"], ["-n", name, "--all-namespaces"]):
        result = ledger(*asked, *flags)
        assert (result.exit_code, "in all namespaces" in result.stderr) == (2, True)


def test_all_namespaces_wins_over_one(desk, tenant, ledger):
    desk.write()
    assert tenant[0] in desk.kubectl("get", "quota", "-n", "default", "-A").stdout
    assert ledger("watch", "--once", "--db", db := desk.folder / "ledger.db", "-n", tenant[0]).exit_code == 0
    for command in ("usage", "log", "report", "recommend"):
        assert tenant[0] in ledger(command, "--db", db, "-n", "default", "-A").stdout


def test_the_library_takes_the_same_arguments(desk, tenant):
    desk.write(context={"namespace": tenant[0]})
    who = {"as_user": tenant[1], "as_groups": ["a"], "as_uid": "1", "request_timeout": "30s"}
    assert {figure.namespace for figure in Ledger.live(**who).usage()} == {tenant[0]}
    books = Ledger(desk.folder / "ledger.db", create=True, lazy=True)
    for ask in (Ledger.live(all_namespaces=True, **who).usage, lambda: books.watch(all_namespaces=True, **who)):
        with pytest.raises(LedgerError, match="in all namespaces"):
            ask()


def test_printed_commands_reach_the_same_cluster_as_the_same_user(desk, ledger):
    namespace = Namespace(desk.plane, {"pods": "2"})
    namespace.add_pod("web")
    namespace.fail_a_write("web")
    decoy = desk.write(server={"server": f"https://127.0.0.1:{free_port()}"}, file="decoy", name="decoy")
    merge(desk, decoy, desk.write(name="the real one"))
    flags = ["--context", "the real one", "--as", "on-call", "--as-group", "system:masters", "--request-timeout", 30]
    desk.setenv("PATH", os.pathsep.join([str(desk.plane.bin), os.environ["PATH"]]))

    screen = ledger("explain", "--live", "--settle=1ms", "-n", namespace.name, *flags).stdout
    commands = re.findall(r"^ +(kubectl .*)", re.sub(r"\\\n +", "", screen), re.M)
    (finding,) = rows("findings", "--live", "--settle=1ms", "-n", namespace.name, *flags)
    assert len(commands) == 2 and all(command in finding["advice"] for command in commands)
    overview = ledger("explain", "--live", "--settle=0", "-A", *flags).stdout
    assert "--live --context 'the real one' --as on-call --as-group system:masters --request-timeout 30s\n" in overview

    subprocess.run(["bash", "-ec", "\n".join(commands)], check=True, capture_output=True)
    eventually(lambda: str(namespace.reported()["compute", "pods"]) == "1")
    assert desk.plane.audit_log.read_text().count('"impersonatedUser":{"username":"on-call"') == 2


@pytest.mark.parametrize("timeout", ["1", "200ms"])
def test_a_server_that_never_answers_is_given_up_on(desk, timeout):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        desk.write(server={"server": f"https://127.0.0.1:{silent.getsockname()[1]}"})
        started = time.monotonic()
        assert "timed out" in desk.refusal("--request-timeout", timeout)
    assert time.monotonic() - started < 9


def test_a_timeout_does_not_cut_a_watch_short(desk, tenant):
    desk.write()
    query = {"watch": "true", "resourceVersion": "0", "timeoutSeconds": "2"}
    with Api(request_timeout=10**6).stream(f"/api/v1/namespaces/{tenant[0]}/pods", query, "*/*", 30) as lines:
        assert list(lines) == []


def test_a_pod_uses_its_service_account_and_follows_its_token(desk, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", desk.folder)
    desk.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    desk.setenv("KUBERNETES_SERVICE_PORT", str(desk.plane.port))
    shutil.copy(desk.plane.dir / "certs/apiserver.crt", desk.folder / "ca.crt")
    for name, text in {"token": "token-team-a-ci", "namespace": "team-a", "config": ""}.items():
        (desk.folder / name).write_text(text)

    api = Api()
    assert (identity(api)["username"], api.namespace, api.cluster) == ("team-a-ci", "team-a", None)
    (desk.folder / "token").write_text("token-team-b-ci")
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 61)
    eventually(lambda: identity(api)["username"] == "team-b-ci", timeout=10)


@pytest.mark.parametrize(
    ("written", "flags", "complaint"),
    [
        ({"current_context": None}, ["--context=other"], "there is no context 'other'"),
        ({"context": {"cluster": "other"}, "clusters": 7}, [], "is not a valid kubeconfig"),
        ({"user": {"token": [CANARY]}}, [], "in user 'lab', is not a valid kubeconfig"),
        ({"user": {"token": f"{CANARY}\nmore"}}, [], "line break"),
        ({"user": {"tokenFile": "gone"}}, [], "cannot read the token file"),
        ({"user": {"client-certificate-data": CANARY, "client-key-data": CANARY}}, [], "is not base64"),
        ({"user": {"client-certificate-data": "AAAA", "client-key-data": "AAAA"}}, [], "PEM pair"),
        ({"user": {}}, [], "got no credentials"),
        ({"user": {"auth-provider": {"name": "oidc", "config": {"id-token": CANARY}}}}, [], "gave no token"),
        ({"server": {"certificate-authority": "gone"}}, [], "cannot read the certificate-authority"),
        ({"server": {"certificate-authority": "config"}}, [], "holds no PEM certificate"),
        ({"server": {"server": f"https://me:{CANARY}@127.0.0.1:port"}}, [], "has no server such as"),
        ({"server": {"proxy-url": f"ftp://me:{CANARY}@127.0.0.1"}}, [], "proxy-url is not a proxy's URL"),
        ({}, ["--as-group=a"], "also name a user"),
        ({}, ["--as=a\nb"], "line break"),
        ({}, ["--request-timeout=soon"], "is not a duration"),
    ],
)
def test_what_kubectl_refuses_gets_one_sentence(desk, written, flags, complaint):
    desk.write(**written)
    assert complaint in desk.refusal(*flags)


def test_a_lack_of_the_right_to_impersonate_is_named(desk, tenant):
    desk.write({"token": desk.plane.token_for(tenant[0], "reader")})
    assert "may not act as another user" in desk.refusal("--as=admin")


def test_no_cluster_is_guessed(desk, ledger):
    """Here kubectl tries localhost:8080."""
    desk.write(current_context=None)
    assert "sets no current-context" in ledger("usage", "--live").stderr
    desk.write(context={"cluster": "other"})
    assert "there is no cluster 'other'" in ledger("usage", "--live").stderr
