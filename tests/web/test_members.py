"""A member of a shared quota sees its total and its own share, and nothing else of the other members."""

import re
from dataclasses import replace

import pytest

from ledger.library.browsing import Browser
from ledger.web import api, pages
from ledger.web.access import Visit
from ledger.web.questions import Question
from tests.shared.tenant import CAPSULE, OPENSHIFT, time_of
from tests.support.recordings import succeed
from tests.support.stories import moment
from tests.web.neighbours import neighbours_log
from tests.web.sites import words_of

MOMENTS = [None, *map(time_of, (12, 45, 75, 110))]


@pytest.fixture(scope="module", params=[OPENSHIFT, CAPSULE])
def books(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("books")
    succeed(folder / "ledger.db", "import", neighbours_log(folder, "ours", "secret", request.param))
    with Browser(folder / "ledger.db") as opened:
        yield opened


def all_that_is_told(books, at):
    def ask(answer, namespace, **rest):
        response = answer(Visit(books, Question(None, namespace, {k: v for k, v in rest.items() if v})))
        return f"{response.body.decode()} {response.headers}"

    subjects = [None, "quota/red", *(f"finding/{one.id}" for one in books.findings(namespace="ours", until=at))]
    told = [ask(pages.home, None, at=at), ask(pages.report, "ours", until=at)]
    told += [ask(pages.story, "ours", subject=subject, at=at) for subject in subjects]
    told += [books.explain(subject, namespace="ours", at=at).to_json() for subject in subjects]
    for route in api.ROUTES:
        moment = None if route == "recommend" else at
        told += [ask(lambda visit, route=route: api.answer(route, visit), name, at=moment) for name in (None, "ours")]
    return "\n".join(told)


@pytest.mark.parametrize("at", MOMENTS)
def test_no_answer_names_another_namespace_or_what_is_in_it(books, at):
    assert "secret" in books.explain(namespace="ours", at=at).to_json()
    assert re.findall(".{0,80}secret.{0,40}", all_that_is_told(books.showing(["ours"]), at)) == []


@pytest.mark.parametrize("at", MOMENTS)
def test_the_total_and_the_own_share_are_those_that_anyone_gets(books, at):
    whole, own = (one.usage(namespace="ours", at=at) for one in (books, books.showing(["ours"])))
    assert [replace(one, reason=None) for one in own] == [replace(one, reason=None) for one in whole]
    assert {one.namespace for one in books.showing(["ours"]).usage(at=at)} == {None, "ours"}


def test_of_a_race_only_the_own_request_is_told(books):
    whole, own = (one.findings(kind="over-admission")[0] for one in (books, books.showing(["ours"])))
    assert (whole.count, len(whole.subjects)) == (2, 2)
    assert (own.id, own.count, sorted(own.subjects)) == (whole.id, 1, ["namespaces/(another)", "namespaces/ours"])
    assert own.amounts == {"pods": {"reported": whole.amounts["pods"]["reported"], "hard": "4"}}
    assert {one.position for one in books.log(namespace="ours")} > {*own.evidence}


def test_who_holds_the_own_share_is_told_by_workload(books):
    page = pages.story(Visit(books.showing(["ours"]), Question(None, "ours", {}))).body.decode()
    assert "In this namespace pods Last changed by pod/our-0 1 ? our-0-maker" in words_of(page)


def test_a_total_is_seen_only_while_one_is_a_member(books):
    late = books.showing(["secret-late"])
    assert (late.usage(at=time_of(45)), late.findings(until=time_of(45))) == ([], [])
    for reader in (late, books):
        (story,) = reader.stories(None, "secret-late", None, None, None, None, None)
        periods = [chart.period[:2] for chart in story.timeline.charts["red"]]
        assert periods == [(moment(70), moment(115)), (moment(120), moment(130) + 1)]
