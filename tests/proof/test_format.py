"""docs/format.md specifies what the code does."""

import re

from ledger.journal.replays import LoggedReplay
from ledger.proof.exports import End, Line
from tests.support import ROOT


def test_the_format_lists_the_hashed_values_in_order_and_every_key_of_an_export():
    page = (ROOT / "docs/format.md").read_text()
    evidence, placement = (re.findall(r"`(\w+)`", row) for row in re.findall(r"\| (?:evidence|placement) \|(.*)", page))
    assert (*placement[:4], *evidence, *placement[4:], "previous", "hash", "end") == Line.__struct_fields__
    assert all(f"`{key}`" in page for key in (*End.__struct_fields__, *LoggedReplay.__struct_fields__))
