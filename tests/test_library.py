"""The public library."""

import pytest

import ledger
from tests.support import wrong_rules
from tests.support.recordings import expected, log_of


def test_every_public_name_can_be_imported():
    assert all(getattr(ledger, name) is not None for name in ledger.__all__)
    assert not hasattr(ledger, "Database")


def test_the_library_reaches_what_the_commands_do(database_url):
    during = expected("incidents-1.30")["during"]["at"]
    with ledger.Ledger(database_url, create=True) as books:
        (summary,) = books.import_files(log_of("incidents-1.30"), cluster="east")
        assert summary.problems == []
        assert list(books.horizons()) == ["east"]

        (cpu,) = books.usage(namespace="ml", at=during)
        assert (str(cpu.used), cpu.reported, cpu.complete) == ("1", ledger.parse_quantity("3000m"), True)
        assert books.usage(namespace="ml", at=ledger.to_datetime(ledger.parse_time(during))) == [cpu]
        assert [entry.name for entry in books.log(scope_changes=True)] == ["test-pod"]
        assert books.sql("SELECT count(*) AS n FROM findings") == [{"n": len(books.findings())}] == [{"n": 13}]

        (result,) = books.replay(ledger.KUBERNETES)
        assert {finding.namespace for finding in result.findings_removed} == {"search"}
        books.replay(wrong_rules.forgetful)
        books.retract(summary.batches[0].number, "a test")
        assert books.usage() == []
        assert books.verify(projections=True).intact


def test_errors_are_ledger_errors(tmp_path):
    with pytest.raises(ledger.LedgerError, match="no ledger"):
        ledger.Ledger(tmp_path / "absent.db")
