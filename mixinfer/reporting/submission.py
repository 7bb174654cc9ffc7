"""What a report adds to the curves in its HEPData submission: the limits and the yields."""

from collections.abc import Iterator

from mixinfer.files.hepdata import CASES, DescribedTable, variable
from mixinfer.reporting import summary
from mixinfer.reporting.contents import ReportContents
from mixinfer.reporting.tables import limits_by_kind


def further_tables(report: ReportContents) -> Iterator[DescribedTable]:
    result, limits = report.result, limits_by_kind(report.result)
    cases = {case: values for case, *values in zip(CASES, *limits.values(), strict=True) if any(values)}
    if cases:
        description = f"Upper limits. The credible ones are under the prior: {result['signal_prior']}"
        columns = [variable("Upper limit", values, Case=case) for case, values in cases.items()]
        yield description, {"independent_variables": [variable("Kind", limits)], "dependent_variables": columns}
    for when, yields in (("before", report.before), ("after", report.after)):
        if yields is not None:
            bins = [variable("Channel", yields.channels)] * (len(yields.channel_names) > 1)
            totals = {"All samples": yields.expected, "68% from": yields.band[0], "68% to": yields.band[1]}
            samples = [("Data", yields.observed), *totals.items(), *yields.components.items()]
            table = {
                "independent_variables": [*bins, variable("Bin", yields.bins)],
                "dependent_variables": [variable(name, values, "events") for name, values in samples],
            }
            yield f"Events {summary.stage(result, when)}", table
