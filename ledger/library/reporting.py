"""What the history says of a period. It includes its start but not its end, so that adjacent periods add up."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ledger.library.arguments import File, Files, Time, checked, files, given_quotas, moment, one_of
from ledger.library.connected import Connected
from ledger.wording import counted

if TYPE_CHECKING:
    from ledger.reports.proposals import Recommendations
    from ledger.reports.report import Report
    from ledger.reports.what_if import WhatIf


class Reporting(Connected):
    @checked
    def report(
        self,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        since: Time = None,
        until: Time = None,
        section: str | None = None,
        group_by: str = "namespace",
        prices: Sequence[str] = (),
        charts: bool = True,
        global_quotas: Files = (),
    ) -> "Report":
        """A price is written as in `cpu=0.04`. Only the page needs `charts`, and it is quicker without."""
        from ledger.reports.chargeback import parse_grouping, parse_prices
        from ledger.reports.charts import Gallery
        from ledger.reports.gathering import gather
        from ledger.reports.report import Report, ReportOptions
        from ledger.reports.rows import SECTIONS

        self._refuse_look()
        asked = (cluster, namespace, moment(since), moment(until), parse_grouping(group_by), parse_prices(prices))
        report = Report(ReportOptions(*asked, one_of(section, SECTIONS, "a section"), tuple(files(global_quotas))))
        given = given_quotas(global_quotas, report.warn)
        report.gallery = Gallery() if charts else None
        with self._reading(report, cluster, period=(report.options.since, None), given=given) as clusters:
            gather(report, clusters, self._counting("Reporting", "namespaces"))
        return report

    @checked
    def recommend(
        self,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        since: Time = None,
        headroom: str = "20%",
        global_quotas: Files = (),
    ) -> "Recommendations":
        """A row for each limit of each quota, the most starved first."""
        from ledger.reports.proposals import Recommendations
        from ledger.reports.recommendations import parse_headroom

        self._refuse_look()
        rows, asked = Recommendations(), (namespace, start := moment(since), parse_headroom(headroom))
        given = given_quotas(global_quotas, rows.warn)
        with self._reading(rows, cluster, period=(start, None), given=given) as clusters:
            rows.gather(clusters, *asked, self._counting("Sizing", "namespaces"))
        return rows

    @checked
    def what_if(
        self,
        *paths: File,
        cluster: str | None = None,
        namespace: str | None = None,
        since: Time = None,
        until: Time = None,
        section: str | None = None,
    ) -> "WhatIf":
        """Lay the quotas in these files over the history. `namespace` is for those that name none."""
        from ledger.admission.manifests import read_manifests
        from ledger.reports.rows import WHAT_IF_SECTIONS
        from ledger.reports.what_if import WhatIf, proposals_in, try_proposals

        self._refuse_look()
        result = WhatIf(one_of(section, WHAT_IF_SECTIONS, "a section"))
        manifests = read_manifests(files(paths), result.warn)
        proposals = proposals_in(manifests, namespace)
        if others := len(manifests) - len(proposals):
            result.notes.append(f"Passed over {counted(others, 'manifest')} of another kind than a quota.")
        with self._reading(result, cluster, period=(moment(since), None)) as clusters:
            try_proposals(result, clusters, proposals, moment(since), moment(until))
        return result
