"""`--auth kubernetes` against a real API server, under the auditor's role on PostgreSQL; and `--live`."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psycopg
import pytest

from ledger.web.api import ROUTES
from ledger.web.routes import MOST_IN_HAND
from tests.server.servers import certificate
from tests.support import eventually
from tests.support.objects import quota
from tests.support.postgres import fresh_database, users_in_roles
from tests.support.recordings import ask, log_of, succeed
from tests.web.neighbours import neighbours_log
from tests.web.sites import Site, words_of


def account(plane, namespace, name, may_list=""):
    plane.must("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": name}})
    if may_list:
        role = {
            "metadata": {"name": name},
            "rules": [{"apiGroups": [""], "resources": may_list.split(), "verbs": ["list"]}],
        }
        plane.must("POST", f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles", role)
        plane.kubectl(
            "-n",
            namespace,
            "create",
            "rolebinding",
            name,
            f"--role={name}",
            f"--serviceaccount={namespace}:{name}",
            check=True,
        )
    return plane.token_for(namespace, name)


@pytest.fixture(scope="module")
def world(control_plane, postgres_server, tmp_path_factory):
    plane, folder = control_plane, tmp_path_factory.mktemp("site")
    ours, theirs, home = (plane.new_namespace() for _ in range(3))
    tokens = {name: account(plane, name, "team", "pods resourcequotas") for name in (ours, theirs)}
    kubeconfig = plane.kubeconfig_for(token=account(plane, home, "web"))
    plane.kubectl(
        "create",
        "clusterrolebinding",
        home,
        "--clusterrole=system:auth-delegator",
        f"--serviceaccount={home}:web",
        check=True,
    )
    with fresh_database(postgres_server) as db:
        for cluster in ("lab", "far-away"):
            succeed(db, "import", neighbours_log(folder, ours, theirs), "--cluster", cluster)
        cert, key = certificate(folder, "web")
        flags = ("--auth", "kubernetes", "--kubeconfig", kubeconfig, "--tls-cert", cert, "--tls-key", key)
        with users_in_roles(db) as (_, auditor), Site(folder, auditor, *flags, trust=cert) as site:
            yield SimpleNamespace(**locals())


def every_route(namespace):
    pages = [f"/namespaces/{namespace}{rest}" for rest in ("", "/report", "/quota/red", "/pod/our-0")]
    return [*pages, f"/?namespace={namespace}", *(f"/api/v1/{route}?namespace={namespace}" for route in ROUTES)]


def test_with_no_token_that_the_cluster_knows_every_route_gives_401(world):
    for path in ["/", "/findings/000000000000", *every_route(world.ours)]:
        for token in (None, "made-up"):
            answer = world.site.get(path, token)
            assert (answer.code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert [world.site.get(path).code for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize("team", ["ours", "theirs"])
def test_each_team_sees_its_own_namespace_and_nothing_of_the_other(world, team):
    own, other, word = (world.ours, world.theirs, "secret") if team == "ours" else (world.theirs, world.ours, "our-")
    token = world.tokens[own]
    answers = [*world.site.crawl("/", token).values()]
    answers += [
        world.site.get(f"/api/v1/{route}{query}", token) for route in ROUTES for query in ("", f"?namespace={own}")
    ]
    assert len(answers) > 15
    assert {answer.code for answer in answers} == {200}
    assert "1 namespace " in words_of(answers[0].text)
    told = "\n".join(f"{answer.text} {answer.headers}" for answer in answers)
    assert re.findall(f".{{0,60}}(?:{other}|{word}|far-away).{{0,40}}", told) == []
    assert world.site.get(f"/api/v1/usage?namespace={own}", token).text.count(f'"{own}"') == 2


def test_what_is_not_yours_is_refused_alike_whether_or_not_it_exists(world):
    def answers(paths, name):
        found = (world.site.get(path, world.tokens[world.ours]) for path in paths)
        return [(answer.code, words_of(answer.text).replace(name, "")) for answer in found]

    refused = answers(every_route(world.theirs), world.theirs)
    assert refused == answers(every_route("no-such"), "no-such")
    assert {code for code, _ in refused} == {403}
    assert {code for code, _ in answers(["/?cluster=far-away", "/api/v1/usage?cluster=no-such"], "")} == {403}
    theirs = next(one["id"] for one in ask(world.db, "findings", "--cluster=lab") if one["namespace"] == world.theirs)
    ways = ["/findings/{}", "/?q={}", "/api/v1/explain?subject={}", f"/namespaces/{world.ours}/finding/{{}}"]
    subjects = ["/?q={}", "/api/v1/explain?subject={}", f"/namespaces/{world.ours}/{{}}"]
    for paths, real, unreal in (
        (ways, theirs, "0" * 12),
        (subjects, f"namespace/{world.theirs}", "namespace/no-such"),
        (subjects, "pod/secret-2", "pod/no-such"),
        (["/?q={}"], "secret-q", "no-such"),
    ):
        assert answers(map(str.format, paths, [real] * 4), real) == answers(
            map(str.format, paths, [unreal] * 4), unreal
        )


def test_it_takes_the_right_to_list_both_kinds(world):
    token = account(world.plane, world.ours, "half", "pods")
    assert world.site.get(f"/namespaces/{world.ours}", token).code == 403
    assert "no namespace that you may see" in world.site.get("/", token).text


def test_a_reader_of_the_whole_cluster_gets_the_command_s_answer_for_that_cluster_alone(world):
    for route in ROUTES:
        assert json.loads(world.site.get(f"/api/v1/{route}", "token-admin").text) == ask(
            world.db, route, "--cluster=lab"
        )


def test_requests_beyond_the_bound_are_refused_while_the_others_wait(world):
    with psycopg.connect(world.db) as blocker, ThreadPoolExecutor(MOST_IN_HAND + 3) as clients:
        blocker.execute("LOCK clusters")
        waiting = [
            clients.submit(world.site.get, "/api/v1/log?limit=1", "token-admin") for _ in range(MOST_IN_HAND + 3)
        ]
        eventually(lambda: sum(one.done() for one in waiting) == 3)
        assert world.site.get("/healthz").code == 200
        blocker.rollback()
    assert sorted(one.result().code for one in waiting) == [200] * MOST_IN_HAND + [503] * 3


def test_a_revoked_binding_ends_access_within_a_minute_and_an_unasked_cluster_lets_nobody_in(world):
    token, path = world.tokens[world.theirs], f"/api/v1/usage?namespace={world.theirs}"
    assert world.site.get(path, token).code == 200
    world.plane.kubectl("-n", world.theirs, "delete", "rolebinding", "team", check=True)
    eventually(lambda: world.site.get(path, token).code == 403, timeout=60, pause=0.5)
    assert world.site.get("/api/v1/usage", token).text == "[]\n"
    world.plane.kubectl("delete", "clusterrolebinding", world.home, check=True)
    newcomer = account(world.plane, world.ours, "new", "pods resourcequotas")
    time.sleep(1)
    assert {world.site.get(path, newcomer).code for path in ["/", *every_route(world.ours)]} == {503}


def test_a_live_site_needs_only_a_kubeconfig(control_plane, tmp_path):
    namespace = control_plane.new_namespace()
    control_plane.must("POST", f"/api/v1/namespaces/{namespace}/resourcequotas", quota({"count/configmaps": "7"}, "q"))
    kubeconfig = control_plane.kubeconfig_for(
        token=account(control_plane, namespace, "me", "pods resourcequotas configmaps"), namespace=namespace
    )
    with Site(tmp_path, tmp_path / "none.db", "--live", "--kubeconfig", kubeconfig) as site:
        assert f"/namespaces/{namespace}" in site.get("/").text
        assert re.search(r"count/configmaps \d of 7", words_of(site.get(f"/namespaces/{namespace}/quota/q").text))
        assert "may not list Deployments" in site.get("/").text
        assert site.get(f"/namespaces/{namespace}?at=1h").code == 400


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "give --auth kubernetes"),
        (["--live", "--auth", "kubernetes"], "give a database with --auth"),
        (["--context", "lab"], "no effect without --live or --auth"),
        (["--auth", "kubernetes", "--kubeconfig"], "say with --cluster which books"),
    ],
)
def test_it_does_not_start_where_it_could_show_too_much(ledger, control_plane, tmp_path, flags, cause):
    succeed(db := tmp_path / "ledger.db", "import", log_of("field/zero-cost"), "--cluster", "prod")
    done = ledger("web", "--db", db, *flags, *[control_plane.kubeconfig] * (flags[-1] == "--kubeconfig"))
    assert (done.exit_code, cause in done.stderr) == (2, True)
