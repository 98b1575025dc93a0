"""All that `ledger serve` needs of the books, and the messages that it passes on. None of it is public."""

import logging

from ledger.admission.webhook.reviewer import Reviewer, changes_nothing
from ledger.admission.webhook.reviews import Answer, Review, Write, read_review, respond, write_in
from ledger.books.statistics import Statistics, read_statistics
from ledger.explain.answers import Blocked
from ledger.explain.blocked import blocked_in_cluster
from ledger.journal.clusters import SANDBOX, find_clusters
from ledger.library.arguments import Files, given_quotas
from ledger.library.connected import Connected
from ledger.quota.rules import Rules
from ledger.recording.projector import LongRecount
from ledger.recording.recorder import Recorder
from ledger.results import Result
from ledger.sources.sink.listening import Timing
from ledger.sources.sink.post_recorder import PostRecorder
from ledger.sources.sink.posts import Post, read_post

__all__ = [
    "SANDBOX", "Answer", "Backend", "LongRecount", "Post", "PostRecorder", "Review", "Reviewer", "Timing", "read_post",
    "read_review", "respond",
]  # fmt: skip

log = logging.getLogger(__name__)


class Backend(Connected):
    """For any thread."""

    def __init__(self, db: str, rules: Rules | None, global_quotas: Files) -> None:
        self._given = given_quotas(global_quotas, log.warning)
        super().__init__(db, create=True, rules=rules)

    def clusters(self) -> list[str]:
        with self._database().reading() as connection:
            return [cluster.name for cluster in find_clusters(connection)]

    def statistics(self) -> list[tuple[Statistics, list[tuple[str, Blocked]]]]:
        """Each cluster's numbers, and its blocked workloads with their namespaces."""
        with self._reading(Result(), None, given=self._given) as clusters:
            return [(read_statistics(books), list(blocked_in_cluster(books))) for books in clusters]

    def post_recorder(self, cluster: str, timing: Timing, settle: int | None) -> PostRecorder:
        return PostRecorder(Recorder(self._database(), cluster, self._rules, settle), timing)

    def reviewer(self, cluster: str, lifetime: int, *, enforce: bool) -> Reviewer:
        return Reviewer(
            self._database(), cluster, given=self._given, lifetime=lifetime, enforce=enforce, rules=self._rules
        )

    def write_to_judge(self, review: Review) -> Write | None:
        """None for what can be admitted with no look at the books."""
        write = write_in(review)
        return None if write is None or changes_nothing(write, self._rules) else write
