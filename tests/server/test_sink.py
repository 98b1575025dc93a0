"""The audit sink over HTTP."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ledger.journal.database import Database
from ledger.recording.recorder import Recorder
from ledger.server.routes import LARGEST_POST
from ledger.server.sink import MOST_WAITING_POSTS
from ledger.times import now
from tests.server.servers import Server, certificate, created, event_list, in_posts
from tests.support import RECORDINGS, eventually
from tests.support.objects import pod, within
from tests.support.postgres import PASSWORD
from tests.support.recordings import events_of

INCIDENTS = events_of("incidents-1.34")
EKS_NAME = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"


def books(ledger, db):
    findings = ledger("findings", "--db", db, "-o", "json").json
    # Evidence is a list of positions, and those depend on how the events were split.
    return ledger("usage", "--db", db, "-o", "json").json, [row | {"evidence": None} for row in findings]


def entry_count(ledger, db):
    return ledger("sql", "--db", db, "-o", "json", "SELECT count(*) AS n FROM entries").json[0]["n"]


@pytest.fixture(scope="module")
def imported(ledger, tmp_path_factory):
    db = tmp_path_factory.mktemp("imported") / "ledger.db"
    assert ledger("import", "--db", db, RECORDINGS / "incidents-1.34" / "audit.log.gz").exit_code == 0
    usage, findings = books(ledger, db)
    assert findings and all(row["complete"] for row in usage)
    return usage, findings


def test_a_posted_log_equals_its_import_and_retries_add_nothing(ledger, database_url, tmp_path, imported):
    posts = in_posts(INCIDENTS, 40)
    with Server(tmp_path, database_url) as server:
        assert {server.post(events) for events in posts} == {200}
        assert books(ledger, database_url) == imported
        count = entry_count(ledger, database_url)
        assert {server.post(events) for events in (*posts, [])} == {200}
        server.stop()
    with Server(tmp_path, database_url) as server:
        assert server.post(posts[1]) == 200
    assert entry_count(ledger, database_url) == count
    assert ledger("verify", "--db", database_url).exit_code == 0


def test_two_servers_that_each_get_some_posts_in_any_order(ledger, postgres_url, tmp_path, imported):
    posts = in_posts(INCIDENTS, 25)
    random.Random(1).shuffle(posts)
    with Server(tmp_path, postgres_url) as one, Server(tmp_path, postgres_url) as other, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda n: (one, other)[n % 2].post(posts[n]), range(len(posts)))) == {200}
    assert books(ledger, postgres_url) == imported


def test_503_while_the_database_is_down_and_then_nothing_is_lost(ledger, private_postgres, tmp_path, imported):
    first, second, *rest = in_posts(INCIDENTS, 60)
    with Server(tmp_path, private_postgres.url) as server:
        assert server.post(first) == 200
        private_postgres.stop()
        code, status = server.call("POST", "/audit/default", event_list(second))
        assert (code, status["message"].partition(":")[0]) == (503, "nothing was recorded")
        assert [server.call("GET", path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
        assert server.samples("database_up") == [({}, 0)]
        private_postgres.start()
        assert server.call("GET", "/readyz")[0] == 200
        assert {server.post(events) for events in (second, *rest)} == {200}
        assert PASSWORD not in server.log_file.read_text() + status["message"]
    assert books(ledger, private_postgres.url) == imported


def test_a_full_backlog_is_503_and_sigterm_finishes_what_was_accepted(ledger, tmp_path):
    db = tmp_path / "ledger.db"
    writes = [created("pods", within("team", pod(f"p{n}")), now()) for n in range(MOST_WAITING_POSTS + 3)]
    with Server(tmp_path, db) as server, Database(db) as database, ThreadPoolExecutor(len(writes)) as pool:
        with Recorder(database, "default").locked():
            answers = [pool.submit(server.post, [event]) for event in writes]
            eventually(lambda: sum(answer.done() for answer in answers) == 3)
            server.process.terminate()
        codes = [answer.result() for answer in answers]
        assert server.process.wait(60) == 0
    assert sorted(codes) == [200] * MOST_WAITING_POSTS + [503] * 3
    stored = ledger("sql", "--db", db, "-o", "json", "SELECT source_id FROM entries WHERE type = 'write'").json
    accepted = [event["auditID"] for event, code in zip(writes, codes, strict=True) if code == 200]
    assert sorted(row["source_id"] for row in stored) == sorted(accepted)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    own, authority = certificate(folder, "sink"), certificate(folder, "clients")
    # As Notepad saves it.
    (folder / "tokens").write_bytes(f"\ufeff# teams\r\nred red-token\r\n\r\n{EKS_NAME}\teks-token \r\n".encode())
    flags = ["--tls-cert", own[0], "--tls-key", own[1], "--tokens", folder / "tokens", "--client-ca", authority[0]]
    with Server(folder, folder / "ledger.db", *flags, trust=own[0]) as server:
        server.db, server.green = folder / "ledger.db", certificate(folder, "green", authority)
        yield server


GOOD = json.dumps(event_list(INCIDENTS[:20])).encode()


@pytest.mark.parametrize(
    ("cluster", "token", "body", "code", "words"),
    [
        ("red", None, GOOD, 401, "give a bearer token"),
        ("red", "red-tokeN", GOOD, 401, "not known"),
        ("red", "eks-token", GOOD, 403, "another cluster"),
        ("sandbox", "red-token", GOOD, 403, "another cluster"),
        ("red", "red-token", GOOD[:-200], 400, "cut short"),
        ("red", "red-token", b"", 400, "no EventList"),
        ("red", "red-token", b"\xff\xfe", 400, "no EventList"),
        ("red", "red-token", b'{"kind": "PodList", "items": []}', 400, "no EventList"),
        ("red", "red-token", b'{"items": [1, {"a": "canary-never-stored"}]}', 400, "no audit event"),
        ("red", "red-token", b'{"items": [' + b"[" * 100_000 + b"]" * 100_000 + b"]}", 400, "no EventList"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_post_is_refused_and_records_nothing(ledger, guarded, cluster, token, body, code, words):
    before = entry_count(ledger, guarded.db)
    got, status = guarded.call("POST", f"/audit/{cluster}", body, token)
    assert (got, status["code"]) == (code, code) and words in status["message"]
    assert entry_count(ledger, guarded.db) == before
    assert not any(secret in guarded.log_file.read_text() for secret in ("canary", "red-tok", "eks-token"))


def test_an_oversized_body_is_refused_before_it_is_read(ledger, guarded):
    before = entry_count(ledger, guarded.db)
    code, status = guarded.call("POST", "/audit/red", None, "red-token", {"Content-Length": str(LARGEST_POST + 1)})
    assert (code, status["message"]) == (413, "the body is larger than 32 MiB")
    with closing(guarded.connect()) as connection:
        pieces = (b" " * 2**20 for _ in range(33))
        connection.request("POST", "/audit/red", pieces, {"Authorization": "Bearer red-token"})
        assert connection.getresponse().status == 413
    assert entry_count(ledger, guarded.db) == before


def test_a_token_or_a_certificate_writes_to_its_own_cluster(ledger, guarded, tmp_path):
    assert guarded.post(INCIDENTS[:20], EKS_NAME, token="eks-token") == 200
    assert guarded.post(INCIDENTS[:20], "green", identity=guarded.green) == 200
    assert guarded.post(INCIDENTS[:20], "red", identity=guarded.green) == 403
    with pytest.raises(OSError):
        guarded.post(INCIDENTS[:20], "red", identity=certificate(tmp_path, "red"))
    assert {row["cluster"] for row in ledger("log", "--db", guarded.db, "-o", "json").json} == {EKS_NAME, "green"}
    assert guarded.call("POST", "/admit/red", {}, "red-token")[0] == 404


def test_an_open_server_on_loopback(ledger, tmp_path):
    db = tmp_path / "ledger.db"
    index, lost = next((n, e) for n, e in enumerate(INCIDENTS) if e["objectRef"]["resource"] == "pods")
    events = [*INCIDENTS[:index], lost | {"stageTimestamp": "yesterday"}, *INCIDENTS[index + 1 :]]
    with Server(tmp_path, db) as server:
        assert [server.post(events, name) for name in ("sandbox", "", "a%00b", "x" * 254)] == [403, 404, 404, 404]
        assert server.post(events, headers={"Origin": "https://page.example"}) == 403
        assert entry_count(ledger, db) == 0
        assert server.post(events) == 200
        count = entry_count(ledger, db)
        assert server.post(events) == 200
        assert entry_count(ledger, db) == count
        marked = {labels["namespace"] for labels, complete in server.samples("complete") if not complete}
    usage = ledger("usage", "--db", db, "-o", "json").json
    assert marked == {row["namespace"] for row in usage if not row["complete"]} == {lost["objectRef"]["namespace"]}


@pytest.mark.parametrize(
    ("flags", "tokens", "words"),
    [
        (["--host", "0.0.0.0"], None, "give --tokens or --client-ca"),
        (["--tokens", "tokens"], None, "cannot read the tokens"),
        (["--tokens", "tokens"], "# none\n", "holds no tokens"),
        (["--tokens", "tokens"], "s3cret\n", "tokens:1: write a cluster's name"),
        (["--tokens", "tokens"], "a s3cret\nb s3cret\n", "tokens:2: another cluster has the same token"),
        (["--tokens", "tokens"], "sandbox s3cret\n", "only for `ledger apply`"),
        (["--tls-cert", "tokens"], "s3cret", "must be a PEM certificate"),
        (["--client-ca", "tokens"], "", "need --tls-cert"),
        (["--anonymous-webhook"], None, "needs --webhook"),
    ],
)
def test_bad_flags_start_nothing(ledger, tmp_path, monkeypatch, flags, tokens, words):
    monkeypatch.chdir(tmp_path)
    if tokens is not None:
        (tmp_path / "tokens").write_text(tokens)
    result = ledger("serve", "--port", 0, *flags)
    assert result.exit_code == 2 and words in result.stderr and "s3cret" not in result.stderr
    assert not (tmp_path / "ledger.db").exists()
