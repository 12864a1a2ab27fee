"""Fills the gaps of a frame, and leaves every other cell as it is."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from xgen_core.engines.lookups import Lookup, comparable, look_up
from xgen_core.engines.noise import Keys, subkeys, uniforms
from xgen_core.tables.encoded import Floats
from xgen_core.tables.kinds.storage import ARROW_FAILURES
from xgen_core.tables.protection import Mask

_ATTEMPTS = 4

Complete = Callable[[Floats, Mask, Keys], Floats]


def fill_gaps(complete: Complete, lookups: Sequence[Lookup], values: Floats, gaps: Mask, keys: Keys) -> Floats:
    """An engine knows nothing of a looked-up feature, so a key that contradicts one is drawn again, then corrected."""
    hidden, filled, rows = gaps.copy(), values.copy(), np.flatnonzero(gaps.any(axis=0))
    hidden[[lookup.fixed for lookup in lookups if lookup.spared]] = True
    for attempt in range(_ATTEMPTS):
        drawn = complete(values[:, rows], hidden[:, rows], subkeys(keys[rows], attempt))
        filled[:, rows] = np.where(gaps[:, rows], drawn, values[:, rows])
        rows = np.flatnonzero(np.any([_contradicts(lookup, filled, gaps) for lookup in lookups], axis=0))
        if not len(rows):
            break
    for lookup in lookups:
        _correct_keys(lookup, filled, np.flatnonzero(_contradicts(lookup, filled, gaps)), keys)
    looked_up = look_up(lookups, filled.copy())
    return np.where(gaps & ~np.isnan(looked_up), looked_up, filled)


def _contradicts(lookup: Lookup, values: Floats, gaps: Mask) -> Mask:
    found, listed = lookup.find(values)
    checkable: Mask = listed & gaps[lookup.key] & ~gaps[lookup.fixed]
    return checkable & np.not_equal(comparable(found), comparable(values[lookup.fixed]))


def _correct_keys(lookup: Lookup, values: Floats, rows: np.ndarray, keys: Keys) -> None:
    """Draws each from the keys that give the row's value, in proportion to their rows."""
    order = np.argsort(comparable(lookup.values), kind="stable")
    order = order[np.isfinite(lookup.keys[order])]
    below, wanted = np.cumsum([0, *lookup.rows[order]]), comparable(values[lookup.fixed, rows])
    start, stop = (below[np.searchsorted(comparable(lookup.values)[order], wanted, side)] for side in ("left", "right"))
    picked = np.searchsorted(below, start + uniforms(keys[rows], lookup.fixed) * (stop - start), "right") - 1
    values[lookup.key, rows[stop > start]] = lookup.keys[order[picked[stop > start]]]


def merged(given: pd.Series, drawn: pd.Series) -> pd.Series:
    """`given` with its nulls taken from `drawn`, in its own dtype if that can hold them."""
    gaps = given.isna().to_numpy()
    fills = drawn[gaps]
    if isinstance(given.dtype, pd.CategoricalDtype):
        given = given.cat.add_categories(pd.Index(list(fills.dropna().unique())).difference(given.cat.categories))
        fills = fills.astype(object)
    filled = given.copy()
    try:
        filled[gaps] = fills.array if fills.dtype == given.dtype else fills.astype(object).to_numpy().tolist()
    except ARROW_FAILURES:
        # The frame may hold a column in another form than the source did, as after a trip through CSV.
        if not gaps.all():
            with suppress(*ARROW_FAILURES):
                naive = isinstance(fills.dtype, pd.DatetimeTZDtype) and pd.api.types.is_datetime64_dtype(given.dtype)
                filled[gaps] = (fills.dt.tz_localize(None) if naive else fills).astype(given.dtype).array
                return filled
        filled = given.astype(object)
        filled[gaps] = fills.astype(object).to_numpy()
        return filled.infer_objects()
    return filled
