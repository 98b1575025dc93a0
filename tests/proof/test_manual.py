"""The manual's commands print what it shows. A line that ends in `...` stands for any that starts so."""

import os
import re
import subprocess
import sys

import pytest

from ledger.proof.exports import End, Line, LoggedReplay
from tests.support import ROOT


@pytest.mark.parametrize("page", ["proof", "cookbook"])
def test_the_examples(page, tmp_path):
    for folder in ("tests", "scripts"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    session = "".join(re.findall(r"```console\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.M)
    assert steps
    for command, shown in steps:
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert re.fullmatch(re.escape(shown).replace(r"\.\.\.", ".*"), done.stdout), done.stdout


def test_the_format_lists_the_hashed_values_in_order_and_every_key_of_an_export():
    page = (ROOT / "docs/format.md").read_text()
    evidence, placement = (re.findall(r"`(\w+)`", row) for row in re.findall(r"\| (?:evidence|placement) \|(.*)", page))
    assert (*placement[:4], *evidence, *placement[4:], "previous", "hash", "end") == Line.__struct_fields__
    assert all(f"`{key}`" in page for key in (*End.__struct_fields__, *LoggedReplay.__struct_fields__))
