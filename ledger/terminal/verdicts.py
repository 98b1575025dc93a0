"""Whether each manifest is admitted."""

from ledger.admission.checker import Outcome
from ledger.results import Rows
from ledger.terminal.output import say, show_freshness


def show_outcomes(outcomes: Rows[Outcome], *, done: bool = True) -> None:
    """A message is too long for a column, so each manifest gets a line with its reasons below."""
    for outcome in outcomes:
        word = {True: "allowed", False: "refused", None: "can't tell"}[outcome.allowed]
        word += f" ({outcome.outlook})" * (outcome.outlook in ("unchanged", "slow", "stuck"))
        place = f" in {outcome.namespace}" if outcome.namespace else ""
        say(f"{outcome.kind}/{outcome.name}{place}: {(done and outcome.action) or word}")
        for line in ([outcome.message] if outcome.message else []) + outcome.hints:
            say(f"  {line}")
    show_freshness(outcomes.horizons)


def exit_code(outcomes: list[Outcome]) -> int:
    answers = {outcome.allowed for outcome in outcomes}
    return 1 if False in answers else 2 if None in answers else 0
