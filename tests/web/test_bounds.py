"""What the site does with more than it can show, and with a pruned past."""

import time
from types import SimpleNamespace

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request

from ledger.browsing import overview
from ledger.errors import LedgerError
from ledger.library.browsing import Browser
from ledger.library.rights import User
from ledger.web import api, kubernetes_gate, pages
from ledger.web.access import Visit
from ledger.web.questions import Question
from tests.reports.story import Story, at
from tests.support.recordings import succeed
from tests.web.sites import words_of


@pytest.fixture
def books(tmp_path):
    story = Story(tmp_path)
    for number in range(6):
        story.open(0, f"team-{number}").limit(1, {"cpu": "2"}).start(2, "a", "2").refuse(300, "b")
    with Browser(story.record(400).db) as opened:
        yield opened


def visit(books, namespace=None, **rest):
    return Visit(books, Question(None, namespace, rest))


def test_the_home_page_says_what_it_left_out_and_a_search_finds_that(books, monkeypatch):
    monkeypatch.setattr(overview, "MOST_ROWS", 2)
    monkeypatch.setattr(overview, "MOST_EXAMINED", 2)
    page = words_of(pages.home(visit(books)).body.decode())
    for told in ("0+ blocked", "4 more namespaces may have blocked", "first 2 of 6 quotas", "first 2 of 6 namespaces"):
        assert told in page
    assert "team-5" not in page
    assert "team-5 q cpu 2 of 2 100%" in words_of(pages.home(visit(books, q="M-5")).body.decode())


def test_the_api_refuses_what_it_would_have_to_cut_short(books, monkeypatch):
    monkeypatch.setattr(api, "MOST_ROWS", 5)
    monkeypatch.setattr(api, "MOST_EXPLANATIONS", 5)
    for route in ("usage", "log", "explain", "recommend"):
        with pytest.raises(LedgerError, match="more than 5"):
            api.answer(route, visit(books))
        assert api.answer(route, visit(books, "team-1")).status_code == 200


def test_a_slow_cluster_is_asked_over_several_requests_and_no_list_passes_for_whole(books, monkeypatch):
    def may_see(_user, namespace):
        time.sleep(0.03)
        return namespace in ("team-3", "team-5")

    monkeypatch.setattr(kubernetes_gate, "_AT_A_TIME", 1)
    rights = SimpleNamespace(user_of=lambda _: User("system:serviceaccount:team-3:ci"), may_see=may_see)
    gate = kubernetes_gate.KubernetesGate(books, "default", rights)
    request = Request({"type": "http", "headers": [(b"authorization", b"Bearer t")], "query_string": b""})
    first = gate.admit(request, 0.02)
    assert (first.unsettled, first.books.namespaces("default")) == (True, ["team-3"])
    assert "some may be missing" in pages.home(first).body.decode()
    with pytest.raises(HTTPException, match="503"):
        api.answer("usage", first)
    last = next(one for one in (gate.admit(request, 0.02) for _ in range(20)) if not one.unsettled)
    assert last.books.namespaces("default") == ["team-3", "team-5"]


def test_the_usual_period_begins_where_a_prune_cut(books, tmp_path):
    for command in (["archive", tmp_path / "shelf"], ["prune", "--archive", tmp_path / "shelf"]):
        succeed(tmp_path / "ledger.db", *command, "--before", at(100))
    assert "2026-01-31 00:01:40 to 2026-01-31 00:06:40" in words_of(pages.story(visit(books, "team-1")).body.decode())
    with pytest.raises(LedgerError, match="shelf"):
        pages.story(visit(books, "team-1", since=at(50)))
