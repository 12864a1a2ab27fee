"""Runs every check on one table. A check that can't be computed fails."""

from functools import partial
from typing import Any

import pandas as pd

from xgen_core.errors import XgenError
from xgen_core.gate.checks import CHECKS, Definition
from xgen_core.gate.evidence import Evidence
from xgen_core.gate.limits import Bound, Limits
from xgen_core.gate.soundness import Outcome
from xgen_core.gate.verdict import Check, Verdict
from xgen_core.metrics.estimates import Estimate
from xgen_core.tables.encoded import Encoded
from xgen_core.tables.preparation import Preparation

# Far finer than any interval, and keeps the last bits of floating point out of a candidate's digest.
DIGITS = 6


def judge(
    table: str,
    preparation: Preparation,
    train: Encoded,
    holdout: Encoded,
    synthetic: pd.DataFrame,
    *,
    limits: Limits,
    suite: dict[str, Any] | None,
    expected_rows: int | None,
    target: str | None = None,
    shares: dict[str, Any] | None = None,
    seed: int,
    n_jobs: int | None = None,
) -> Verdict:
    """With no `suite`, one is drafted from the protected training rows."""
    frame = synthetic.reset_index(drop=True).rename(columns=str)
    evidence = Evidence(table, preparation, train, holdout, frame, suite, expected_rows, target, shares, seed, n_jobs)
    return Verdict(checks=[run_check(definition, evidence, limits) for definition in CHECKS])


def run_check(definition: Definition, evidence: Evidence, limits: Limits) -> Check:
    check = partial(
        Check,
        table=evidence.table,
        name=definition.name,
        title=definition.title,
        meaning=definition.meaning,
        unit=definition.unit,
    )
    try:
        result = definition.run(evidence)
        if isinstance(result, Outcome):
            advice = "" if result.passed else definition.advice
            return check(**vars(result), advice=advice)
        return check(**_compare(result, getattr(limits, definition.name), definition))
    except Exception as error:
        # Other libraries' messages can quote cells.
        cause = str(error) if isinstance(error, XgenError) else f"{type(error).__name__}. Mend other failures first."
        return check(passed=False, advice=f"This could not be computed: {cause}")


def _compare(estimate: Estimate, bound: Bound, definition: Definition) -> dict[str, Any]:
    value, low, high = (round(figure, DIGITS) for figure in (estimate.value, estimate.low, estimate.high))
    passed = bound.allows(low if definition.only_if_shown else value)
    limit = f"not shown above {100 * bound.edge:g}%" if definition.only_if_shown else str(bound)
    blame = f" Look first at: {', '.join(estimate.columns)}." if estimate.columns else ""
    advice = "" if passed else definition.advice + blame
    return {"passed": passed, "value": value, "low": low, "high": high, "limit": limit, "advice": advice}
