"""What a caller may pass. Anything else raises LedgerError, so that a mistake never looks like an empty answer."""

import inspect
import os
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, timedelta
from functools import wraps
from numbers import Integral, Real
from types import UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from ledger.errors import LedgerError, excerpt
from ledger.journal.chain import is_storable
from ledger.quota.quotas import GivenQuotas
from ledger.times import BEGINNING, FOREVER, from_datetime, parse_duration, parse_time

Time = datetime | date | str | float | None
Duration = timedelta | str | int | None
File = str | os.PathLike[str]
Files = File | Sequence[File]

_P = ParamSpec("_P")
_R = TypeVar("_R")
# These go to the database, which can hold neither a NUL nor text that is not UTF-8.
_NAMES = frozenset({"namespace", "quota", "resource", "name", "actor", "subject"})
_ACCEPTED: dict[Any, type] = {int: Integral, float: Real}


def checked(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Hold each argument to its annotation."""
    signature = inspect.signature(method)

    @wraps(method)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        for name, given in signature.bind(*args, **kwargs).arguments.items():
            parameter = signature.parameters[name]
            for value in given if parameter.kind is parameter.VAR_POSITIONAL else [given]:
                if not _fits(value, parameter.annotation) or (name in _NAMES and not is_storable(value or "")):
                    raise LedgerError(f"{name} cannot be {excerpt(value)}, of type {type(value).__name__}")
        return method(*args, **kwargs)

    return call


def _fits(value: object, hint: Any) -> bool:
    origin = get_origin(hint) or hint
    if origin in (Union, UnionType):
        return any(_fits(value, one) for one in get_args(hint))
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_fits(item, *get_args(hint)) for item in value)
    if origin in _ACCEPTED:
        return isinstance(value, _ACCEPTED[origin]) and not isinstance(value, bool)
    if origin is bool:
        return not isinstance(value, str)  # "no" is true.
    if isinstance(value, str | os.PathLike) and "\0" in str(value):
        return False
    return origin is inspect.Parameter.empty or isinstance(value, origin)


def moment(time: Time) -> int | None:
    """A date is its start, in UTC."""
    if isinstance(time, date):
        return from_datetime(time) if isinstance(time, datetime) else parse_time(time.isoformat())
    if isinstance(time, str):
        return parse_time(time)
    if time != time:
        raise LedgerError(f"{excerpt(time)} is not a time in microseconds since 1970")
    return None if time is None else int(max(BEGINNING, min(time, FOREVER)))


def duration(length: Duration) -> int | None:
    if isinstance(length, str):
        return parse_duration(length)
    micros = length // timedelta(microseconds=1) if isinstance(length, timedelta) else length
    if micros is not None and not 0 <= micros <= FOREVER:
        raise LedgerError(f"{excerpt(length)} is not a length of time")
    return micros


def path_of(file: File | None) -> str | None:
    return None if file is None else os.fspath(file)


def files(given: Files) -> list[str]:
    return [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def one_of(value: str | None, choices: Collection[str], what: str) -> str | None:
    if value is not None and value not in choices:
        raise LedgerError(f"{excerpt(value)} is not {what}: give one of {', '.join(choices)}")
    return value


def whole_number(value: int | None, most: int, what: str) -> int | None:
    if value is not None and not 0 <= value <= most:
        raise LedgerError(f"{what} must be from 0 to {most:,}")
    return value


def given_quotas(paths: Files, warn: Callable[[str], None]) -> GivenQuotas:
    if not paths:
        return {}
    from ledger.admission.manifests import read_shared_quotas

    return read_shared_quotas(files(paths), warn)
