import random
from decimal import Decimal
from fractions import Fraction
from math import ceil

import pytest

from ledger.errors import LedgerError
from ledger.quota.quantity import UNIT, add, largest, parse_amounts, parse_quantity

SCALES = {
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 1000),
    "": 1,
    "e2": 100,
    "E-2": Fraction(1, 100),
}
SCALES |= {suffix: 1000**power for power, suffix in enumerate("kMGTPE", 1)}
SCALES |= {f"{suffix}i": 1024**power for power, suffix in enumerate("KMGT", 1)}


@pytest.mark.parametrize(
    ("given", "spelt"),
    [
        ("0Gi", "0"),
        ("0.5", "500m"),
        (0.1, "100m"),
        (2, "2"),
        ("1000m", "1"),
        ("1000", "1k"),
        ("1024", "1024"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("1.1Gi", "1181116006400m"),
        ("0.5Ki", "512"),
        ("0.0001Ki", "102400u"),
        ("129e6", "129e6"),
        ("1e2", "100"),
        ("12e-4", "1200e-6"),
        ("1E", "1E"),
        ("1E3", "1e3"),
        (".5", "500m"),
        ("5.", "5"),
        ("-1.5", "-1500m"),
        ("0.1n", "1n"),
        (" 1Mi ", "1Mi"),
        ("1Ei", "1Ei"),
        ("9223372036854775807", "9223372036854775807"),
        ("16Ei", "9223372036854775807"),
    ],
)
def test_spelling(given, spelt):
    assert str(parse_quantity(given)) == spelt


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1K",
        "1ki",
        "1 Gi",
        "1GB",
        "NaN",
        "inf",
        "1_000",
        "1,5",
        "0x10",
        "1e",
        "1e1.5",
        "--1",
        "\u0661",
        "1e999999999",
        "9" * 5000,
    ],
)
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(LedgerError, match="quantity"):
        parse_quantity(text)


def test_a_sum_is_spelt_as_its_first_term_that_is_not_zero():
    def total(*terms):
        return str(sum(map(parse_quantity, terms), parse_quantity("0")))

    assert total("1Gi", "1073741824") == "2Gi"
    assert total("1073741824", "1Gi") == "2147483648"
    assert total("0M", "1Mi", "1048576") == "2Mi"


def test_a_maximum_is_spelt_as_its_winner_and_a_tie_as_the_first():
    first, second = parse_amounts({"a": "1Mi", "b": "1Mi"}), parse_amounts({"a": "2M", "b": "1048576", "c": "1"})
    assert {name: str(amount) for name, amount in largest(first, second).items()} == {"a": "2M", "b": "1Mi", "c": "1"}


def test_a_resource_list_is_rounded_up_to_milli_units():
    amounts = parse_amounts({"cpu": "100001u", "memory": "1n", "pods": None})
    assert {name: str(amount) for name, amount in amounts.items()} == {"cpu": "101m", "memory": "1m", "pods": "0"}


def test_the_largest_limits_stay_exact():
    total = add(parse_amounts({"x": "9223372036854775807"}), parse_amounts({"x": "1m"}))["x"]
    assert total.to_decimal() == Decimal("9223372036854775807.001")
    assert parse_quantity("9223372036854775807") < total


def test_values_agree_with_fractions_and_survive_their_own_spelling():
    rng = random.Random(1)
    for _ in range(3000):
        number, suffix = f"{rng.randrange(10**5)}.{rng.randrange(10 ** rng.randint(1, 12))}", rng.choice(list(SCALES))
        amount = parse_quantity(number + suffix)
        assert amount.nanos == ceil(Fraction(number) * SCALES[suffix] * UNIT)
        assert parse_quantity(str(amount)) == amount


def test_any_text_gives_a_value_or_a_clear_error():
    rng, values = random.Random(2), 0
    for _ in range(10_000):
        text = "".join(rng.choices("0123456789.+-eEinumkKMGTP \n\x00\u0663", k=rng.randint(0, 6)))
        try:
            amount = parse_quantity(text)
        except LedgerError as error:
            assert str(error).isprintable()
        else:
            values += 1
            assert parse_quantity(str(amount)) == amount, text
    assert values > 500
