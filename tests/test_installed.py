"""A plain install, outside the checkout, does the whole job."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from ledger.cli.main import COMMANDS
from tests.support import ROOT
from tests.support.recordings import CHURNS, INCIDENTS, amounts, expected, log_of


def run(*command, cwd, check=True):
    # Only what is imported gets compiled, and only once. Compiling all of the Kubernetes client would take a minute.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as a repository of its own, so that what is not yet committed is tested too."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("ledger", "migrations"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder / "bin"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_gives_the_checkpoints(way, repository, programs, tmp_path):
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    if way == "wheel":
        # `build` makes the wheel from the source archive, so that is tested too.
        run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=repository)
    run(*pip, "uninstall", "-y", "quota-ledger", cwd=tmp_path)
    run(
        *pip,
        "install",
        "--no-compile",
        next(tmp_path.glob("*.whl")) if way == "wheel" else f"git+{repository.as_uri()}",
        cwd=tmp_path,
    )

    # Each way of installing takes half of the recordings and commands, since every question starts a process.
    recordings = (CHURNS + INCIDENTS)[way == "git" :: 2]
    for recording in recordings:
        run(programs / "ledger", "import", log_of(recording), "--db", recording, cwd=tmp_path)
        for checkpoint in expected(recording)["checkpoints"]:
            usage = run(
                programs / "kubectl-ledger",
                "usage",
                "--at",
                checkpoint["at"],
                "-o",
                "json",
                "--db",
                recording,
                cwd=tmp_path,
            )
            assert amounts(json.loads(usage.stdout)) == amounts(checkpoint["usage"])
    assert "<svg" in run(programs / "ledger", "report", "-o", "html", "--db", recordings[-1], cwd=tmp_path).stdout
    for command in list(COMMANDS)[way == "git" :: 2]:
        run(programs / "ledger", command, "--help", cwd=tmp_path)
    refused = run(programs / "ledger", "usage", "--db", "postgresql://127.0.0.1:1/ledger", cwd=tmp_path, check=False)
    assert (refused.returncode, "[postgresql]" in refused.stderr) == (2, True)
