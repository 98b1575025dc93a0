"""The manual's examples run, and print what it shows. `...` in an example's output stands for anything.

To write docs/commands.md again: python -m tests.test_manual > docs/commands.md
"""

import os
import re
import subprocess
import sys

import click
import pytest

from ledger.cli.main import COMMANDS, main
from tests.support import ROOT
from tests.support.recordings import ask, log_of, succeed

PAGES = sorted(str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
EXAMPLE = re.compile(r"```(console|python)\n(.*?)```", re.S)


def text_of(page):
    return (ROOT / page).read_text()


def steps(language, block):
    """Each shell command with the output shown for it. A Python block that starts with a file's name is that file."""
    if language == "console":
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)
    named = re.match(r"# (\w+\.py)\n", block)
    return [(f"{f'cat > {named[1]}' if named else 'python'} <<'END'\n{block}END", "")]


@pytest.mark.parametrize("page", [page for page in PAGES if page != "README.md" and EXAMPLE.search(text_of(page))])
def test_the_examples(page, tmp_path):
    for folder in ("docs", "scripts", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    for command, shown in (step for example in EXAMPLE.findall(text_of(page)) for step in steps(*example)):
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        pattern = re.escape(shown.strip("\n")).replace(r"\.\.\.", ".*")
        assert re.match(pattern, done.stdout, re.S), f"{command}\n{done.stdout}"


def test_the_readme_shows_the_demos_output():
    ((_, shown),) = EXAMPLE.findall(text_of("README.md"))
    done = subprocess.run([ROOT / "scripts/demo"], capture_output=True, text=True, check=True)
    assert re.sub(r"(Data up to) .*(\d\d:\d\d:\d\d UTC), .*", r"\1 \2, ... ago.", done.stdout).strip() == shown.strip()


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_contributors_pages_name_only_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", text_of("docs/design.md") + text_of("docs/contributing.md"))
    files = [path.as_posix() for folder in ("ledger", "tests") for path in (ROOT / folder).rglob("*.py")]
    assert len(named) > 20
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_json_keys_are_the_documented_ones(tmp_path):
    succeed(tmp_path / "l.db", "import", log_of("incidents-1.30"))
    documented = re.findall(r"^\| `(\w+)` \| (`.*`) \|$", text_of("docs/interface.md"), re.M)
    assert len(documented) == 4
    for command, keys in documented:
        assert list(ask(tmp_path / "l.db", command)[0]) == re.findall(r"\w+", keys)


def reference():
    root = click.Context(main, info_name="ledger", terminal_width=110, **main.context_settings)
    sections = ["# Commands\n\nEach command's `--help`. They also run as `kubectl ledger`.\n"]
    for name in COMMANDS:
        context = click.Context(main.get_command(root, name), root, name)
        if isinstance(context.command, click.Group):
            ((inner, command),) = context.command.commands.items()
            context = click.Context(command, context, inner)
        sections.append(f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n")
    return "\n".join(sections)


def test_the_reference_is_the_commands_own_help():
    assert text_of("docs/commands.md") == reference()
    assert reference().count("Example") >= len(COMMANDS)


if __name__ == "__main__":
    print(reference(), end="")
