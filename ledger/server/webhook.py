"""The webhook's queues: one thread for each cluster. Whatever it can't judge in time is admitted with a warning."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ledger.errors import DatabaseError, LedgerError
from ledger.library.backend import Answer, Backend, Review, Reviewer
from ledger.times import SECOND

MOST_WAITING = 2000

log = logging.getLogger(__name__)


@dataclass
class Webhook:
    """For the event loop's thread."""

    backend: Backend
    lifetime: int
    enforce: bool
    _queues: dict[str, tuple[Reviewer, ThreadPoolExecutor]] = field(default_factory=dict)
    _waiting: int = 0

    def warm_up(self) -> None:
        for name in self.backend.clusters():
            try:
                self._queue(name)[0].review(None)
            except LedgerError as error:
                log.warning("cannot load a cluster", extra={"cluster": name, "error": str(error)})

    def knows(self, cluster: str) -> bool:
        return cluster in self._queues

    async def answer(self, cluster: str, review: Review, patience: int) -> Answer:
        self._waiting += 1
        try:
            if (write := self.backend.write_to_judge(review)) is None:
                return Answer()
            if self._waiting > MOST_WAITING:
                raise LedgerError("too many requests are waiting")
            async with asyncio.timeout(patience / SECOND):
                if not self.knows(cluster) and cluster not in await asyncio.to_thread(self.backend.clusters):
                    raise LedgerError(f"it has no record of cluster {cluster}: run `ledger watch`")
                reviewer, thread = self._queue(cluster)
                return await asyncio.wrap_future(thread.submit(reviewer.review, write))
        except TimeoutError:
            reason = detail = "its database did not answer in time"
        except LedgerError as error:
            # A warning goes to whoever made the request, who has no business with the database's address.
            reason, detail = "its database failed" if isinstance(error, DatabaseError) else str(error), str(error)
        finally:
            self._waiting -= 1
        log.warning("admitted a write unchecked", extra={"cluster": cluster, "error": detail})
        return Answer(doubts=(reason,))

    def close(self) -> None:
        for _, thread in self._queues.values():
            thread.shutdown(cancel_futures=True)

    def _queue(self, cluster: str) -> tuple[Reviewer, ThreadPoolExecutor]:
        if cluster not in self._queues:
            reviewer = self.backend.reviewer(cluster, self.lifetime, enforce=self.enforce)
            self._queues[cluster] = reviewer, ThreadPoolExecutor(1)
        return self._queues[cluster]
