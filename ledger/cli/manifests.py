"""The flags of the commands that read manifests."""

import click

from ledger.cli import options
from ledger.library import choices

files = click.option(
    "-f",
    "--filename",
    "paths",
    metavar="FILE",
    multiple=True,
    required=True,
    help="YAML or JSON manifests: a file, a folder, or - for standard input. May be repeated.",
)
namespace = click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    help="The namespace of manifests that name none.  [default: default]",
)
clock = options.time("--at", help="When the writes happen, instead of now; never before the sandbox's last write.")
only_sandbox = click.option(
    "--cluster", type=click.Choice([choices.SANDBOX]), expose_value=False, help="No other cluster takes these writes."
)
