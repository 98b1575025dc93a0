"""Logs for the commands that keep running: one JSON object a line, on standard error.

Log through the standard library, with a fixed message and the particulars as `extra`:

    logging.getLogger(__name__).warning("cannot watch", extra={"resource": "pods", "error": str(error)})
"""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ledger.times import SECOND, format_time

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(int(record.created * SECOND)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


@contextmanager
def structured_logs() -> Iterator[None]:
    """While this lasts, write the ledger's logs from `info` up, and other libraries' from `warning` up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.getLogger("ledger").setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        logging.captureWarnings(False)
