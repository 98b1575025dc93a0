"""The small pieces that sentences and tables share."""

import shlex
from typing import NamedTuple

from ledger.books.usage import Figure
from ledger.explain.answers import Actor, Explanation, Origin, QuotaState, Refused
from ledger.journal.allow_list import to_text
from ledger.quota.kinds import shown
from ledger.quota.objects import Object
from ledger.times import DAY, format_time


class Point(NamedTuple):
    """One thing worth saying, with what to do about it."""

    sentence: str
    advice: tuple[str, ...] = ()


def kubectl(facts: Explanation, *words: str) -> str:
    return command("kubectl", "-n", facts.namespace or "", *words)


def command(*words: str) -> str:
    return f"`{plain(shlex.join(words))}`"


def plain(text: str) -> str:
    """In advice a backtick would start or end a command."""
    return text.replace("`", "?")


def patch(facts: Explanation, subject: str, spec: Object) -> str:
    return kubectl(facts, "patch", subject, "-p", to_text({"spec": spec}))


def clock(at: int, now: int) -> str:
    """UTC, to the second, with the date only where it isn't that of `now`."""
    text = format_time(at)
    return text[11:19] if at // DAY == now // DAY else f"{text[:19]}Z"


def of_limit(figure: Figure) -> str:
    return f"{figure.resource} {figure.used}{'' if figure.complete else '?'} of {figure.hard}"


def title(state: QuotaState) -> str:
    if parent := state.figure.part_of:
        return f"this namespace's part of quota {parent}"
    return f"{state.kind if state.shared else 'quota'} {state.name}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def is_own(refused: Refused) -> bool:
    """Whether the subject itself was refused, and not what its controller made for it."""
    return refused.subject.partition("/")[0] == shown(f"{refused.resource}/").partition("/")[0]


def who(actor: Actor) -> str:
    """With whoever is behind a shared role, and whoever they acted as."""
    name = _short(actor.username)
    behind = actor.session_name or actor.arn
    name += f" ({behind})" if behind and behind not in name else ""
    return name + (f" as {_short(actor.impersonated_user)}" if actor.impersonated_user else "")


def on_behalf(actor: Actor | None, origin: Origin | None) -> str:
    if origin:
        return f"{who(origin.actor)}, through {origin.through[-1]}"
    return who(actor) if actor else ""


def _short(username: str) -> str:
    return username.removeprefix("system:serviceaccount:kube-system:")
