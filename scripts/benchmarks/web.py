"""How long the pages take, beside the start of a Python that loads two of the ledger's libraries."""

import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

from ledger.times import DAY
from scripts.benchmarks.aging import START, Cluster
from scripts.benchmarks.shapes import history, write_events
from scripts.benchmarks.timing import ask, median, report, run, seconds
from tests.support.control_plane import ControlPlane
from tests.web.sites import Site

_NAMESPACES = 5000


def measure(scratch: Path, log: Path | None) -> None:
    """`log` replaces the generated 90 days."""
    baseline = median(lambda: run(sys.executable, "-c", "import sqlalchemy, click").seconds, 9)

    def tell(name: str, took: float, more: str = "") -> None:
        report(name, f"{took / baseline:.2f} times the baseline", f"{took:.2f} and {baseline:.2f} s{more}")

    if log is None:
        with (log := scratch / "web-aged.log").open("w") as file:
            file.writelines(text for _, text in Cluster().log(START + 90 * DAY))
    seconds(aged := scratch / "web-aged.db", "import", log)
    with Site(scratch, aged) as site:
        names = {row["namespace"] for row in ask(aged, "usage")}
        pages = (partial(_load, site, f"/namespaces/{name}", "What the limits should be") for name in names)
        tell("The slowest namespace's page for the last week of 90 days", max(median(page, 9) for page in pages))

    seconds(wide := scratch / "web-wide.db", "import", write_events(scratch / "web-wide.log", history(_NAMESPACES, 2)))
    with Site(scratch, wide) as site:
        tell("The home page with 5,000 namespaces", median(partial(_load, site, "/", "5,000 namespaces"), 5))
        tell("A search there", median(partial(_load, site, "/?q=ns-4999", "/namespaces/ns-4999"), 5))
    with ControlPlane(users=["team"]) as plane:
        plane.kubectl("create", "namespace", "ns-4999", check=True)
        plane.kubectl("-n", "ns-4999", "create", "role", "r", "--verb=list", "--resource=pods,quota", check=True)
        plane.kubectl("-n", "ns-4999", "create", "rolebinding", "r", "--role=r", "--user=team", check=True)
        with Site(scratch, wide, "--auth", "kubernetes", "--kubeconfig", plane.kubeconfig) as site:
            started = time.perf_counter()
            loads = next(number for number in count(1) if "still being asked" not in site.get("/", "token-team").text)
            first = f"; the first whole list took {time.perf_counter() - started:.1f} s, in {loads} loads"
            home = partial(_load, site, "/", "/namespaces/ns-4999", "token-team")
            tell("The home page there, for a reader of one namespace", median(home, 5), first)


def _load(site: Site, path: str, expected: str, token: str | None = None) -> float:
    started = time.perf_counter()
    if expected not in site.get(path, token).text:
        raise SystemExit(f"{path} lacks {expected!r}")
    return time.perf_counter() - started
