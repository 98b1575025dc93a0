"""`ledger serve`."""

from typing import Any

import click

from ledger.cli import options
from ledger.errors import LedgerError
from ledger.logs import structured_logs


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, give --tokens or --client-ca.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes a free one.")
@click.option("--tls-cert", metavar="FILE", help="Serve HTTPS with this PEM certificate chain.")
@click.option("--tls-key", metavar="FILE", help="Its key, unless that is in the same file.")
@click.option("--tokens", metavar="FILE", help="Bearer tokens: on each line a cluster's name, a space and a token.")
@click.option("--client-ca", metavar="FILE", help="Accept its client certificates, for the cluster in the common name.")
@options.duration("--delay", default="2m", help="The longest that the API server takes to deliver an event.")
@options.duration("--silence", default="5m", help="A longer time with no post is a gap, not a quiet cluster.")
@options.duration("--settle", help="How long a difference must last to be a finding, in a new cluster.  [default: 10s]")
@options.keep_heartbeats
@click.option("--webhook", type=click.Choice(["enforce", "warn"]), help="Turn on the admission webhook.")
@click.option("--anonymous-webhook", is_flag=True, help="Take admission reviews with no token or certificate.")
@options.duration("--reservation", default="1m", help="How long an admitted write holds its share while unseen.")
@options.global_quota
@options.db
@options.rules
def command(**flags: Any) -> None:
    """Run the audit sink, the admission webhook and the metrics, until SIGTERM.

    \b
      POST /audit/CLUSTER   an EventList from the API server's audit webhook backend
      POST /admit/CLUSTER   an AdmissionReview, with --webhook
      GET  /metrics, /healthz, /readyz

    \b
    Example:
      ledger serve --host 0.0.0.0 --port 8443 --tls-cert tls.crt --tls-key tls.key --tokens tokens.txt
    """
    from ledger.server.serving import Settings, serve

    if not flags["reservation"]:
        raise LedgerError("--reservation must be longer than 0, or racing requests would not see each other")
    with structured_logs():
        serve(Settings(**flags))
