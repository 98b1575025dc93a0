"""Everything that the product can do, as methods that return typed results. docs/library.md names what is public.

Each command imports this package, so a method imports what only it needs when it is called.
"""

from ledger.library.admitting import Admitting
from ledger.library.archiving import Archiving
from ledger.library.asking import Asking
from ledger.library.proving import Proving
from ledger.library.reporting import Reporting
from ledger.library.writing import Writing


class Ledger(Asking, Admitting, Reporting, Writing, Proving, Archiving):
    """A SQLite file or a PostgreSQL database. With no `cluster`, a method does what its command does with no flag.

    A time is given as an aware datetime, a date, text that the commands accept, or microseconds since 1970, and is
    returned in microseconds. `rules` are needed only for a rule set of your own, or to start a cluster with others.
    `progress` is given a line of text now and then during long work. A `lazy` one opens its database at first use.
    """
