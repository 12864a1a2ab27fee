"""Words and figures that the report and the scorecards share."""

from xgen_core.gate.verdict import Check, Finding, Verdict
from xgen_core.report.context import ReportContext


def headline(verdict: Verdict) -> str:
    if verdict.passed:
        return f"Passed all {len(verdict.checks)} checks"
    if not verdict.checks:
        return "Blocked: no check ran"
    return f"Blocked: {len(verdict.failures)} of {len(verdict.checks)} checks failed"


def result(check: Check | Finding) -> str:
    return "passed" if check.passed else "FAILED"


def figure(check: Check) -> str:
    return "no result" if check.value is None else _number(check.value, check.unit)


def interval(check: Check) -> str:
    if check.low is None or check.high is None:
        return ""
    return f"{_number(check.low, check.unit)} to {_number(check.high, check.unit)}"


def _number(value: float, unit: str) -> str:
    return format(value, {"score": "z.3f", "share": "z.2%", "count": ",.0f"}[unit])


def by_table(verdict: Verdict) -> dict[str, list[Check]]:
    tables: dict[str, list[Check]] = {}
    for check in verdict.checks:
        tables.setdefault(check.table, []).append(check)
    return tables


def failures_by_advice(verdict: Verdict) -> dict[tuple[str, str], list[Check]]:
    """Failed checks under their table and advice, so that shared advice is given once."""
    alike: dict[tuple[str, str], list[Check]] = {}
    for check in verdict.failures:
        alike.setdefault((check.table, check.advice), []).append(check)
    return alike


def read_first(context: ReportContext) -> list[tuple[str, list[str], str]]:
    """What an approver must see before anything else: a heading, its lines, and what to say if it has none."""
    unchanged = "None: this is the first release." if context.first_release else "None."
    return [
        ("Settings weaker than the default", context.weakened, "None."),
        ("Changes to the spec since the last release", context.spec_changes, unchanged),
    ]
