"""Exact nearest neighbours by Gower distance.

Rows become float32 points at which every feature's distance is `min(|a - b|, 1)`: numbers are divided by their
training range, labels keep their codes, and a null number lies far from all others. The reference points are sorted
into blocks of similar rows, so that a query skips each block whose bounding box is further than its best match.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xgen_core.kernels import kernel
from xgen_core.tables.encoded import Encoded, Floats, Integers
from xgen_core.threads import map_in_threads

Points = NDArray[np.float32]
BLOCK = 128
QUERIES_PER_TASK = 1024
ROWS_SCALED_AT_ONCE = 8192
FAR = 1e6


@dataclass(frozen=True)
class Gower:
    """The scale of each feature, from the training rows alone: a generator must not be able to stretch it."""

    origin: Floats
    span: Floats

    @classmethod
    def fit(cls, train: Encoded) -> "Gower":
        low, high = np.fmin.reduce(train.values, axis=1), np.fmax.reduce(train.values, axis=1)
        scaled = np.array([not feature.categorical for feature in train.features]) & (high > low)
        return cls(np.nan_to_num(low), np.where(scaled, high - low, 1.0))

    def points(self, rows: Encoded) -> Points:
        points = np.empty(rows.values.shape, np.float32)
        for start in range(0, len(rows), ROWS_SCALED_AT_ONCE):
            part = np.s_[:, start : start + ROWS_SCALED_AT_ONCE]
            points[part] = (rows.values[part] - self.origin[:, None]) / self.span[:, None]
            np.nan_to_num(points[part], nan=-FAR, posinf=FAR, neginf=-2 * FAR, copy=False)
        return points

    def nearest(
        self,
        queries: Encoded,
        reference: Encoded,
        *,
        other_subjects: bool = False,
        near_enough: float = 0,
        n_jobs: int | None = None,
    ) -> tuple[Floats, Integers]:
        """Each query's distance to the nearest reference row, from 0 to 1, and that row's number.

        With `other_subjects`, both must number their subjects alike, and a query's own subject is passed over.
        A search ends at the first row that is `near_enough`.
        """
        points = self.points(reference)
        order = _similar_rows_together(points)
        order = np.pad(order, (0, -len(order) % BLOCK), mode="edge").reshape(-1, BLOCK)
        blocks = np.ascontiguousarray(points.take(order, axis=1).transpose(1, 0, 2))
        lows, highs = np.ascontiguousarray(blocks.min(axis=2).T), np.ascontiguousarray(blocks.max(axis=2).T)
        owners = reference.subjects[order]
        excluded = queries.subjects if other_subjects else np.full(len(queries), owners.min() - 1)
        wanted, enough = np.ascontiguousarray(self.points(queries).T), np.float32(near_enough * len(points))

        def search(start: int) -> tuple[Points, Integers]:
            part = slice(start, start + QUERIES_PER_TASK)
            found: tuple[Points, Integers] = _search(wanted[part], excluded[part], blocks, owners, lows, highs, enough)
            return found

        sums, places = zip(*map_in_threads(search, range(0, len(queries), QUERIES_PER_TASK), n_jobs), strict=True)
        return np.concatenate(sums).astype(np.float64) / len(points), order.ravel()[np.concatenate(places)]


def _similar_rows_together(points: Points) -> Integers:
    """The leaf order of a k-d tree whose leaves are whole blocks."""
    order = np.arange(points.shape[1])
    pending = [order]
    while pending:
        rows = pending.pop()
        if len(rows) <= BLOCK:
            continue
        sample = points[:, rows[:: len(rows) // BLOCK]]
        widest = np.minimum(np.abs(sample - sample[:, ::-1]), 1).sum(axis=1).argmax()
        middle = (len(rows) + BLOCK) // (2 * BLOCK) * BLOCK
        rows[:] = rows[np.argpartition(points[widest].take(rows), middle)]
        pending += [rows[:middle], rows[middle:]]
    return order


@kernel
def _search(
    queries: Points,
    excluded: Integers,
    blocks: Points,
    owners: Integers,
    lows: Points,
    highs: Points,
    enough: np.float32,
) -> tuple[Points, Integers]:
    """Summed distances and places in `blocks`. Sums run in feature order, so equal rows tie exactly."""
    count, features, width = blocks.shape
    zero, one = np.float32(0), np.float32(1)
    distances = np.empty(len(queries), np.float32)
    places = np.zeros(len(queries), np.int64)
    bounds = np.empty(count, np.float32)
    sums = np.empty(width, np.float32)
    for query in range(len(queries)):
        bounds[:] = 0
        for feature in range(features):
            value, low, high = queries[query, feature], lows[feature], highs[feature]
            for block in range(count):
                bounds[block] += min(max(max(low[block] - value, value - high[block]), zero), one)
        best = np.float32(features + 1)
        likeliest = int(bounds.argmin())
        for step in range(count):
            block = likeliest + step - (count if likeliest + step >= count else 0)
            if bounds[block] >= best:
                continue
            sums[:] = 0
            for feature in range(features):
                value, others = queries[query, feature], blocks[block, feature]
                for row in range(width):
                    sums[row] += min(abs(others[row] - value), one)
            nearer = 0
            for row in range(width):
                nearer += sums[row] < best
            for row in range(width if nearer else 0):
                if sums[row] < best and owners[block, row] != excluded[query]:
                    best = sums[row]
                    places[query] = block * width + row
            if best <= enough:
                break
        distances[query] = min(best, np.float32(features))
    return distances, places
