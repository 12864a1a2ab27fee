"""The report: one HTML file with no script and nothing to fetch."""

from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from xgen_core.gate.verdict import Verdict
from xgen_core.report import wording
from xgen_core.report.context import ReportContext


def render_report(context: ReportContext, edition: Literal["approver", "recipient"]) -> str:
    """The recipients' template is handed allow-listed fields only, so no edit to it can show more."""
    shown: dict[str, Any] = {"release": context.release, "approver": edition == "approver"}
    if edition == "approver":
        shown |= {"verdict": context.verdict, "read_first": wording.read_first(context), "notes": context.notes}
    else:
        shown["verdict"] = Verdict(checks=context.verdict.for_recipients()["checks"])
    environment = Environment(
        loader=PackageLoader("xgen_core.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html.jinja").render(shown, wording=wording)
