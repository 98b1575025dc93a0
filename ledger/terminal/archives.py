"""What was archived, and what was pruned."""

from typing import TYPE_CHECKING

from ledger.recording.pruning import Pruned
from ledger.terminal.output import say
from ledger.times import format_time
from ledger.wording import counted

if TYPE_CHECKING:
    from ledger.archive.writing import Archived


def show_archived(done: "Archived") -> None:
    held = f"cluster {done.cluster} before {format_time(done.before)}"
    if not done.position:
        say(f"There are no entries of {held}.")
        return
    written = f"{counted(done.entries, 'new entry', 'new entries')}, {counted(done.files_written, 'file')} written"
    news = written if done.files_written else "nothing new"
    say(f"{done.archive} holds {held}, up to position {done.position}: {news}.")


def show_pruned(done: Pruned) -> None:
    if not done.dropped or done.before is None:
        say(f"Nothing was pruned from cluster {done.cluster}, as {done.note}.")
        return
    why = f"; {done.note}" if done.note else ""
    say(f"Pruned {counted(done.dropped, 'entry', 'entries')} of cluster {done.cluster}, which are in {done.archive}.")
    say(f"  Its books now begin at {format_time(done.before)}{why}.")
