"""Reports and scorecards. Importing this loads no numerical library."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xgen_core.gate.evaluation import Evaluation
    from xgen_core.report.html import Edition


def html_report(evaluation: "Evaluation", title: str = "Synthetic table", edition: "Edition" = "approver") -> str:
    """The report on what `evaluate` found, as one HTML page."""
    from xgen_core.report.aggregates import summarise
    from xgen_core.report.context import ReportContext
    from xgen_core.report.html import render_report
    from xgen_core.tables.options import MIN_COUNT

    evidence, verdict = evaluation.evidence, evaluation.verdict
    min_count = evidence.preparation.min_count
    weakened = evaluation.limits.weaker_than_default()
    weakened += [f"min_count: {min_count} (the default is {MIN_COUNT})"] if min_count < MIN_COUNT else []
    context = ReportContext(release=title, verdict=verdict, standalone=True, weakened=weakened)
    return render_report(context, edition, {evidence.table: summarise(evidence, verdict)})
