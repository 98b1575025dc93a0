"""The `ledger` command, in this process or in one of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

from click.testing import CliRunner

from ledger.cli.main import main
from tests.support import ROOT


@dataclass(frozen=True)
class Result:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, f"exit {self.exit_code} with no output: {self.stderr}"
        return json.loads(self.stdout)


def run_ledger(*args, stdin=None):
    """Run a command in this process. An exception that would reach a user as a traceback propagates."""
    done = CliRunner().invoke(main, [str(arg) for arg in args], input=stdin, catch_exceptions=False, prog_name="ledger")
    return Result(done.exit_code, done.stdout, done.stderr)


def start_ledger(*args, env=None, **popen):
    """Start a command as a process, which the caller must end. `env` adds to the environment."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    return subprocess.Popen([sys.executable, "-m", "ledger", *map(str, args)], env=environment, **options | popen)
