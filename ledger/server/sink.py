"""The audit sink's queues: one thread and one bounded backlog for each cluster, and the heartbeat."""

import asyncio
import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from threading import Lock, Thread

from ledger.errors import LedgerError
from ledger.library.backend import SANDBOX, Backend, LongRecount, Post, PostRecorder, Timing
from ledger.times import SECOND, now

MOST_WAITING_POSTS = 64
MOST_WAITING_EVENTS = 25_000
MOST_CLUSTERS = 1000
# The API server gives up on a post after this long, so a process that stood still for it may have missed some.
_STALL = 30 * SECOND
# Between the steps of loading, so that other writers get the lock.
_PAUSE_SECONDS = 0.02

log = logging.getLogger(__name__)


class _Queue:
    """Work is done in the order of arrival, so that no heartbeat vouches for a post that is still waiting."""

    def __init__(self, posts: PostRecorder) -> None:
        self.posts, self.thread, self.aside = posts, ThreadPoolExecutor(1), Lock()
        self.waiting: list[int] = []
        self.beating: Future[None] | None = None

    def has_room(self) -> bool:
        return len(self.waiting) < MOST_WAITING_POSTS and sum(self.waiting) < MOST_WAITING_EVENTS

    def record_aside(self, post: Post) -> Future[None]:
        """In a thread that doesn't keep the server from stopping. The post is answered only once it counts."""

        def record() -> None:
            try:
                with self.aside:
                    self.posts.record_aside(post)
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        done = Future[None]()
        done.set_running_or_notify_cancel()
        Thread(target=record, daemon=True).start()
        return done

    def warm_up(self, steps: Iterator[None] | None = None) -> None:
        def step(steps: Iterator[None]) -> None:
            for _ in islice(steps, 1):
                time.sleep(_PAUSE_SECONDS)
                with suppress(RuntimeError):  # The server is stopping.
                    self.warm_up(steps)

        done = self.thread.submit(step, steps or self.posts.recorder.warm_up())
        done.add_done_callback(partial(_log_failure, "cannot load a cluster", self.posts))

    def beat(self, listening: tuple[int, int], *, last: bool = False) -> Future[None]:
        if self.posts.recorder.is_cold and not last:
            self.warm_up()
        if last or self.beating is None or self.beating.done():
            self.beating = self.thread.submit(self.posts.beat, listening, last=last)
            self.beating.add_done_callback(partial(_log_failure, "cannot record a heartbeat", self.posts))
        return self.beating


class Sink:
    """For the event loop's thread."""

    def __init__(self, backend: Backend, timing: Timing, settle: int | None, keep_heartbeats: bool) -> None:
        self._backend, self._timing, self._settle, self.keep_heartbeats = backend, timing, settle, keep_heartbeats
        self._queues: dict[str, _Queue] = {}
        self._since = self._awake = now()

    def warm_up(self) -> None:
        """In the background, between the posts."""
        names = [name for name in self._backend.clusters() if name != SANDBOX]
        for name in names[:MOST_CLUSTERS]:
            self._queue(name).warm_up()
        self.interrupt()

    def interrupt(self) -> None:
        """Posts may have been missed until now."""
        self._since = self._awake = now()

    async def take(self, cluster: str, post: Post) -> None:
        """Returns after the commit. Raises LedgerError if nothing was kept."""
        queue = self._queue(cluster)
        if not queue.has_room():
            queue.posts.note_refusal(post, now())
            raise LedgerError(f"too many posts for cluster {cluster} are waiting to be recorded")
        queue.waiting.append(size := len(post.observations))
        try:
            await asyncio.wrap_future(queue.thread.submit(queue.posts.record, post, self._listening(), briefly=True))
        except LongRecount:
            await asyncio.wrap_future(queue.record_aside(post))
            await asyncio.wrap_future(queue.thread.submit(queue.posts.record, post, self._listening()))
        finally:
            queue.waiting.remove(size)

    def note_unread(self, cluster: str) -> None:
        if queue := self._queues.get(cluster):
            queue.posts.note_refusal(None, now())

    async def keep_beating(self) -> None:
        pause = min(max(self._timing.delay // 8, SECOND // 2), _STALL // 2)
        while True:
            await asyncio.sleep(pause / SECOND)
            listening = self._listening()
            for queue in self._queues.values():
                queue.beat(listening)

    def close(self, deaf_since: int) -> None:
        """Record how long this server listened, and the refused posts that nobody will now look out for."""
        for queue in self._queues.values():
            queue.beat((self._since, max(self._since, deaf_since)), last=True)
        for queue in self._queues.values():
            queue.thread.shutdown()

    def _listening(self) -> tuple[int, int]:
        if not 0 <= now() - self._awake < _STALL:
            self.interrupt()
        self._awake = now()
        return self._since, self._awake

    def _queue(self, cluster: str) -> _Queue:
        if cluster not in self._queues:
            if len(self._queues) == MOST_CLUSTERS:
                raise LedgerError(f"one server takes posts for at most {MOST_CLUSTERS:,} clusters")
            self._queues[cluster] = _Queue(self._backend.post_recorder(cluster, self._timing, self._settle))
        return self._queues[cluster]


def _log_failure(message: str, posts: PostRecorder, done: Future[None]) -> None:
    if error := done.exception():
        details = {"cluster": posts.recorder.name, "error": str(error)}
        log.warning(message, extra=details, exc_info=None if isinstance(error, LedgerError) else error)
