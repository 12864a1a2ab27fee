"""Exposure over time: many releases of the same people tell more than one, so all are tested together."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from xgen_core.errors import InputError
from xgen_core.gate.evidence import Evidence
from xgen_core.gate.judge import judge_rows
from xgen_core.gate.limits import Limits
from xgen_core.gate.verdict import Check, Verdict
from xgen_core.tables.encoded import Encoded
from xgen_core.tables.kinds.base import Column
from xgen_core.tables.kinds.storage import cells_of

PREFIX = "exposure_"
POOLED_CHECKS = ("exact_copies", "near_copies", "unusual_copies", "membership")
_ADVICE = (
    "Together with the earlier versions, this one would show too much. Release less often, or with a lower "
    "`capacity`. Publishing it anyway takes a separate approval by one of `approval.exposure_approvers`."
)


def judge_exposure(evidence: Evidence, earlier: Iterable[pd.DataFrame], limits: Limits) -> Verdict:
    """On today's subjects, in the columns that every version has. With no earlier version, there are no checks."""
    frames = list(earlier)
    if not frames:
        return Verdict(checks=[])
    shared = [column.source.name for column in evidence.preparation.columns if all(_has(it, column) for it in frames)]
    wanted = [feature.column in shared for feature in evidence.train.features]
    # Today's own values stand in for the columns that take no part.
    filler = evidence.frame.drop(columns=shared)
    pool = [evidence.synthetic.values]
    for frame in frames:
        whole = filler.take(np.zeros(len(frame), np.int64)).reset_index(drop=True).join(frame[shared])
        pool.append(evidence.preparation.encode(whole).values)
    values = np.hstack(pool)
    sides = evidence.train, evidence.holdout, Encoded(evidence.train.features, values, np.arange(values.shape[1]))
    features = tuple(feature for feature, kept in zip(evidence.train.features, wanted, strict=True) if kept)
    train, holdout, pooled = (replace(rows, features=features, values=rows.values[wanted]) for rows in sides)
    verdict = judge_rows(evidence.table, train, holdout, pooled, POOLED_CHECKS, limits=limits, seed=evidence.seed)
    return Verdict(checks=[_as_pooled(check, len(frames) + 1) for check in verdict.checks])


def _has(frame: pd.DataFrame, column: Column) -> bool:
    """Whether an earlier version has the column, in a type that today's can read."""
    if column.source.name in frame and column.features():
        with suppress(InputError):
            column.encode(cells_of(frame[column.source.name]), np.empty((len(column.features()), len(frame))))
            return True
    return False


def _as_pooled(check: Check, versions: int) -> Check:
    """Only a measured excess can be accepted by name. A check that couldn't be computed blocks outright."""
    update = {
        "name": ("pooled_" if check.value is None else PREFIX) + check.name,
        "title": f"{check.title}, all {versions} versions together",
    }
    return check.model_copy(update=update | ({} if check.passed or check.value is None else {"advice": _ADVICE}))
