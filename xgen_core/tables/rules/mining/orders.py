"""Finds columns of which one is never before, or below, the other."""

import numpy as np
from numpy.typing import NDArray

from xgen_core.kernels import kernel
from xgen_core.tables.encoded import Floats
from xgen_core.tables.rules.language import quoted
from xgen_core.tables.rules.mining.survey import FEWEST_WITNESSES, Survey

MOST_RULES = 100


def mine_orders(survey: Survey) -> list[str]:
    """Orders that follow from two others are left out. Those between times come first."""
    names = sorted(survey.measured, key=lambda name: survey.sample[name].type == "number")
    if len(names) < 2:
        return []
    values = np.array([survey.sample[name].values for name in names])
    types = np.array([survey.sample[name].type for name in names])
    ordered = seem_ordered(values) & (types[:, None] == types)
    ordered &= ~ordered.T
    never_null = ordered & ~np.isnan(values).any(axis=1)
    rules = []
    for low, high in np.argwhere(ordered & ~(never_null @ ordered))[: 2 * MOST_RULES].tolist():
        if not survey.witnessed(values[low] < values[high]):
            continue
        strict, loose = (f"{quoted(names[high])} {sign} {quoted(names[low])}" for sign in (">", ">="))
        rules += [strict] if survey.holds(strict) else [loose] if survey.holds(loose) else []
    return rules[:MOST_RULES]


@kernel
def seem_ordered(values: Floats) -> NDArray[np.bool_]:
    """Whether each column is at most each other in all rows, though it often isn't once the rows are mixed up."""
    count, rows = values.shape
    ordered = np.zeros((count, count), np.bool_)
    for low in range(count):
        for high in range(count):
            row = by_chance = 0
            while row < rows and not values[low, row] > values[high, row]:
                known = values[low, row] <= values[high, row]
                by_chance += known and values[low, row] > values[high, (row * 7919 + rows // 2) % rows]
                row += 1
            ordered[low, high] = row == rows and by_chance >= FEWEST_WITNESSES
    return ordered
