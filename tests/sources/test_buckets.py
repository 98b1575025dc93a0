"""Logs in a bucket, on a real server, imported on a schedule. Only the clock and the faults are made up.

A failure's seed is in its test's name. LEDGER_TEST_SEEDS=100 draws more.
"""

import gzip
import os
import random
import sys
from collections import defaultdict
from contextlib import contextmanager, suppress

import pytest

from ledger import Ledger
from ledger.errors import LedgerError
from ledger.journal.cursors import has_live_source
from ledger.journal.database import Database
from ledger.times import HOUR, MINUTE, SECOND, format_time
from tests.sources import forms, stores
from tests.support import free_port
from tests.support.clouds import BUCKET
from tests.support.feeding import Crash, views
from tests.support.recordings import ask, lasting, lines_of, log_of, snapshot_of, succeed
from tests.support.simulation import START, NamespaceHistory

SEEDS = range(int(os.environ.get("LEDGER_TEST_SEEDS", 1)))
INCIDENTS = "incidents-1.30"


@pytest.fixture
def db(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture
def clock(monkeypatch):
    """`clock(at)` sets the time of the runs that follow."""

    def set_to(at):
        for module in ("importer", "extent"):
            monkeypatch.setattr(f"ledger.sources.{module}.now", lambda: at)

    return set_to


def creates(*seconds):
    return forms.lines(map(forms.event, seconds))


def vouched(db, url, **flags):
    """After one more run, in the seconds of `creates`."""
    with Ledger(db, create=True) as books:
        (settled,) = books.import_files(url, **flags)[-1].bucket.clusters
    return settled.vouched_until and (settled.vouched_until - forms.moment(0)) // SECOND


def put_shards(bucket):
    for shard in range(2):
        bucket.put(f"2026/12/{shard}.gz", gzip.compress(b"".join(lines_of(INCIDENTS)[shard::2])))


def answers(db):
    return ask(db, "usage", "--at", "2026-12-25T12:14:00Z"), lasting(ask(db, "findings"))


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    succeed(db := tmp_path_factory.mktemp("right") / "ledger.db", "import", log_of(INCIDENTS))
    return answers(db)


def deliveries(history, draw, delay):
    """When what is added to which object. Each event is in one shard or in several, and at most `delay` late."""
    period, parts = draw.choice([3, 8]) * SECOND, defaultdict(list)
    shards = draw.randint(1, 3)
    offsets = [draw.randrange(period) for _ in range(shards)]
    for at, line in history.events:
        for shard in {draw.randrange(shards) for _ in range(draw.choice([1, 1, 1, 2]))}:
            parts[shard, (at + offsets[shard]) // period].append((at, line + b"\n"))
    for (shard, number), events in parts.items():
        arrives, lines = draw.randint(events[-1][0], events[0][0] + delay), [line for _, line in events]
        if draw.random() < 0.3:
            draw.shuffle(lines)
        # One shard is a few objects that grow.
        yield arrives, f"{shard}/{number if shard else number // 4}.log", b"".join(lines)


def check_figures(books, history, at=None):
    """Returns how many were complete."""
    with suppress(LedgerError):  # The ledger may be empty yet, or end before that time.
        rows = books.usage(at=at)
        right = history.usage_at(at or books.horizons().get("default") or 0)
        complete = {(f.namespace, f.quota, f.resource): f.used.nanos // 10**6 for f in rows if f.complete}
        assert complete == {key: right.get(key) for key in complete}, at
        return len(complete)
    return 0


@pytest.mark.parametrize("seed", SEEDS)
def test_a_schedule_with_crashes_is_never_wrong_and_ends_as_one_import(bucket, db, tmp_path, clock, monkeypatch, seed):
    draw, delay, join = random.Random(seed), 20 * SECOND, 16 * SECOND  # A history's longest silence is 15 s.
    history = NamespaceHistory(seed, steps=60, managed=bool(seed % 2))
    waiting = sorted(deliveries(history, draw, delay))
    (tmp_path / "whole.log").write_bytes(b"\n".join(line for _, line in history.events))
    clock(history.now + HOUR)
    succeed(tmp_path / "whole.db", "import", tmp_path / "whole.log")
    # Small enough for so short a log to have several windows, a backlog, and recounts that are put off.
    monkeypatch.setattr("ledger.sources.bucket.run._MOST_OBJECTS", 3)
    monkeypatch.setattr("ledger.sources.bucket.feed.LONGEST_OBJECT", draw.choice([0, HOUR]))
    monkeypatch.setattr("ledger.recording.batch._BRIEF_RECOUNT", draw.choice([100, 15_000]))
    writing, fuse, complete = Database.writing, 0, 0

    @contextmanager
    def checked_after_each_commit(database):
        nonlocal fuse, complete
        with writing(database) as connection:
            yield connection
        if database.engine.url.database == str(db):
            complete += check_figures(books, history, draw.choice([None, draw.randrange(START, now)]))
            if (fuse := fuse - 1) == 0:
                raise Crash

    Database(db, create=True).close()
    monkeypatch.setattr(Database, "writing", checked_after_each_commit)
    with Ledger(db) as books:
        now = START
        while now < history.now + delay + join:
            clock(now := now + draw.choice([4, 9, 14, 40]) * SECOND)
            while waiting and waiting[0][0] <= now:
                bucket.append(*waiting.pop(0)[1:])
            fuse = draw.choice([0, draw.randint(1, 12)])
            with suppress(Crash):
                books.import_files(bucket.url, delay=delay, join=join)
        fuse = 0
        books.import_files(bucket.url, delay=delay, join=join)
        assert complete and check_figures(books, history) == len(history.usage_at(history.now))
    with Database(db) as scheduled, Database(tmp_path / "whole.db") as whole:
        for found, wanted in zip(views(scheduled), views(whole), strict=True):
            assert found == wanted
    succeed(db, "verify")


def test_a_prefix_is_read_as_a_folder_and_only_once(bucket, database_url, right):
    put_shards(bucket)
    bucket.put("notes.txt", "no log")
    bucket.put("aws-logs-write-test", "Permission Check Successful")
    bucket.files.pipe_file(f"{bucket.url}-other/audit.log", creates(1).encode())
    first = succeed(database_url, "import", bucket.url).stdout
    assert "read 3 objects." in first and "passed over 1 file" in first
    assert answers(database_url) == right
    entries = ask(database_url, "sql", "SELECT count(*) FROM entries")
    assert "nothing new; 3 objects were read before." in succeed(database_url, "import", f"{bucket.url}/").stdout
    assert ask(database_url, "sql", "SELECT count(*) FROM entries") == entries
    with Database(database_url) as database, database.reading() as connection:
        assert not has_live_source(connection)


def test_one_object_in_pieces_and_a_snapshot(bucket, db, right, monkeypatch):
    monkeypatch.setattr("ledger.sources.bucket.objects._PIECE", 5000)
    bucket.put("audit.log.gz", log_of(INCIDENTS).read_bytes())
    bucket.put("snapshots/1.json.gz", snapshot_of("churn").read_bytes())
    succeed(db, "import", f"{bucket.url}/audit.log.gz")
    assert answers(db) == right
    assert "a snapshot at" in succeed(db, "import", f"{bucket.url}/snapshots", "--cluster", "other").stdout
    assert "a snapshot at" not in succeed(db, "import", f"{bucket.url}/snapshots", "--cluster", "other").stdout


def test_the_newest_minutes_settle_with_no_new_object(bucket, db, clock):
    delay = {"s3": 15, "az": 20, "gs": 240}[bucket.scheme] * MINUTE
    bucket.put("log", creates(0, 100, 200))
    clock(forms.moment(200))
    assert "vouches for no time yet. A later run will" in succeed(db, "import", bucket.url).stdout
    # It stays five more minutes behind, or a snapshot would be joined on across time that has not settled.
    clock(forms.moment(150) + delay + 5 * MINUTE)
    assert vouched(db, bucket.url) == 150
    assert vouched(db, bucket.url, delay="0") == 200


def test_an_overdue_object_is_recorded_and_makes_the_newer_time_wait(bucket, db, clock):
    flags = {"delay": "1m", "join": "0"}
    bucket.put("a", creates(0, 260))
    clock(forms.moment(260))
    assert vouched(db, bucket.url, **flags) == 200
    bucket.put("b", creates(100, 300))
    clock(forms.moment(300))
    result = succeed(db, "import", bucket.url, "--delay", "1m", "--join", "0")
    assert "2 new entries" in result.stdout and f"{bucket.url}/b, brought writes for a time that" in result.stderr
    clock(forms.moment(350))
    assert vouched(db, bucket.url, **flags) == 200
    clock(forms.moment(361))
    assert vouched(db, bucket.url, **flags) == 300


def test_nothing_is_vouched_for_while_an_object_cannot_be_read(ledger, bucket, db, right, monkeypatch):
    put_shards(bucket)
    kind = type(bucket.files)
    fetch = kind._cat_file

    async def failing(files, path, *args, **options):
        if path.endswith("1.gz"):
            raise ConnectionResetError
        return await fetch(files, path, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(kind, "_cat_file", failing)
        patch.setattr(kind, "cat_file", sys.modules["fsspec.asyn"].sync_wrapper(failing))
        result = ledger("import", bucket.url, "--db", db)
    assert result.exit_code == 2 and "1 could not be read" in result.stdout and "no time yet" in result.stdout
    assert not any(row["complete"] for row in ask(db, "usage"))
    bucket.put("corrupt.gz", b"\x1f\x8b" + bytes(100))
    assert "no time yet" in ledger("import", bucket.url, "--db", db).stdout
    bucket.files.rm_file(f"{bucket.url}/corrupt.gz")
    succeed(db, "import", bucket.url)
    assert answers(db) == right


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_other_shards_do_not_vouch_for_what_a_cut_one_lost(ledger, bucket, db, pack):
    bucket.put("whole", creates(-7200, *range(0, 200, 2)))
    content = pack(creates(*range(1, 200, 2)).encode())
    bucket.put("cut", content[: len(content) // 2 + 9])
    assert ledger("import", bucket.url, "--db", db).exit_code == 2
    gaps = ask(db, "sql", "SELECT * FROM gaps WHERE namespace IS NULL AND reason LIKE '%/cut:%'")
    assert [(gap["since"] or "") < forms.stamp(110) and gap["until"] is None for gap in gaps] == [True]
    succeed(db, "import", bucket.url)


@pytest.mark.parametrize(
    "lacking",
    [
        creates(100)[:130] + "\n" + creates(300),
        forms.compact(stores.elasticsearch([forms.event(300), forms.event(301)], 900)),
    ],
)
def test_nor_for_what_one_lacks_before_its_first_event(ledger, bucket, db, lacking):
    bucket.put("whole", creates(-7200, *range(0, 600, 20)))
    bucket.put("lacking", lacking)
    ledger("import", bucket.url, "--db", db)
    gaps = ask(db, "sql", "SELECT * FROM gaps WHERE reason LIKE '%/lacking%'")
    assert any((gap["since"] or "") < forms.stamp(100) < (gap["until"] or "z") for gap in gaps)


def test_an_object_in_an_unread_form_holds_all_back_and_a_mended_one_says_how_to_close_its_gap(ledger, bucket, db):
    bucket.put("log", creates(0, 10, 20)[:-700])
    bucket.put("other", b"PAR1" + bytes(99))
    done = ledger("import", bucket.url, "--db", db)
    assert (done.exit_code, "Parquet" in done.stderr, "vouches for no time yet" in done.stdout) == (2, True, True)
    bucket.put("other", creates(5))
    bucket.put("log", creates(0, 10, 20))
    assert "`ledger retract` the bucket's batch" in succeed(db, "import", bucket.url).stderr
    succeed(db, "retract", 1, "--reason", "mended")
    assert (vouched(db, bucket.url), ask(db, "sql", "SELECT * FROM gaps")) == (20, [])


def test_a_half_line_that_is_finished_in_time_leaves_no_gap(ledger, bucket, db, clock):
    content = creates(0, 10, 20).encode()
    bucket.append("log", content[:-700])
    clock(forms.moment(15))
    assert ledger("import", bucket.url, "--db", db).exit_code == 2
    bucket.append("log", content[-700:])
    clock(forms.moment(20) + 5 * HOUR)
    assert vouched(db, bucket.url) == 20
    assert ask(db, "sql", "SELECT * FROM gaps") == []


def test_the_two_logs_of_gke_complete_each_other(bucket, db):
    def by_node(second):
        status = {"resource": "pods", "namespace": "other", "name": "p", "subresource": "status"}
        return forms.event(second, "patch", code=200, user={"username": "system:node:a"}, objectRef=status)

    def create(second, resource, name, **more):
        made = {"metadata": {"name": name, "uid": name, "creationTimestamp": forms.stamp(second)}, **more}
        target = {"resource": resource, "namespace": "shop", "name": name}
        return forms.event(second, resource=resource, objectRef=target, responseObject=made)

    def pods():
        (row,) = ask(db, "usage", "-n", "shop", "--at", forms.stamp(35))
        return row["used"], row["complete"]

    quota = create(20, "resourcequotas", "all", spec={"hard": {"pods": "5"}})
    activity = [create(10, "namespaces", "shop"), quota, forms.event(30), forms.event(40)]
    bucket.put("activity/03:00:00_03:59:59_S0.json", forms.lines(map(forms.log_entry, activity)))
    assert "never shows a pod finishing" in succeed(db, "import", bucket.url).stderr
    assert pods() == ("1", False)
    bucket.put("data_access/03:00:00_03:59:59_S0.json", forms.lines(forms.log_entry(by_node(n)) for n in (0, 50)))
    bucket.put("activity/03:00:00_03:59:59_S1.json", forms.lines([forms.log_entry(forms.event(45))]))
    assert "never shows a pod finishing" not in succeed(db, "import", bucket.url, "--delay", "0").stderr
    assert pods() == ("1", True)


def test_each_cluster_of_a_bucket_has_its_own_batch(ledger, bucket, db):
    bucket.put("log", forms.lines(forms.delivery([forms.event(n), forms.event(9)], f"c{n}") for n in (1, 2)))
    refused = ledger("import", bucket.url, "--cluster", "one", "--db", db)
    assert refused.exit_code == 2 and "several clusters" in refused.stderr and "1 could not be read" in refused.stdout
    said = succeed(db, "import", bucket.url).stdout
    assert all(f"In cluster c{n}, it vouches for the time up to {format_time(forms.moment(9))}" in said for n in (1, 2))


def test_retracting_takes_back_all_of_a_bucket_and_none_of_another_copy(bucket, db, right):
    succeed(db, "import", log_of(INCIDENTS))
    put_shards(bucket)
    succeed(db, "import", bucket.url)
    succeed(db, "retract", 1, "--reason", "the bucket has it")
    assert answers(db) == right
    succeed(db, "retract", 2, "--reason", "a mistake")
    assert ask(db, "findings") == []
    assert "read 2 objects" in succeed(db, "import", bucket.url).stdout
    assert answers(db) == right


def test_it_goes_on_after_a_prune(bucket, db, tmp_path):
    lines, before = lines_of(INCIDENTS), ("--before", "2026-12-25T12:14:00Z")
    succeed(tmp_path / "whole.db", "import", log_of(INCIDENTS))
    bucket.put("first", b"".join(lines[:-2]))
    succeed(db, "import", bucket.url)
    succeed(db, "archive", tmp_path / "archive", *before)
    assert succeed(db, "prune", "--archive", tmp_path / "archive", *before).stdout.startswith("Pruned")
    bucket.put("second", b"".join(lines[-2:]))
    assert "1 object was read before" in succeed(db, "import", bucket.url, "--delay", "0").stdout
    assert ask(db, "usage") == ask(tmp_path / "whole.db", "usage")


def test_of_two_runs_at_once_one_stops(bucket, db, right):
    def another_run(*_):
        patch.undo()
        return bool(succeed(db, "import", bucket.url))

    put_shards(bucket)
    with pytest.MonkeyPatch.context() as patch, Ledger(db, create=True) as books:
        patch.setattr("ledger.sources.bucket.run.Run._take", another_run)
        with pytest.raises(LedgerError, match="another import of"):
            books.import_files(bucket.url)
    assert answers(db) == right


def test_each_way_of_not_reaching_it_gets_one_sentence(ledger, cloud, bucket, db, monkeypatch):
    def complaint(url=bucket.url):
        result = ledger("import", url, "--db", db)
        assert (result.exit_code, result.stdout, db.exists()) == (2, "", False)
        return result.stderr

    cannot, missing = f"Error: cannot read {bucket.url}:", bucket.url.replace(BUCKET, "missing")
    assert complaint() == f"Error: {bucket.url} holds no objects.\n"
    assert complaint(missing) == f"Error: cannot read {missing}: there is no such bucket.\n"
    assert "hunter2" not in complaint(f"{bucket.url}?sig=hunter2")
    if bucket.scheme != "gs":  # The emulator lets anyone in.
        cloud.point(monkeypatch, secret="d3Jvbmc=")
        assert complaint() == f"{cannot} the credentials are missing or wrong, or may not list and read it.\n"
    cloud.point(monkeypatch, port=free_port())
    monkeypatch.setattr("ledger.sources.bucket.objects._FIRST_ANSWER_SECONDS", 0.5)
    assert complaint() == f"{cannot} its endpoint does not answer.\n"
    monkeypatch.delitem(sys.modules, "ledger.sources.bucket.objects")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    extra = {"s3": "s3", "gs": "gcs", "az": "azure"}[bucket.scheme]
    assert complaint() == f"Error: a bucket needs more libraries: install quota-ledger with the extra [{extra}].\n"
