"""The values that some arguments are limited to, for a command's help."""

from ledger.admission.validation import LARGEST_NUMBER
from ledger.journal.clusters import SANDBOX
from ledger.journal.observations import OPERATIONS, OUTCOMES
from ledger.judge.causes import CAUSES, KINDS
from ledger.reports.rows import SECTIONS, WHAT_IF_SECTIONS

__all__ = ["CAUSES", "KINDS", "LARGEST_NUMBER", "OPERATIONS", "OUTCOMES", "SANDBOX", "SECTIONS", "WHAT_IF_SECTIONS"]
