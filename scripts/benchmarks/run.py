"""Prints the rows of the table in docs/speed.md."""

import tempfile
from pathlib import Path

import click

from scripts.benchmarks import beside, churn, shapes, shared, web, webhook, years
from scripts.benchmarks.timing import report

_PARTS = ("churn", "arrays", "shapes", "shared", "years", "beside", "web", "webhook")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--copies", multiple=True, type=int, default=(16, 161), show_default=True, help="Copies of `churn`.")
@click.option("--log", type=click.Path(exists=True, path_type=Path), help="A long audit log of your own, for `web`.")
def main(parts: tuple[str, ...], copies: tuple[int, ...], log: Path | None) -> None:
    """Measure the named parts, or all. 161 copies need about 5 GB of temporary space."""
    report("Measure", "Result", "Behind it")
    report("---", "---", "---")
    with tempfile.TemporaryDirectory() as scratch:
        if "churn" in (parts or _PARTS):
            churn.measure(Path(scratch), list(copies))
        if "arrays" in (parts or _PARTS):
            churn.measure_arrays(Path(scratch))
        if "shapes" in (parts or _PARTS):
            shapes.measure(Path(scratch))
        if "shared" in (parts or _PARTS):
            shared.measure(Path(scratch))
        if "years" in (parts or _PARTS):
            years.measure(Path(scratch))
        if "beside" in (parts or _PARTS):
            beside.measure(Path(scratch), copies[-1])
        if "web" in (parts or _PARTS):
            web.measure(Path(scratch), log)
        if "webhook" in (parts or _PARTS):
            ms = webhook.measure()
            report(
                f"Webhook p99, at {ms['requests_per_second']} requests a second",
                f"{ms['webhook_p99_ms']:.0f} ms",
                f"median {ms['webhook_p50_ms']:.0f} ms; doing nothing: p99 {ms['do_nothing_p99_ms']:.1f} ms",
            )


if __name__ == "__main__":
    main()
