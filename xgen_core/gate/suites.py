"""Drafts Great Expectations suites, in GX's own JSON form."""

import math
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from xgen_core.metrics.rows import sample_rows
from xgen_core.tables.encoded import Encoded
from xgen_core.tables.options import IDENTIFIER_KINDS, NUMBER_KINDS
from xgen_core.tables.preparation import Preparation

SAMPLE_ROWS = 20_000

# A draft must hold next month too, when a few values are new, missing or larger than any today.
MOSTLY_PRESENT, MOSTLY_IN_RANGE, MOSTLY_KNOWN = 0.9, 0.9, 0.75
MOST_LABELS, MOST_RARE_SHARE = 20, 0.05
MOST_NULL_SHARE = 0.9


def protected_sample(preparation: Preparation, train: Encoded) -> pd.DataFrame:
    """Training rows as protection leaves them, in the modelled columns only."""
    frame = preparation.decode(sample_rows(train, SAMPLE_ROWS, np.random.default_rng(0)).values).rename(columns=str)
    return frame[[column.name for column in preparation.table_schema.columns if column.kind not in IDENTIFIER_KINDS]]


def draft_suite(name: str, preparation: Preparation, train: Encoded) -> dict[str, Any]:
    """A loose suite from the protected training rows. Dates move on, so they get no range."""
    schema = preparation.table_schema
    sample = protected_sample(preparation, train)
    rare_rows = {change.column: change.rare_rows for change in preparation.changes}
    expectations = [_expect("table_columns_to_match_set", column_set=[column.name for column in schema.columns])]
    if schema.key is not None:
        expectations.append(_expect("column_values_to_be_unique", column=schema.key))
    for column in schema.columns:
        if column.name in sample:
            rare_share = rare_rows.get(column.name, 0) / len(train)
            expectations += _column_expectations(sample[column.name], column.kind, rare_share)
    meta = {"great_expectations_version": version("great-expectations")}
    return {"name": name, "expectations": expectations, "meta": meta}


def _expect(kind: str, **arguments: Any) -> dict[str, Any]:
    return {"type": f"expect_{kind}", "kwargs": arguments, "meta": {}}


def _column_expectations(values: pd.Series, kind: str, rare_share: float) -> Iterator[dict[str, Any]]:
    column, present = values.name, values.dropna()
    if len(present) == len(values):
        yield _expect("column_values_to_not_be_null", column=column, mostly=MOSTLY_PRESENT)
    # A constant may be this month's batch number, and a nearly empty column may have no values next time.
    if present.nunique() < 2 or values.isna().mean() > MOST_NULL_SHARE:
        return
    if kind in NUMBER_KINDS and pd.api.types.is_numeric_dtype(present):
        low, high = wide_range(float(present.min()), float(present.max()))
        yield _expect(
            "column_values_to_be_between", column=column, min_value=low, max_value=high, mostly=MOSTLY_IN_RANGE
        )
    elif kind == "category" and present.nunique() <= MOST_LABELS and rare_share <= MOST_RARE_SHARE:
        labels = present.drop_duplicates().tolist()
        if all(isinstance(label, str | int | float) for label in labels):
            labels.sort(key=str)
            yield _expect("column_values_to_be_in_set", column=column, value_set=labels, mostly=MOSTLY_KNOWN)


def wide_range(low: float, high: float) -> tuple[float, float]:
    """The range, widened by its own width at each end and rounded outward. What was never negative stays so.

    >>> wide_range(18, 90), wide_range(-0.5, 0.25)
    ((0, 200), (-2, 1))
    """

    def outward(bound: float) -> float:
        exponent = math.floor(math.log10(abs(bound))) if bound else 0
        rounded: float = math.ceil(abs(bound) / 10**exponent) * 10**exponent
        return round(rounded if bound > 0 else -rounded, -exponent)

    width = high - low
    return 0 if low >= 0 else outward(low - width), 0 if high + width <= 0 else outward(high + width)
