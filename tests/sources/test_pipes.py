"""An import that reads a pipe, with its second process."""

import os
import signal
import subprocess

import pytest

from tests.sources.forms import event, lines
from tests.support import eventually


def children_of(pid):
    listing = subprocess.run(["ps", "-A", "-o", "ppid=,pid="], capture_output=True, text=True, check=True).stdout
    return [int(child) for parent, child in map(str.split, listing.splitlines()) if int(parent) == pid]


@pytest.fixture
def importing(ledger, ledger_process, tmp_path):
    """An import whose pipe is still open, once it has committed what it was given."""
    database = tmp_path / "ledger.db"
    process = ledger_process("import", "-", "--db", database, stdin=subprocess.PIPE)
    process.stdin.write(lines([event(1), event(2)]))
    process.stdin.flush()
    eventually(lambda: database.exists() and '"p2"' in ledger("log", "--db", database, "-o", "json").stdout, pause=0.5)
    return process


def test_a_slow_pipe_commits_as_it_goes_and_is_one_batch(importing):
    stdout, _ = importing.communicate(lines([event(3)]))
    assert importing.returncode == 0
    assert stdout.startswith("standard input: batch 1 of cluster default, 3 new entries")


def test_the_second_process_dies_with_the_first(importing):
    importing.kill()
    # The worker holds standard error open for as long as it lives, and its input stays open.
    os.set_blocking(importing.stderr.fileno(), False)
    eventually(lambda: importing.stderr.buffer.read() == b"", timeout=10)


def test_a_second_process_that_is_killed_is_an_error(importing):
    (worker,) = children_of(importing.pid)
    os.kill(worker, signal.SIGKILL)
    assert importing.wait(30) == 2
    assert "standard input: the process that read it stopped" in importing.stderr.read()
