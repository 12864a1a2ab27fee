"""Finds a repeating key whose name and digits say nothing, from how the other columns follow it."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from xgen_core.tables.identifiers.column_names import ColumnName
from xgen_core.tables.identifiers.detection import are_spread_evenly

REASON = "its many evenly spread numbers repeat, and fix other columns as a person's number would"
_ROWS_A_VALUE = (1.5, 100)
_LEAST_TURNS = 0.05


def unnamed_key(columns: Mapping[str, pd.Series], candidates: Iterable[str]) -> str | None:
    for name in candidates:
        words, key = ColumnName.of(name), columns[name]
        if words.is_measure or words.is_time or words.is_label or not pd.api.types.is_numeric_dtype(key):
            continue
        values = np.sort(key.dropna().unique().astype(np.float64))
        if not len(values) or not _ROWS_A_VALUE[0] <= key.count() / len(values) <= _ROWS_A_VALUE[1]:
            continue
        if (values == np.rint(values)).all() and are_spread_evenly(values):
            numbers = key.to_numpy(np.float64, na_value=np.nan)
            rows = np.argsort(numbers, kind="stable")[: key.count()]
            same = np.diff(numbers[rows]) == 0
            if any(_is_a_trait(other.take(rows), same) for label, other in columns.items() if label != name):
                return name
    return None


def _is_a_trait(values: pd.Series, same_key: np.ndarray) -> bool:
    """It never changes within a key. From key to key it goes up and down, unlike a band or a multiple of it."""
    try:
        steps = np.diff(pd.factorize(values, sort=True)[0])
    except TypeError:
        return False
    between = steps[~same_key]
    return not steps[same_key].any() and min((between > 0).mean(), (between < 0).mean()) > _LEAST_TURNS
