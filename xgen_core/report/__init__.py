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

    evidence, verdict = evaluation.evidence, evaluation.verdict
    context = ReportContext(release=title, verdict=verdict, standalone=True)
    return render_report(context, edition, {evidence.table: summarise(evidence, verdict)})
