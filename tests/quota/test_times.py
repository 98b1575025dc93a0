import random

import pytest

from ledger.errors import LedgerError
from ledger.times import (
    DAY,
    FOREVER,
    HOUR,
    MINUTE,
    SECOND,
    format_duration,
    format_time,
    now,
    parse_duration,
    parse_time,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-01-31", "2026-01-31T00:00:00.000000Z"),
        ("2026-01-31T03:12:00Z", "2026-01-31T03:12:00.000000Z"),
        ("2026-01-31t03:12:00.123456789z", "2026-01-31T03:12:00.123456Z"),
        ("2026-01-31T01:00:00+02:00", "2026-01-30T23:00:00.000000Z"),
        ("1969-12-31T23:59:59.5Z", "1969-12-31T23:59:59.500000Z"),
    ],
)
def test_times_are_read_to_the_microsecond_and_written_in_utc(text, expected):
    assert format_time(parse_time(text)) == expected


def test_an_age_counts_back_from_now():
    before, at, after = now(), parse_time("36h"), now()
    assert before <= at + 36 * HOUR <= after


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2026-01-31T03:12:00", "no zone"),
        ("2026-02-30", "not a date"),
        ("yesterday", "not a time"),
        ("0001-01-01T00:00:00+01:00", "outside the years"),
        ("999999999d", "100 years"),
    ],
)
def test_a_bad_time_says_what_is_wrong(text, cause):
    with pytest.raises(LedgerError, match=cause):
        parse_time(text)


def test_durations():
    assert [parse_duration(text) for text in ("0", "250ms", "1.5h", "1h30m", "1w")] == [
        0,
        250_000,
        90 * MINUTE,
        90 * MINUTE,
        7 * DAY,
    ]
    assert [format_duration(length) for length in (0, 5000, 59 * SECOND, 61 * SECOND, DAY + MINUTE)] == [
        "0s",
        "5ms",
        "59s",
        "1m1s",
        "1d",
    ]


def test_any_moment_survives_its_own_spelling():
    rng = random.Random(6)
    for at in (rng.randrange(-(10**16), 10**17) for _ in range(2000)):
        assert parse_time(format_time(at)) == at
    assert format_time(FOREVER).startswith("9999-")


def test_any_text_gives_a_time_or_a_clear_error():
    rng, values = random.Random(7), 0
    for _ in range(10_000):
        letters = list(rng.choice(["2026-01-31T03:12:00.5+02:00", "9999-12-31T23:59:59Z", "2026-01-31", "1h30m"]))
        for _ in range(rng.randint(1, 3)):
            letters[rng.randrange(len(letters))] = rng.choice([*"0123456789-+:.TZWdhms \x00\u0663\ud800", ""])
        try:
            values += format_time(parse_time("".join(letters))).endswith("Z")
        except LedgerError as error:
            assert str(error).isprintable()
    assert values > 500
