"""The writers that faults strike, and what a calm run of each does."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ledger.journal.database import Database
from ledger.quota.rules import KUBERNETES
from ledger.recording.replay import replay
from ledger.recording.retraction import retract
from ledger.sources.importer import import_inputs
from tests.faults.bench import Store, assert_verifies, at_each_step, litter_in
from tests.support.recordings import lines_of, succeed, write_log

# Three namespaces, with a scope transition, failed writes and a pod that the two rule sets count differently.
LINES = [
    line
    for line in lines_of("incidents-1.30")
    if any(
        f'"{key}":"{name}"'.encode() in line
        for key in ("namespace", "name")
        for name in ("batch", "checkout", "search")
    )
]


@dataclass
class Job:
    """`command` and `call` do the same, the second through the library. `before` are the commands that set it up."""

    before: list
    command: list
    call: Callable
    one_commit: bool = True


def jobs(folder):
    log = write_log(folder / "audit.log", LINES)
    succeed(folder / "source.db", "import", log)
    export = folder / "export.jsonl"
    export.write_text(succeed(folder / "source.db", "export").stdout)
    empty, full = [["db", "upgrade"]], [["import", log]]
    return {
        "migration": Job([], ["db", "upgrade"], lambda db: Database(db, create=True).close()),
        "import": Job(empty, ["import", log], lambda database: import_inputs(database, log), one_commit=False),
        "replay": Job(full, ["replay", "--rules", "kubernetes"], lambda database: replay(database, rules=KUBERNETES)),
        "retract": Job(full, ["retract", 1, "--reason", "test"], lambda database: retract(database, 1, "test")),
        "restore": Job(empty, ["import", export], lambda database: import_inputs(database, export)),
    }


@dataclass
class Trial:
    """A job, ready to run on a store. `states` are all that a reader saw during a calm run, first to last.

    `seen` holds, for each step, the index of the state at that moment.
    """

    job: Job
    store: Store
    steps: list = field(default_factory=list)
    states: list = field(default_factory=list)
    seen: list = field(default_factory=list)

    def __post_init__(self):
        for command in self.job.before:
            succeed(self.store.db, *command)
        with at_each_step(self._look):
            succeed(self.store.db, *self.job.command)
        self.meaning = self.store.meaning()

    def _look(self, _, kind):
        self.steps.append(kind)
        if (state := self.store.state()) not in self.states:
            self.states.append(state)
            if len(self.states) > 1:
                assert_verifies(self.store.db, projections=True)
        self.seen.append(len(self.states) - 1)

    def reset(self):
        if self.store.state() != self.states[0] or (self.states[0] and litter_in(self.store.db)):
            self.store.go_back_to(self.states[0])

    def state_after(self, commits):
        ends = [number for number, kind in enumerate(self.steps) if kind == "committed"]
        return self.seen[ends[commits - 1]] if commits else 0

    def assert_recovers(self, steps_done=0):
        """All that was committed in those steps is there, nothing is half there, and running again finishes the job."""
        state = self.store.state()
        assert state in self.states[self.seen[steps_done - 1] if steps_done else 0 :]
        if state:
            assert_verifies(self.store.db)
        # A second retraction of one batch is an error.
        if state != self.states[-1] or "retract" not in self.job.command:
            succeed(self.store.db, *self.job.command)
        assert_verifies(self.store.db)
        assert self.store.meaning() == self.meaning
        assert litter_in(self.store.db) == []
