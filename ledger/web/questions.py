"""What a URL asks."""

import re
from typing import NamedTuple, Self

from starlette.requests import Request

from ledger.errors import LedgerError, excerpt
from ledger.times import parse_duration, parse_time

_LONGEST_VALUE = 1000
# A browser's field for a time has no zone. The pages label theirs as UTC.
_NO_ZONE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?")


class Question(NamedTuple):
    """`rest` has the other parameters as they were given. An empty one is as good as none."""

    cluster: str | None
    namespace: str | None
    rest: dict[str, str]

    @classmethod
    def of(cls, request: Request) -> Self:
        given: dict[str, str] = {}
        for name, value in [*request.path_params.items(), *request.query_params.multi_items()]:
            if value and given.setdefault(name, value) != value:
                raise LedgerError(f"{excerpt(name)} is given twice")
            if len(value) > _LONGEST_VALUE or "\0" in value:
                raise LedgerError(f"{excerpt(name)} is longer than {_LONGEST_VALUE:,} characters, or holds a NUL")
        return cls(given.pop("cluster", None), given.pop("namespace", None), given)

    def time(self, name: str) -> int | None:
        if (text := self.rest.get(name)) is None:
            return None
        return parse_time(f"{text}Z" if _NO_ZONE.fullmatch(text) else text)

    def duration(self, name: str) -> int | None:
        return parse_duration(self.rest[name]) if name in self.rest else None
