"""One kind's watch: for ever, one connection after another, saying how far it has seen everything."""

import logging
import random
import threading
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from ledger.journal.observations import WATCHED, Observation, parse_version
from ledger.quota.shared import SHARED_KINDS
from ledger.sources.live.api import Api, ClusterError, Status
from ledger.sources.live.kinds import FAILED_CREATES, Endpoint, Target, locate
from ledger.sources.live.listing import ListMetadata, current_version, observe
from ledger.times import SECOND, now

# A quiet connection looks like a dead one, and unprompted bookmarks come only once a minute. So the server is asked to
# end each watch soon: that end, and the bookmark that it sends two seconds earlier, prove that nothing was missed.
ROUND_SECONDS = 5
SILENCE = (ROUND_SECONDS + 3) * SECOND
# A change that waited longer than this for us to listen again has no trustworthy time.
BRIEF = 2 * SECOND
# Events vouch for nothing, and each new watch of them makes etcd go over its history.
_EVENTS_ROUND_SECONDS = 120
_RETRY_SECONDS = 10
_SLOW_RETRY_SECONDS = 60
_OPERATIONS = {"ADDED": "create", "MODIFIED": "update", "DELETED": "delete"}

log = logging.getLogger(__name__)


class SeenUpTo(NamedTuple):
    """Every change up to `version` has been passed on, and all those from `since` to `until` with their times.

    A change that waited for us to listen again bears the whole wait as its time. `since` is None while nothing is
    vouched for. `refused` means that the server answered, and said no.
    """

    version: str = ""
    since: int | None = None
    until: int = 0
    refused: bool = False


class _WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Versioned(msgspec.Struct):
    metadata: ListMetadata


class Follower(threading.Thread):
    """`deliver` gets each step with the change that made it, if any, and may block."""

    def __init__(
        self,
        api: Api,
        target: Target,
        start: SeenUpTo,
        deliver: Callable[["Follower", SeenUpTo, Observation | None], None],
    ) -> None:
        super().__init__(name=f"watch {target}", daemon=True)
        self.target, self.stopping = target, threading.Event()
        self._api, self._progress, self._deliver = api, start, deliver
        self._endpoint: Endpoint | None = None
        self._connected = False
        # Changes up to this version were made while we were not listening, which was from this time on.
        self._missed_up_to = self._missed_since = 0
        self._failures = 0

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                self._watch_once()
            except ClusterError as error:
                self.stopping.wait(self._recover(error))
                continue
            if self._failures:
                log.info("watching again", extra={"resource": str(self.target)})
            self._failures = 0

    def _recover(self, error: ClusterError) -> float:
        """Returns the seconds to wait."""
        self._connected, self._failures = False, self._failures + 1
        if error.code in (404, 410):
            self._endpoint = None
            self._advance(SeenUpTo())
        elif error.code == 403:
            self._advance(self._progress._replace(refused=True))
        if self._failures & (self._failures - 1) == 0:  # The first, second, fourth, eighth... in a row.
            log.warning(
                "cannot watch", extra={"resource": str(self.target), "error": str(error), "tries": self._failures}
            )
        longest = _SLOW_RETRY_SECONDS if error.code == 403 else _RETRY_SECONDS
        return error.retry_after or min(longest, 0.25 * 1.5 ** min(self._failures, 20)) * random.uniform(0.5, 1)

    def _watch_once(self) -> None:
        endpoint = self._endpoint = self._endpoint or locate(self._api, self.target)
        if endpoint is None:
            self._wait_until_served()
            return
        seconds = _EVENTS_ROUND_SECONDS if self.target.resource == FAILED_CREATES else ROUND_SECONDS
        if not self._connected or now() - self._progress.until > BRIEF:
            self._catch_up(endpoint)
            seconds = 1  # For an early proof.
        started = now()
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        query |= endpoint.selector | {"resourceVersion": self._progress.version}
        silence = max(seconds, ROUND_SECONDS) * SECOND + SILENCE - ROUND_SECONDS * SECOND
        with self._api.stream(endpoint.path, query, endpoint.accept(listing=False), silence / SECOND) as lines:
            heard = now()
            if heard - started > BRIEF:
                self._catch_up(endpoint)
            for line in lines:
                heard = _check_heard(heard, silence)
                self._take(line, heard)
                if self.stopping.is_set():
                    return
                if now() - heard > BRIEF:
                    raise ClusterError("the ledger is not keeping up with the cluster")
            heard = _check_heard(heard, silence)
        if heard - started < SECOND // 2:
            raise ClusterError("the API server ended the watch at once")
        self._connected = True
        self._vouch(self._progress.version, heard)

    def _catch_up(self, endpoint: Endpoint) -> None:
        asked = now()
        current = current_version(self._api, endpoint)
        if parse_version(self._progress.version) >= self._missed_up_to:
            self._missed_since = self._progress.until
        self._missed_up_to = parse_version(current)
        # A cursor from the future is another cluster's, or from before etcd was restored.
        if not 0 < parse_version(self._progress.version) <= self._missed_up_to:
            self._advance(SeenUpTo(current, asked, asked))

    def _take(self, line: bytes, at: int) -> None:
        try:
            change = msgspec.json.decode(line, type=_WatchEvent)
            if change.type == "ERROR":
                status = msgspec.json.decode(change.object, type=Status)
                raise ClusterError(f"the watch ended with {status.code}: {status.message[:300]}", status.code)
            version = msgspec.json.decode(change.object, type=_Versioned).metadata.resourceVersion
        except msgspec.DecodeError as error:
            raise ClusterError(f"the watch sent a line that cannot be read: {error}") from None
        late = 0 < parse_version(version) <= self._missed_up_to
        if change.type not in _OPERATIONS:
            if parse_version(version) >= self._missed_up_to or not late:
                self._vouch(version, at)
            return
        try:
            fields = {"operation": _OPERATIONS[change.type], "outcome": "admitted"}
            observation = observe(WATCHED, at, self.target, bytes(change.object), **fields)
        except ClusterError:
            self._advance(SeenUpTo(version))  # Step over it, and leave a gap.
            raise
        if late:
            if observation and observation.type == WATCHED and self._progress.since is not None:
                observation.received = max(self._missed_since, self._progress.since)
            self._advance(self._progress._replace(version=version, refused=False), observation)
        else:
            self._vouch(version, at, observation)

    def _wait_until_served(self) -> None:
        """Discovery vouches that there are no objects of this kind."""
        if self._progress.version or now() - self._progress.until > SILENCE:
            self._progress = SeenUpTo()
        if self.target.resource in SHARED_KINDS:  # Most clusters never will, and no figure waits for the answer.
            self._advance(SeenUpTo(refused=True))
            self.stopping.wait(_SLOW_RETRY_SECONDS)
        else:
            self._vouch("", now())
            self.stopping.wait(ROUND_SECONDS / 2)

    def _vouch(self, version: str, at: int, observation: Observation | None = None) -> None:
        since = self._progress.since
        self._advance(SeenUpTo(version, at if since is None else since, at), observation)

    def _advance(self, progress: SeenUpTo, observation: Observation | None = None) -> None:
        self._progress = progress
        self._deliver(self, progress, observation)


def _check_heard(last: int, silence: int) -> int:
    """The time now. A socket's timeout does not notice that this process was suspended."""
    heard = now()
    if heard - last > silence:
        raise ClusterError("this process was paused")
    return heard
