"""Exposure over time: many releases of the same people tell more than one, so all are judged together."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from xgen_core.errors import InputError
from xgen_core.gate.checks import checks_named
from xgen_core.gate.definition import Definition, Outcome
from xgen_core.gate.evidence import Rows
from xgen_core.gate.judge import run_check
from xgen_core.gate.limits import Limits
from xgen_core.gate.verdict import Check
from xgen_core.metrics.estimates import Estimate
from xgen_core.metrics.pooling import Marks, Pool
from xgen_core.tables.encoded import Encoded, Integers
from xgen_core.tables.preparation import Preparation

PREFIX = "exposure_"
COPY_CHECKS = ("exact_copies", "near_copies", "unusual_copies")
POOLED_CHECKS = (*COPY_CHECKS, "membership")
_APPROVAL = "Publishing it anyway takes a separate approval by one of `approval.exposure_approvers`."
_TOO_MUCH = (
    "Together with the earlier versions, this one would show too much. Release less often, or with a lower "
    f"`capacity`. {_APPROVAL}"
)
_UNTESTED = (
    "These versions left no record for this test, and their columns or rows have changed too much to test them now. "
    f"{_APPROVAL} Later versions won't ask again."
)


def marks_of(rows: Rows, tags: Integers) -> Marks:
    """`tags` has one for each training row, and then for each held-out one."""
    return Marks.of(tags, len(rows.synthetic), rows.matches, rows.copies, rows.circles)


def judge_exposure(rows: Rows, pool: Pool, names: Collection[str], limits: Limits) -> list[Check]:
    """Those of the named checks that can be pooled. Only a measured excess gets a name that can be accepted."""
    versions, checks = 1 + len(pool.named) + len(pool.renamed), []
    for alone in checks_named(name for name in POOLED_CHECKS if name in names):

        def measure(_: Rows, name: str = alone.name) -> Estimate:
            return pool.membership(rows.seed) if name == "membership" else pool.copies(name)

        title = f"{alone.title}, all {versions} versions together"
        check = run_check(replace(alone, title=title, run=measure, advice=_TOO_MUCH), rows, limits)
        checks.append(check.model_copy(update={"name": ("pooled_" if check.value is None else PREFIX) + check.name}))
    return checks


def judge_coverage(rows: Rows, tested: int, versions: int, limits: Limits) -> Check:
    """For versions that left no marks, and must be tested on today's rows."""
    definition: Definition[Rows] = Definition(
        PREFIX + "coverage",
        "Earlier versions tested",
        lambda _: Outcome(tested == versions, tested, f"all {versions}"),
        "Each earlier version without a record of its own was tested on today's people.",
        _UNTESTED,
        unit="count",
        question="safe",
    )
    return run_check(definition, rows, limits)


def encode_earlier(preparation: Preparation, frame: pd.DataFrame) -> Encoded:
    """An earlier version in today's encoding, in the columns that it has."""
    if not set(frame) <= {column.name for column in preparation.table_schema.columns}:
        raise InputError("the source no longer has all its columns.")
    columns = [column for column in preparation.columns if column.source.name in frame]
    schema, rulebook = preparation.table_schema, preparation.rulebook
    return Preparation(table_schema=schema, columns=columns, changes=[], rulebook=rulebook).encode(frame)


def narrowed(real: Encoded, like: Encoded) -> Encoded:
    """Real rows in the columns of an earlier version."""
    columns = {feature.column for feature in like.features}
    return replace(real, features=like.features, values=real.values[[it.column in columns for it in real.features]])
