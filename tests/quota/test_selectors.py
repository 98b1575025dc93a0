import random

import pytest

from ledger.errors import LedgerError
from ledger.quota.selectors import fields_match, labels_match, parse_selector

LABELS = {"app": "web", "example.com/tier": "a", "empty": "", "rank": "5"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("app=web", True),
        ("app == web", True),
        ("app!=web", False),
        ("absent!=web", True),
        ("app=web,example.com/tier=b", False),
        ("example.com/tier in (a, b),app", True),
        ("app notin (web,db)", False),
        ("absent notin (web)", True),
        ("!absent", True),
        ("!empty", False),
        ("empty=", True),
        ("absent=", False),
        ("rank>4", True),
        ("rank<5", False),
        ("app>4", False),
    ],
)
def test_selectors_as_they_stand_in_a_url(text, expected):
    assert labels_match(parse_selector(text), LABELS) is expected


def test_labels_and_expressions_must_all_match():
    term = {"key": "rank", "operator": "Exists"}
    assert labels_match({"matchLabels": {"app": "web"}, "matchExpressions": [term]}, LABELS)
    assert not labels_match({"matchLabels": {"app": "db"}, "matchExpressions": [term]}, LABELS)
    assert not labels_match({"matchLabels": {"absent": None}}, LABELS)
    with pytest.raises(LedgerError, match="operator"):
        labels_match({"matchExpressions": [term | {"operator": "Equals"}]}, LABELS)


def test_a_field_that_is_not_stored_is_an_error_and_never_a_guess():
    assert fields_match(parse_selector("status.phase!=Failed,spec.nodeName="), {"status": {"phase": "Running"}})
    with pytest.raises(LedgerError, match="not stored"):
        fields_match(parse_selector("status.podIP=10.0.0.1"), {})


@pytest.mark.parametrize(
    "text",
    ["a in (b", "a b", "=b", "a>b", "a" + " " * 200_000 + "?", "a=" + " " * 200_000 + "?", "a in (" * 50_000],
    ids=range(7),
)
def test_what_is_no_selector_is_refused(text):
    with pytest.raises(LedgerError, match="selector"):
        parse_selector(text)


def test_any_text_gives_a_selector_or_a_clear_error():
    rng, answers = random.Random(4), set()
    pieces = ["app", "web", "rank", "5", "=", "==", "!=", "!", " in ", " notin ", "(", ")", ",", " ", ">", "<", "\n"]
    for _ in range(5000):
        try:
            answers.add(labels_match(parse_selector("".join(rng.choices(pieces, k=rng.randint(1, 6)))), LABELS))
        except LedgerError as error:
            answers.add(str(error).isprintable() and "error")
    assert answers == {True, False, "error"}
