"""Shell completion: what click can't know by itself, and the same answers in the form that kubectl wants."""

import click
from click.shell_completion import CompletionItem, ShellComplete

from ledger.errors import LedgerError

_PATHS = ("FILE", "FILE...", "PATH_OR_URL", "DEST")
# The last line of an answer to kubectl: whether the shell should go on to offer files.
_OFFER_FILES, _NO_FILES = ":0", ":4"


def offer_files(command: click.Command) -> click.Command:
    """Paths are declared as text, so that the library, and not click, says what is wrong with one."""
    for parameter in command.params:
        if parameter.metavar in _PATHS and parameter.type is click.STRING:
            parameter.type = _PathAsText()
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        offer_files(inner)
    return command


class _PathAsText(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


def complete_context(context: click.Context, _parameter: click.Parameter, begun: str) -> list[str]:
    from ledger.library.looks import context_names

    try:
        return [name for name in context_names(context.params.get("kubeconfig")) if name.startswith(begun)]
    except (LedgerError, OSError):
        return []


def answer_kubectl(root: click.Command, words: list[str]) -> None:
    """The last word is the one being typed."""
    *typed, begun = words or [""]
    items = ShellComplete(root, {}, "kubectl-ledger", "").get_completions(typed, begun)
    for item in items:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_OFFER_FILES if any(item.type != "plain" for item in items) else _NO_FILES)
