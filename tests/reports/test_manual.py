"""The commands on the manual's pages really run."""

import re
import shlex

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("page", ["report", "what-if"])
def test_every_command_prints_something(ledger, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    commands = re.findall(r"^\$ (.*)", (ROOT / "docs" / f"{page}.md").read_text(), re.M)
    assert commands
    for line in commands:
        command, _, target = line.partition(" > ")
        program, *words = shlex.split(command)
        if program == "echo":
            (tmp_path / target).write_text(*words)
        else:
            done = ledger(*words)
            assert (done.exit_code, done.stdout.count("\n") > (words[0] != "import")) == (0, True), line
