"""Copies of real rows, against the holdout as control.

Each metric asks how much more often training rows reappear in the synthetic table than held-out rows do. The
generator never saw the holdout, so its rate is what chance gives, however many natural duplicates a table has.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xgen_core.metrics.estimates import Estimate, Flags, excess
from xgen_core.metrics.matches import ONE_CHANGED, UNCHANGED, Matches
from xgen_core.metrics.rows import Population, row_hashes
from xgen_core.tables.encoded import Encoded, Floats, Integers
from xgen_core.tables.options import MIN_COUNT

# Each way of being a near copy is as rare as this between real subjects. The strict bar finds a few clear copies in a
# small table, and the loose one finds blurred copies in a large table.
CHANCES = (0.0005, 0.002)
ERROR = 0.05


@dataclass(frozen=True)
class Copies:
    """Which real rows reappear exactly, and which nearly at each of `CHANCES`. Nothing here knows who was held out.

    A row that `MIN_COUNT` subjects share says nothing about any of them, and is never counted.
    """

    exact: Flags
    near: tuple[Flags, ...]

    @classmethod
    def find(cls, real: Encoded, synthetic: Encoded, matches: Matches) -> "Copies":
        distinct, kinds = np.unique(row_hashes(real), return_inverse=True)
        subject_bound = int(real.subjects.max()) + 1
        holders = np.bincount(np.unique(kinds * subject_bound + real.subjects) // subject_bound)[kinds]
        exact = np.isin(distinct, row_hashes(synthetic))[kinds]

        def near(chance: float) -> Flags:
            # Identical rows have their own bar. Natural twins would otherwise raise it above every altered copy.
            hits = exact & _stand_out(matches.synthetic[:, UNCHANGED], matches.natural[:, UNCHANGED], chance)
            for kind in UNCHANGED, ONE_CHANGED:
                natural = np.where(holders > 1, -np.inf, matches.natural[:, kind])
                hits |= ~exact & _stand_out(matches.synthetic[:, kind], natural, chance)
            return hits & (holders < MIN_COUNT)

        return cls(exact & (holders < MIN_COUNT), tuple(map(near, CHANCES)))


def _stand_out(leads: Floats, natural: Floats, chance: float) -> Flags:
    above: Flags = leads > np.quantile(natural, 1 - chance, method="lower")
    return above


def exact_copies(population: Population, copies: Copies) -> Estimate:
    return excess(copies.exact, population.members, population.rows.subjects, ERROR)


def near_copies(population: Population, copies: Copies) -> Estimate:
    return _clearest(population, [(hits, slice(None)) for hits in copies.near])


def unusual_copies(population: Population, copies: Copies, circles: Sequence[Integers]) -> Estimate:
    """Exact and near copies among each circle of rows. The wider circle, with more chance hits, has the strict bar."""
    bars = reversed(copies.near)
    return _clearest(population, [(copies.exact | near, rows) for rows, near in zip(circles, bars, strict=False)])


def _clearest(population: Population, tests: Sequence[tuple[Flags, Integers | slice]]) -> Estimate:
    """There is at most a test for each bar. They share the allowed error, so the highest lower bound still holds."""
    members, subjects = population.members, population.rows.subjects
    found = (excess(hits[rows], members[rows], subjects[rows], ERROR / len(CHANCES)) for hits, rows in tests)
    return max(found, key=lambda estimate: estimate.low)


def of_smaller_table(copies: Estimate, train_rows: int, synthetic_rows: int) -> Estimate:
    """A share of training rows as a share of the smaller table's, so that a short release of copies can't hide.

    >>> of_smaller_table(Estimate(0.001, 0.0005, 0.002), train_rows=100_000, synthetic_rows=100)
    Estimate(value=1.0, low=0.5, high=1.0, columns=())
    """
    scale = max(1.0, train_rows / synthetic_rows)
    value, low, high = np.clip(scale * np.array([copies.value, copies.low, copies.high]), -1, 1).tolist()
    return Estimate(value, low, high)
