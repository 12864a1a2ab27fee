"""Copies of real rows, against the holdout as control.

Each metric asks how much more often training rows reappear in the synthetic table than held-out rows do. The
generator never saw the holdout, so its rate is what chance gives, however many natural duplicates a table has.
"""

import numpy as np

from xgen_core.metrics.estimates import Estimate, excess
from xgen_core.metrics.exposure import Exposure
from xgen_core.metrics.rows import Population, row_hashes
from xgen_core.tables.encoded import Encoded
from xgen_core.tables.options import MIN_COUNT

# A near copy's distance from a real row, as a fraction of the distance from that row to any other person's.
RADII = (0.04, 0.2)


def exact_copies(population: Population, synthetic: Encoded) -> Estimate:
    """Over every row. A row that `MIN_COUNT` subjects share says nothing about any of them, and isn't counted."""
    distinct, kinds = np.unique(row_hashes(population.rows), return_inverse=True)
    subjects = population.rows.subjects
    subject_bound = int(subjects.max()) + 1
    holders = np.bincount(np.unique(kinds * subject_bound + subjects) // subject_bound)
    copied = np.isin(distinct, row_hashes(synthetic)) & (holders < MIN_COUNT)
    return excess(copied[kinds], population.members, subjects)


def near_copies(exposure: Exposure) -> Estimate:
    """The clearer excess of two radii: chance hits can drown a few close copies at the wide one.

    Each lower bound errs 2.5% of the time, so the higher of the two still holds at 95%.
    """
    hits = (exposure.to_synthetic < radius * exposure.to_others for radius in RADII)
    return max((excess(hit, exposure.members, exposure.subjects) for hit in hits), key=lambda found: found.low)


def of_smaller_table(copies: Estimate, train_rows: int, synthetic_rows: int) -> Estimate:
    """A share of training rows as a share of the smaller table's, so that a short release of copies can't hide.

    >>> of_smaller_table(Estimate(0.001, 0.0005, 0.002), train_rows=100_000, synthetic_rows=100)
    Estimate(value=1.0, low=0.5, high=1.0, columns=())
    """
    scale = max(1.0, train_rows / synthetic_rows)
    value, low, high = np.clip(scale * np.array([copies.value, copies.low, copies.high]), -1, 1).tolist()
    return Estimate(value, low, high)
