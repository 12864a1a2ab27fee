"""Runs the checks on one table. A gated check that can't be computed fails."""

import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from xgen_core.errors import InputError, XgenError, suggest
from xgen_core.gate.checks import CHECKS, STATISTICAL_CHECKS
from xgen_core.gate.definition import Definition, Itemised, Outcome
from xgen_core.gate.evidence import Evidence, Rows
from xgen_core.gate.limits import Bound, Limits
from xgen_core.gate.verdict import Check, Finding, Verdict
from xgen_core.metrics.estimates import Estimate
from xgen_core.tables.encoded import Encoded, Integers
from xgen_core.tables.preparation import Preparation
from xgen_core.threads import map_in_threads

# Far finer than any interval, and keeps the last bits of floating point out of a candidate's digest.
DIGITS = 6

Seen = TypeVar("Seen", bound=Rows)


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
    sensitive: Iterable[str] = (),
    shares: dict[str, Any] | None = None,
    subjects: Integers | None = None,
    only: Collection[str] | None = None,
    seed: int,
    n_jobs: int | None = None,
    keep: Callable[[Evidence], object] | None = None,
) -> Verdict:
    """With no `suite`, one is drafted from the protected training rows. `keep` is handed the evidence."""
    evidence = Evidence(
        table=table,
        preparation=preparation,
        train=train,
        holdout=holdout,
        frame=synthetic.reset_index(drop=True).rename(columns=str),
        suite=suite,
        expected_rows=expected_rows,
        target=target,
        sensitive=tuple(sensitive),
        shares=shares,
        subjects=subjects,
        tuned=limits.detection.tuned,
        seed=seed,
        n_jobs=n_jobs,
    )
    verdict = run_checks([it for it in CHECKS if only is None or it.name in only], evidence, limits)
    if keep:
        keep(evidence)
    return verdict


def judge_rows(
    table: str,
    train: Encoded,
    holdout: Encoded,
    synthetic: Encoded,
    names: Iterable[str],
    *,
    limits: Limits,
    seed: int,
    n_jobs: int | None = None,
) -> Verdict:
    """The named statistical checks, on three tables with the same features."""
    known = {definition.name: definition for definition in STATISTICAL_CHECKS}
    wanted = list(names)
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f'"{unknown[0]}" is not a statistical check. {suggest(unknown[0], known)}')
    tuned = limits.detection.tuned
    rows = Rows(table=table, train=train, holdout=holdout, made=synthetic, tuned=tuned, seed=seed, n_jobs=n_jobs)
    return run_checks([known[name] for name in wanted], rows, limits)


def run_checks(definitions: Sequence[Definition[Seen]], evidence: Seen, limits: Limits) -> Verdict:
    # Warnings can quote cells. Their filters are shared by all threads, so they are set here, around all the checks.
    with warnings.catch_warnings(action="ignore"):
        return Verdict(checks=map_in_threads(lambda it: run_check(it, evidence, limits), definitions, evidence.n_jobs))


def run_check(definition: Definition[Seen], evidence: Seen, limits: Limits) -> Check:
    gated = definition.name not in type(limits).model_fields or getattr(limits, definition.name) is not None
    check = partial(
        Check,
        table=evidence.table,
        name=definition.name,
        title=definition.title,
        meaning=definition.meaning,
        unit=definition.unit,
        question=definition.question,
        gated=gated,
    )
    try:
        result = definition.run(evidence)
        if isinstance(result, Outcome):
            return check(**vars(result), advice="" if result.passed else definition.advice)
        found = result if isinstance(result, Itemised) else Itemised(result, [])
        compared = _compare(found.estimate, getattr(limits, definition.name), definition)
        return check(**compared, findings=list(map(_rounded_finding, found.findings)))
    except Exception as error:
        # Other libraries' messages can quote cells.
        cause = str(error) if isinstance(error, XgenError) else f"{type(error).__name__}. Mend other failures first."
        return check(passed=not gated, advice=f"This could not be computed: {cause}")


def _compare(estimate: Estimate, bound: Bound | None, definition: Definition[Any]) -> dict[str, Any]:
    value, low, high = (round(figure, DIGITS) for figure in (estimate.value, estimate.low, estimate.high))
    figures = {"value": value, "low": low, "high": high, "fresh": _rounded(estimate.fresh), "columns": estimate.columns}
    if bound is None:
        return figures | {"passed": True}
    passed = bound.allows(low if definition.only_if_shown else value)
    limit = f"not shown above {100 * bound.edge:g}%" if definition.only_if_shown else str(bound)
    blame = f" Look first at: {', '.join(estimate.columns)}." if estimate.columns else ""
    return figures | {"passed": passed, "limit": limit, "advice": "" if passed else definition.advice + blame}


def _rounded(figure: float | None) -> float | None:
    return None if figure is None else round(figure, DIGITS)


def _rounded_finding(finding: Finding) -> Finding:
    return finding.model_copy(update={"value": _rounded(finding.value), "fresh": _rounded(finding.fresh)})
