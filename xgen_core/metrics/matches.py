"""Each real row's closest matches, scored by how unlikely so close a match is.

In each feature, a match's chance is the share of real rows that agree with the row at least as closely. Its surprise is
minus the log of those chances' product. So a rare label or a precise number counts for much, a common value for little,
and one changed cell costs only its own part. Rows are compared within the leaves of a few random trees, which keeps
the cost linear. The trees don't know which rows were held out.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from xgen_core.kernels import kernel
from xgen_core.tables.encoded import Encoded, Floats, Integers
from xgen_core.tables.options import MIN_COUNT
from xgen_core.threads import map_in_threads

TREES = 12
LEAF = 128
FEWEST_OTHERS = 20
LEAVES_PER_TASK = 32
SPLIT_TRIES = 64
# A cell is changed if its label differs, or its number by more than this many standard deviations.
TOLERANCE = 0.2
# Far fewer strangers come this close, so slight noise with a changed cell stands out where rows lie close together.
FINE_TOLERANCE = 0.08
# Matches are kept by kind: with no cell changed, with at most one at each tolerance, and with any number.
UNCHANGED, ONE_CHANGED_FINE, ONE_CHANGED, ANY = range(4)
KINDS = 4
# Products start here rather than at 1, so that hundreds of small chances don't round to zero.
CERTAIN = 1e300
NULL = -2.0


@dataclass(frozen=True)
class Matches:
    """Leads, by real row and kind of match: a match's surprise less that of the best match among other subjects.

    `synthetic` is the best synthetic row's lead. `natural` is the best other subject's lead over the remaining ones,
    which shows how large leads get where nothing was copied. With no match of a kind, the lead is minus infinity.
    """

    synthetic: Floats
    natural: Floats

    @classmethod
    def find(cls, real: Encoded, synthetic: Encoded, *, seed: int, n_jobs: int | None = None) -> "Matches":
        cells, made = _ranks(real, synthetic)
        places = np.ascontiguousarray(cells[:, :, 0].T)
        best = np.full((len(real), KINDS), np.inf)
        nearest = np.full((len(real), KINDS, 2), np.inf)
        nearest[:, ANY] = CERTAIN
        owners = np.full(nearest.shape, real.subjects.min() - 1)
        rng = np.random.default_rng(seed)
        for _ in range(TREES):
            order, made_order = rng.permutation(len(real)), rng.permutation(len(synthetic))
            leaves = _grow(places, made, order, made_order, rng)
            in_order = places.take(order, axis=1), made.take(made_order, axis=1), real.subjects[order]
            # A row is in one leaf of a tree, so no two threads write to the same place.
            compare = partial(_compare, order, cells, *in_order, best, nearest, owners)
            map_in_threads(compare, np.array_split(leaves, 1 + len(leaves) // LEAVES_PER_TASK), n_jobs)
        others = _surprise(nearest)
        first, second = others[:, ANY, :1], others[:, ANY, 1:]
        rivals = np.where(owners[:, :, 0] == owners[:, ANY, :1], second, first)
        return cls(_surprise(best) - first, others[:, :, 0] - rivals)


def _surprise(chances: Floats) -> Floats:
    surprise: Floats = np.log(CERTAIN) - np.log(np.maximum(chances, np.finfo(np.float64).tiny))
    return surprise


def _ranks(real: Encoded, synthetic: Encoded) -> tuple[Floats, Floats]:
    """The real cells by row and feature, and the synthetic cells' places by feature and row.

    A number's place is its mid-rank from 0 to 1. Labels and nulls lie at least 1 from all else. A real cell is its
    place, the share of rows with its value, and the lowest and highest places that lie within each tolerance.
    """
    cells, made = np.empty((len(real), len(real.features), 6)), np.empty(synthetic.values.shape)
    for index, feature in enumerate(real.features):
        values, theirs = real.values[index], synthetic.values[index]
        distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        known = ~np.isnan(distinct)
        place, spread = partial(np.nan_to_num, nan=NULL), 0.0
        if not feature.categorical and known.any():
            middles = (counts.cumsum() - counts / 2) / len(real)
            place, spread = partial(_place, distinct[known], middles[known]), float(np.nanstd(values))
            theirs = _denoised(theirs, distinct[known], counts[known], TOLERANCE * spread)
        ends = (place(distinct + side * reach * spread) for reach in (TOLERANCE, FINE_TOLERANCE) for side in (-1, 1))
        described = place(distinct), counts / len(real), *ends
        cells[:, index], made[index] = np.column_stack(described)[inverse], place(theirs)
    return cells, made


def _denoised(values: Floats, distinct: Floats, counts: Integers, reach: float) -> Floats:
    """Puts a number beside a much-used one back on it: in ranks, slight noise would carry it far away."""
    closest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, values)
    beside = (counts[closest] >= MIN_COUNT) & (np.abs(values - distinct[closest]) <= reach)
    return np.where(beside, distinct[closest], values)


def _place(distinct: Floats, middles: Floats, values: Floats) -> Floats:
    return np.where(np.isnan(values), NULL, np.interp(values, distinct, middles))


@kernel
def _grow(real: Floats, made: Floats, order: Integers, made_order: Integers, rng: np.random.Generator) -> Integers:
    """Sorts both orders by leaf, and returns where each leaf starts and ends in each."""
    leaves = np.empty((len(order), 4), np.int64)
    count = 0
    pending = [(0, len(order), 0, len(made_order))]
    while pending:
        start, end, made_start, made_end = pending.pop()
        feature, cut = _choose_cut(real, order[start:end], rng) if end - start > LEAF else (-1, 0.0)
        if feature < 0:
            leaves[count] = start, end, made_start, made_end
            count += 1
        else:
            middle = start + _partition(order[start:end], real[feature], cut)
            made_middle = made_start + _partition(made_order[made_start:made_end], made[feature], cut)
            pending.append((start, middle, made_start, made_middle))
            pending.append((middle, end, made_middle, made_end))
    return leaves[:count]


@kernel
def _choose_cut(real: Floats, rows: Integers, rng: np.random.Generator) -> tuple[int, float]:
    """A feature and a place halfway between two random rows. The feature is -1 if the rows are all identical."""
    for _ in range(SPLIT_TRIES):
        feature = int(rng.random() * len(real))
        one = real[feature, rows[int(rng.random() * len(rows))]]
        another = real[feature, rows[int(rng.random() * len(rows))]]
        if one != another:
            return feature, (one + another) / 2
    for row in rows:
        for feature in range(len(real)):
            if real[feature, row] != real[feature, rows[0]]:
                return feature, (real[feature, row] + real[feature, rows[0]]) / 2
    return -1, 0.0


@kernel
def _partition(rows: Integers, values: Floats, cut: float) -> int:
    below = 0
    for place in range(len(rows)):
        if values[rows[place]] < cut:
            rows[below], rows[place] = rows[place], rows[below]
            below += 1
    return below


@kernel
def _compare(
    order: Integers,
    cells: Floats,
    real: Floats,
    made: Floats,
    subjects: Integers,
    best: Floats,
    nearest: Floats,
    owners: Integers,
    leaves: Integers,
) -> None:
    """Lowers the chances in `best` and `nearest`. `real`, `made` and `subjects` are in the tree's order."""
    chances, changes, fine = np.empty((3, max(17 * LEAF, (leaves[:, 3] - leaves[:, 2]).max())))
    for start, end, made_start, made_end in leaves:
        # Only a leaf of identical rows is larger than LEAF, and a part of it stands for the whole.
        made_stop = made_end if end - start <= LEAF else min(made_end, made_start + LEAF)
        for place in range(start, end):
            row, own = order[place], subjects[place]
            _score(cells[row], made, made_start, made_stop, chances, changes, fine)
            for other in range(made_stop - made_start):
                for kind in range(ANY if changes[other] > 1 else int(changes[other]), KINDS):
                    if kind != ONE_CHANGED_FINE or fine[other] <= 1:
                        best[row, kind] = min(best[row, kind], chances[other])
            first, last = _enough_others(subjects, own, start, min(end, start + LEAF))
            _score(cells[row], real, first, last, chances, changes, fine)
            for other in range(last - first):
                for kind in range(ANY if changes[other] > 1 else int(changes[other]), KINDS):
                    closer = chances[other] < nearest[row, kind, -1] and subjects[first + other] != own
                    if closer and (kind != ONE_CHANGED_FINE or fine[other] <= 1):
                        _insert(nearest[row, kind], owners[row, kind], chances[other], subjects[first + other])


@kernel
def _enough_others(subjects: Integers, own: int, first: int, last: int) -> tuple[int, int]:
    """Widens a leaf that is small, or mostly one subject's, into the leaves beside it."""
    others = 0
    for place in range(first, last):
        others += subjects[place] != own
    while others < FEWEST_OTHERS and last - first < min(len(subjects), 16 * LEAF):
        if first > 0:
            first -= 1
            others += subjects[first] != own
        if last < len(subjects):
            others += subjects[last] != own
            last += 1
    return first, last


@kernel
def _score(cells: Floats, rows: Floats, start: int, end: int, chances: Floats, changes: Floats, fine: Floats) -> None:
    """Writes the chance and the number of changed cells, at each tolerance, of each row from `start` to `end`."""
    chances[: end - start] = CERTAIN
    changes[: end - start] = 0
    fine[: end - start] = 0
    for feature in range(len(cells)):
        place, share, low, high = cells[feature, 0], cells[feature, 1], cells[feature, 2], cells[feature, 3]
        fine_low, fine_high = cells[feature, 4], cells[feature, 5]
        others = rows[feature, start:end]
        for other in range(len(others)):
            chances[other] *= min(share + 2 * abs(others[other] - place), 1.0)
            changes[other] += (others[other] < low) | (others[other] > high)
            fine[other] += (others[other] < fine_low) | (others[other] > fine_high)


@kernel
def _insert(chances: Floats, owners: Integers, chance: float, owner: int) -> None:
    """Keeps `chances` sorted, with one entry for each subject."""
    slot = 0
    while slot < len(owners) - 1 and owners[slot] != owner:
        slot += 1
    if chance < chances[slot]:
        while slot and chances[slot - 1] > chance:
            chances[slot], owners[slot] = chances[slot - 1], owners[slot - 1]
            slot -= 1
        chances[slot], owners[slot] = chance, owner
