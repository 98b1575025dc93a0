"""Shell completion, as the manual sets it up."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.fixture(autouse=True)
def _installed(desk):
    desk.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    desk.write(name="production")


def test_bash_completes_ledger():
    (setup,) = re.findall(r"`(eval .*bash_source.*?)`", (ROOT / "docs/live.md").read_text())
    press_tab = 'COMP_WORDS=(ledger usage --context pr) COMP_CWORD=3; _ledger_completion ledger; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", f"{setup}\n{press_tab}"], text=True) == "production\n"


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["wa"], ["watch", ":4"]),
        (["usage", "--at", "never", "--as-"], ["--as-group", "--as-uid", ":4"]),
        (["check", "-f", ""], [":0"]),
    ],
)
def test_kubectl_completes_its_plugin(desk, words, offered):
    lines = desk.kubectl("__complete", "ledger", *words).stdout.splitlines()
    assert [line.partition("\t")[0] for line in lines] == offered
