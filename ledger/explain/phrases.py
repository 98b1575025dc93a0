"""The small pieces that sentences and tables share."""

from ledger.books.usage import Figure
from ledger.explain.answers import Actor, Origin, QuotaState, Refused
from ledger.quota.kinds import shown
from ledger.times import DAY, format_time


def clock(at: int, now: int) -> str:
    """UTC, to the second, with the date only where it isn't that of `now`."""
    text = format_time(at)
    return text[11:19] if at // DAY == now // DAY else f"{text[:19]}Z"


def of_limit(figure: Figure) -> str:
    return f"{figure.resource} {figure.used}{'' if figure.complete else '?'} of {figure.hard}"


def title(state: QuotaState) -> str:
    return f"{'GlobalResourceQuota' if state.shared else 'quota'} {state.name}"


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
