"""The errors that a user can act on."""


class LedgerError(Exception):
    """The job could not be done. The message is one sentence that names the cause."""


class DatabaseError(LedgerError):
    """The database refused or could not be reached, so the same request may succeed later."""


class NoLedger(LedgerError):
    """There is none where it was looked for."""


class NotOnRecord(LedgerError):
    """The ledger has no such cluster, namespace, object or finding."""


def excerpt(value: object) -> str:
    """A user's value, quoted and short enough for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")
