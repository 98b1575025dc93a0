"""Which time the sink vouches for. The tests give the clock, in seconds from START."""

import json
import random

import pytest

from ledger.books.cluster import ClusterBooks
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.recording.recorder import Recorder
from ledger.sources.sink.listening import Timing
from ledger.sources.sink.post_recorder import PostRecorder
from ledger.sources.sink.posts import read_post
from ledger.times import SECOND, parse_time
from tests.server.servers import created, event_list
from tests.support.objects import pod, within

START = parse_time("2026-01-01")


def at(seconds):
    return START + seconds * SECOND


def post_of(*times):
    events = [created("pods", within("team", pod(f"p{time}")), at(time)) for time in times]
    return read_post(json.dumps(event_list(events)).encode())


class Sink:
    def __init__(self, database, up=0, silence=300):
        self.posts, self.up = (
            PostRecorder(Recorder(database, "default"), Timing(120 * SECOND, silence * SECOND)),
            at(up),
        )

    def take(self, post, now):
        self.posts.record(post, (self.up, at(now)))

    def refuse(self, post, now):
        self.posts.note_refusal(post, at(now))

    def beat(self, *times, last=False):
        for now in times:
            self.posts.beat((self.up, at(now)), last=last)


@pytest.fixture
def database():
    with Database.in_memory() as database:
        yield database


def vouched(database):
    with database.reading() as connection:
        periods = (
            ClusterBooks.through(connection, *find_clusters(connection)).coverage.stretches("team", "pods").periods
        )
    return [tuple(round((end - START) / SECOND) for end in period) for period in periods]


def test_from_the_first_event_to_the_delay_and_on_while_quiet(database):
    sink = Sink(database)
    sink.take(post_of(10, 20), 30)
    assert vouched(database) == []
    sink.beat(135)
    assert vouched(database) == [(10, 15)]
    sink.beat(300)
    assert vouched(database) == [(10, 180)]


def test_a_long_silence_is_a_gap(database):
    sink = Sink(database)
    sink.take(post_of(10), 10)
    sink.beat(300, 400, 4000)
    assert vouched(database) == [(10, 180)]
    sink.take(post_of(5000), 5001)
    sink.beat(5200)
    assert vouched(database) == [(10, 180), (5000, 5080)]


def test_a_short_silence_shows_a_post_that_was_dropped_on_the_way(database):
    sink = Sink(database, silence=75)
    sink.take(post_of(0, 30), 30)
    sink.beat(100, 140)
    sink.take(post_of(61, 90), 145)
    sink.take(post_of(91, 200), 200)
    sink.beat(260)
    assert vouched(database) == [(0, 30), (61, 140)]


def test_an_old_log_vouches_for_its_own_time_at_once(database):
    sink = Sink(database, up=9000)
    for post in (post_of(0, 600), post_of(700), post_of(2000, 2010)):
        sink.take(post, 9001)
    sink.beat(9200)
    assert vouched(database) == [(0, 700), (2000, 2010)]


def test_a_log_that_runs_on_into_the_present(database):
    sink = Sink(database, up=200)
    sink.take(post_of(0, 50), 201)
    sink.take(post_of(60, 190), 202)
    assert vouched(database) == [(0, 82)]


def test_events_from_the_future_vouch_for_nothing(database):
    sink = Sink(database)
    sink.take(post_of(9000), 10)
    sink.beat(200)
    assert vouched(database) == []


@pytest.mark.parametrize(("next_up", "expected"), [(199, [(10, 280)]), (201, [(10, 80), (201, 280)])])
def test_a_restart_is_a_gap_unless_the_servers_overlap(database, next_up, expected):
    old, new = Sink(database), Sink(database, next_up)
    old.take(post_of(10), 11)
    old.beat(200, last=True)
    new.take(post_of(190), 210)
    new.beat(400)
    assert vouched(database) == expected


def test_a_server_that_gets_no_posts_covers_for_nobody(database):
    busy, idle = Sink(database), Sink(database)
    busy.take(post_of(10), 11)
    busy.beat(200, last=True)
    idle.beat(300)
    assert vouched(database) == [(10, 80)]


@pytest.mark.parametrize("retried", [True, False])
def test_a_refused_post_is_a_gap_unless_some_server_got_it(database, retried):
    full, healthy, post = Sink(database), Sink(database), post_of(40, 50)
    healthy.take(post_of(10), 11)
    full.refuse(post, 51)
    if retried:
        healthy.take(post, 61)
    full.beat(100, 171)
    healthy.beat(300)
    assert vouched(database) == ([(10, 180)] if retried else [(10, 40), (50, 180)])


def test_a_post_that_was_too_large_to_read_is_a_gap(database):
    sink = Sink(database)
    sink.take(post_of(10), 11)
    sink.refuse(None, 200)
    sink.take(post_of(290), 290)
    sink.beat(400)
    assert vouched(database) == [(10, 80), (200, 280)]


def test_after_a_retraction_the_sink_starts_afresh(ledger, tmp_path):
    with Database(tmp_path / "ledger.db", create=True) as database:
        sink = Sink(database)
        sink.take(post_of(10), 11)
        sink.beat(200)
        assert ledger("retract", "--db", database.path, 1, "--reason", "wrong cluster").exit_code == 0
        sink.beat(210)
        sink.take(post_of(220), 221)
        sink.beat(400)
        assert vouched(database) == [(220, 280)]


@pytest.mark.parametrize("seed", range(6))
def test_no_dropped_event_is_ever_vouched_for(database, seed):
    """Two servers come, go and refuse posts. The API server tries each post five times, at any server that is up."""
    chance, servers, tries, dropped = random.Random(seed), [Sink(database), Sink(database)], [], []
    for now in range(10, 1500, 10):
        for slot, server in enumerate(servers):
            if server and now < 1200 and chance.random() < 0.03:
                server.beat(now - 1, last=True)
                servers[slot] = None
            elif not server and chance.random() < 0.08:
                servers[slot] = Sink(database, now - 1)
        if now % 30 == 0 and now < 1200:
            tries.append((now, post_of(now - 5), now - 5, chance.random() < 0.1))
        for attempt in list(tries):
            first, post, event, cursed = attempt
            server = chance.choice([*filter(None, servers)] or [None])
            if (now - first) % 20:
                continue
            if server and not cursed:
                server.take(post, now)
                tries.remove(attempt)
                continue
            if server:
                server.refuse(post, now)
            if now - first == 80:
                dropped.append(event)
                tries.remove(attempt)
        for server in filter(None, servers):
            server.beat(now)
    periods = vouched(database)
    assert dropped and periods
    assert not [event for event in dropped if any(since < event < until for since, until in periods)]
