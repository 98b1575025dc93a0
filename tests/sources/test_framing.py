"""Finding a value's end rests on the words of msgspec's errors. A release is allowed only once this passes on it."""

import pytest

from ledger.sources.framing import Unreadable, value_end

VALUES = [b"{}", b'{"a":[1,-2.5e3,true,false,null,{"b":"}\\"\\u00e9"}]}', '"é\\\\"'.encode(), b'[\n  "a"\n]']


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize("after", [b"", b"\n", b"{}", b" \r\n ,{}", b"]", b"x"])
def test_a_value_ends_at_its_last_byte_whatever_follows(value, after):
    assert value_end(b"before" + value + after, 6) == 6 + len(value)


@pytest.mark.parametrize("value", VALUES)
def test_a_value_that_is_cut_anywhere_has_no_end_yet(value):
    assert [value_end(value[:size], 0) for size in range(1, len(value))] == [None] * (len(value) - 1)


@pytest.mark.parametrize("text", [b'{"a" 1}', b'{"a":1]', b"[1,]", b'{"truncated":x}', b"[" * 1_000_000], ids=range(5))
def test_a_malformed_value_is_not_taken_for_a_cut_one(text):
    with pytest.raises(Unreadable):
        value_end(text, 0)
