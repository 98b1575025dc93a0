"""Progress on standard error, for work that turns out to be long."""

import time

from ledger.cli.output import note

_QUIET_SECONDS = 2


class Progress:
    def __init__(self, activity: str, things: str = "entries") -> None:
        self._activity, self._things, self._shown = activity, things, time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self._shown >= _QUIET_SECONDS:
            self._shown = time.monotonic()
            note(f"{self._activity}: {done:,} of {total:,} {self._things}")
