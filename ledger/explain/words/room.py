"""How to make room: what is safe to free, and how far to raise a limit."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from ledger.books.usage import Figure
from ledger.explain.answers import Explanation, Leftover, QuotaState
from ledger.explain.words.phrases import capital, command, kubectl, patch, plain, title
from ledger.quota.quantity import ZERO, Amounts, Quantity
from ledger.wording import counted, listed

_USUALLY_DELETED, _MOST_DELETED = 3, 20


class Room(NamedTuple):
    """`why` says what fills the quota needlessly, if anything does."""

    why: str
    advice: tuple[str, ...]


def shortages(state: QuotaState, more: Amounts) -> dict[str, tuple[Figure, Quantity]]:
    """Each limit that has no room for so much more, and what it would have to be."""
    figures = (figure for figure in state.figures if figure.complete and figure.resource in more)
    needed = ((figure, (figure.used + more[figure.resource]).spelt_like(figure.hard)) for figure in figures)
    return {figure.resource: (figure, amount) for figure, amount in needed if figure.hard < amount}


def make_room(facts: Explanation, state: QuotaState, more: Amounts, purpose: str, *, exact: bool = True) -> Room:
    """`purpose` begins a sentence. With nothing that is short, it is about the tightest limit, and names no amount."""
    short = shortages(state, more)
    lacking = {name: needed - figure.hard for name, (figure, needed) in short.items()} or {state.tightest: ZERO}
    limits = listed([f"{name} to {'at least ' * (not exact)}{needed}" for name, (_, needed) in short.items()], 6)
    raising = f"raise {limits or f'the limit on {state.tightest}'}{_where(facts, state)}"
    if state.figure.part_of:
        more = {name: amount for name, amount in lacking.items() if amount}
        by = listed([f"{name} by {amount}" for name, amount in more.items()], 6)
        raising = f"raise {by or f'the limit on {state.tightest}'}{_where(facts, state)}"
    useful = [(one, name) for one in state.leftovers for name in lacking if one.amounts.get(name)]
    if not useful:
        return Room("", (f"{purpose}, {raising}",))
    leftover, resource = max(useful, key=lambda pair: (pair[0].kind != "stuck-claims", len(pair[0].objects)))
    figure = next(figure for figure in state.figures if figure.resource == resource)
    pieces = ceil(lacking[resource].to_decimal())
    freeing = list(_free(facts, leftover, pieces))
    is_enough = (
        min(len(leftover.objects), pieces) <= _MOST_DELETED or leftover.kind == "finished-pods" or bool(leftover.keeper)
    )
    is_enough &= all(amount <= leftover.amounts.get(name, ZERO) for name, amount in lacking.items())
    opening = "Or" if freeing and is_enough else f"That alone is not enough. {purpose}," if freeing else f"{purpose},"
    return Room(_why_held(facts, state, figure, leftover), (*freeing, f"{opening} {raising}"))


def _where(facts: Explanation, state: QuotaState) -> str:
    if state.set_in is None:
        return " in the file that it was given in."
    words = ("edit", *state.set_in.split("/", 1))
    return f": {command('kubectl', *words) if state.shared or state.figure.part_of else kubectl(facts, *words)}"


def ask_for_less(state: QuotaState, subject: str, requested: Amounts) -> Iterator[str]:
    short = (figure for figure, _ in shortages(state, requested).values())
    if names := [figure.resource for figure in short if figure.hard and figure.hard < requested[figure.resource]]:
        yield f"Have {subject} ask for less {listed(names)}, if it can: it asks for more than the whole limit at once."


def _why_held(facts: Explanation, state: QuotaState, figure: Figure, one: Leftover) -> str:
    share = f"{figure.resource} {one.amounts[figure.resource].spelt_like(figure.hard)} of the {figure.used} in use"
    count = len(one.objects)
    if one.kind == "finished-pods":
        unlike = "count/pods counts finished pods, and a limit on pods does not"
        return f"{count} of the {figure.used} pods that hold count/pods have finished: {unlike}."
    if one.kind == "finished-jobs":
        kept = f", and {one.keeper} keeps them under its {listed(one.kept_by)}" if one.keeper else ""
        never = any(other.subject == one.keeper and other.next == "job" for other in facts.blocked)
        never &= one.amounts[figure.resource] == figure.used
        return f"Finished Jobs hold {share}{kept}{', so it will never run again' * never}."
    if one.kind == "old-replica-sets":
        return f"ReplicaSets of earlier releases, with no pods, hold {share}."
    if one.kind == "helm-history":
        return f"{count + 1} of the {figure.used} secrets in {title(state)} are revisions of Helm release {one.keeper}."
    is_one = count == 1
    waits = "a finalizer, because finished pods still name " + ("it" if is_one else "them")
    if one.kind == "stuck-claims":
        waits = f"the finalizer {listed(one.kept_by)}" if one.kept_by else "a finalizer"
    return (
        f"{capital('claim' if is_one else 'claims')} {listed(one.objects)} {'holds' if is_one else 'hold'} {share}, "
        f"but {'is' if is_one else 'are'} already deleted, and only {'waits' if is_one else 'wait'} on {waits}."
    )


def _free(facts: Explanation, one: Leftover, lacking: int) -> Iterator[str]:
    """`lacking` is how many objects have to go, where they are counted by the piece."""
    count = len(one.objects)
    if one.kind == "finished-pods":
        deletes = (kubectl(facts, "delete", "pods", f"--field-selector=status.phase={phase}") for phase in one.kept_by)
        both = " && ".join(delete.strip("`") for delete in deletes)
        yield f"Limit pods in place of count/pods, or delete the finished pods, and their logs with them: `{both}`"
    elif one.kind == "finished-jobs" and one.keeper:
        fewer = {one.kept_by[0]: max(0, count - max(1, lacking))}
        yield f"Have {one.keeper} keep fewer finished Jobs: {patch(facts, one.keeper, fewer)}"
    elif one.kind == "finished-jobs":
        yield f"Delete {_oldest(facts, one, lacking, 'finished Job', 'with their logs')}"
    elif one.kind == "old-replica-sets":
        yield f"Delete {_oldest(facts, one, lacking, 'such ReplicaSet', 'which rules out a rollback to them')}"
    elif one.kind == "helm-history":
        earlier = f"owner=helm,name={one.keeper},status!=deployed,version<{one.kept_by[0]}"
        yield (
            f"Keep fewer revisions: add --history-max {max(2, (count + 1) // 2)} to the next helm upgrade of release "
            f"{one.keeper}. Or drop its superseded and failed ones now, which rules out a rollback to them: "
            + kubectl(facts, "delete", "secrets", "-l", earlier)
        )
    elif one.kind == "held-claims":
        pods = kubectl(facts, "delete", *one.kept_by[:_MOST_DELETED])
        yield f"Delete the finished pods that still name {plain(listed(one.objects))}: {pods}"


def _oldest(facts: Explanation, one: Leftover, lacking: int, noun: str, price: str) -> str:
    chosen = one.objects[: min(max(lacking, _USUALLY_DELETED), _MOST_DELETED)]
    which = "oldest " * (len(chosen) < len(one.objects)) + counted(len(chosen), noun)
    return f"the {which}, {price}: {kubectl(facts, 'delete', *chosen)}"
