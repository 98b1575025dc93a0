"""Explanations, a screen for each, or an overview of them."""

import shlex

from ledger.explain.answers import Explanation
from ledger.results import Rows
from ledger.terminal import screen
from ledger.terminal.output import say, show_freshness
from ledger.wording import ACROSS

# More than fit on the screen, so that it can say that there are more.
MOST_IN_OVERVIEW = screen.HEIGHT // 2


def show_explanations(found: Rows[Explanation]) -> None:
    for index, one in enumerate(found):
        heading = [f"== {one.cluster}: {one.namespace or ACROSS} =="] * (len(found) > 1)
        for line in [""] * bool(index) + heading + screen.lines_of(one):
            say(line)
        show_freshness({one.cluster: one.horizon})


def show_overview(found: Rows[Explanation], flags: list[str]) -> None:
    """`flags` are those that ask for the same look again."""
    for line in screen.overview(found, with_cluster=len(found.horizons) > 1):
        say(line)
    if found:
        say()
        which = ["-n", found[0].namespace] if found[0].namespace else [found[0].subject]
        say(f"For who holds what, and what to do: ledger explain {shlex.join([*which, *flags])}")
    show_freshness(found.horizons)
