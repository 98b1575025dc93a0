"""`ledger web`."""

from typing import Any

import click

from ledger.cli import look as looks
from ledger.cli import options
from ledger.errors import LedgerError, NoLedger
from ledger.library.looks import Access, access_of
from ledger.logs import structured_logs
from ledger.quota.rules import Rules


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, give --auth.")
@click.option("--port", type=click.IntRange(0, 65535), default=8081, show_default=True, help="0 takes a free one.")
@click.option("--tls-cert", metavar="FILE", help="Serve HTTPS with this PEM certificate chain.")
@click.option("--tls-key", metavar="FILE", help="Its key, unless that is in the same file.")
@click.option("--auth", type=click.Choice(["kubernetes"]), help="Let the cluster say who may see which namespace.")
@options.db
@click.option(
    "--cluster", metavar="NAME", help="Show only this cluster of the ledger. With --auth, the one that is asked."
)
@click.option("--live", is_flag=True, help="List the cluster for each page, instead of reading a database.")
@looks.kubectls_flags
@options.rules
def command(db: str, live: bool, rules: Rules | None, **flags: Any) -> None:
    """Serve read-only pages and a JSON API, until Ctrl-C or SIGTERM.

    \b
    Example:
      ledger web    # and open http://localhost:8081
    """
    from ledger.library.browsing import Browser
    from ledger.web.serving import Settings, serve

    kubectls = {name: flags.pop(name) for name in Access._fields}
    settings = Settings(access=access_of(**kubectls), **flags)
    if live and settings.auth:
        raise LedgerError(
            "--live shows what one kubeconfig may list, so it is for loopback: give a database with --auth"
        )
    if settings.access.flags and not (live or settings.auth):
        raise LedgerError(f"{settings.access.flags[0]} has no effect without --live or --auth")
    if live:
        books = Browser.live(rules=rules, **kubectls)
        books.check_kubeconfig()
    else:
        try:
            books = Browser(db, rules=rules)
        except NoLedger as error:
            raise NoLedger(f"{error}. With --live, a kubeconfig is enough") from None
    with books, structured_logs():
        serve(books, settings)
