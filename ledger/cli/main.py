"""The `ledger` command. Each subcommand is the `command` of the module with its name."""

import importlib
import io
import os
import re
import sys
from typing import Any

import click

from ledger.cli.completion import answer_kubectl, offer_files
from ledger.errors import LedgerError
from ledger.processes import HAS_SECOND_PROCESS, REPLAYING, collect_rarely, started_early
from ledger.wording import printable

# Listed here, so that neither `--help` nor one command pays for importing all the others.
COMMANDS = {
    "import": "Record audit logs, snapshots, exports and archives.",
    "watch": "Record a live cluster.",
    "serve": "Run the audit sink, the admission webhook and the metrics.",
    "web": "Serve read-only pages and a JSON API.",
    "usage": "Show each quota's count, now or at any moment.",
    "findings": "Show where Kubernetes miscounted.",
    "explain": "Say why requests are refused, and who holds a quota.",
    "log": "List entries.",
    "sql": "Run a read-only query.",
    "check": "Say whether manifests would be admitted.",
    "apply": "Admit and record writes in the sandbox.",
    "delete": "Record deletes in the sandbox.",
    "report": "Write a compliance report for a period.",
    "recommend": "Say what each limit should be.",
    "what-if": "Run a proposed quota over the recorded history.",
    "replay": "Count everything again, and show what changed.",
    "retract": "Undo a mistaken import, erasing nothing.",
    "verify": "Prove that nothing was altered.",
    "checkpoint": "Write each chain's head, to be kept elsewhere.",
    "export": "Write the entries as JSON lines.",
    "archive": "Write history as Parquet, to a folder or a bucket.",
    "prune": "Drop old history that an archive holds.",
    "db": "Manage the database.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name.replace("-", "_")
        command: click.Command = importlib.import_module(f"ledger.cli.{module}").command
        return offer_files(command) if ctx.resilient_parsing else command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """kubectl's users write `-o=json`, where click would keep the sign as part of the value."""
        if args[0] == "replay" and HAS_SECOND_PROCESS and not ctx.resilient_parsing:
            ctx.with_resource(started_early(REPLAYING))
        end = args.index("--") if "--" in args else len(args)
        flags = [re.sub(r"^(-[a-z])=(?=.)", r"\1", arg) for arg in args[:end]]
        return super().resolve_command(ctx, flags + args[end:])

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        collect_rarely()  # Before the subcommand's imports, which are most of a short command's time.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)  # JSON and CSV are, in any locale.
        # Left to click, most of these would exit 1, which means "the answer is no".
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (LedgerError, OSError) as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
        except KeyboardInterrupt:
            click.echo("Error: interrupted; what was committed is kept.", err=True)
        return ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="quota-ledger")
def main() -> None:
    """The books for Kubernetes resource quotas.

    Exit 0 is success, 1 means that the answer is no, and 2 that the command could not do all of its job.

    \b
    Example:
      ledger import audit.log && ledger findings
    """


def complete_for_kubectl() -> None:
    """The program `kubectl_complete-ledger`, which kubectl runs to complete `kubectl ledger ...`."""
    answer_kubectl(main, sys.argv[1:])
