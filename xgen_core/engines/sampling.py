"""Streams of drawn rows that meet conditions.

Rows that miss are thrown away. That gives the conditional distribution exactly, in every column and for any engine.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from xgen_core.engines.noise import Keys, row_keys
from xgen_core.errors import InputError
from xgen_core.tables.conditions import Condition
from xgen_core.tables.encoded import Floats
from xgen_core.tables.shares import Stratum

RAREST = 10_000
_FAIR_TRIAL = 200_000
_FEWEST_TRIED = 1024

Draw = Callable[[Keys], Floats]


class Stream:
    """The rows of one key that meet all the conditions, in an order that doesn't depend on how they are taken."""

    def __init__(self, draw: Draw, key: np.uint64, conditions: Sequence[Condition], batch: int) -> None:
        self._draw, self._key, self._conditions, self._batch = draw, key, conditions, batch
        self._tried = self._kept = 0
        self._hits = np.zeros(len(conditions))
        self._waiting = draw(row_keys(key, 0, 0))

    def take(self, count: int) -> Floats:
        parts, found = [self._waiting], self._waiting.shape[1]
        while found < count:
            parts.append(self._more(count - found))
            found += parts[-1].shape[1]
        taken, self._waiting = np.hsplit(np.hstack(parts), [count])
        return taken

    def _more(self, missing: int) -> Floats:
        if self._tried >= _FAIR_TRIAL and self._kept * RAREST < self._tried:
            raise self._too_rare()
        likely = int(1.1 * missing * (self._tried + 1) / (self._kept + 1)) + _FEWEST_TRIED
        count = min(likely, self._batch) if self._conditions else missing
        values = self._draw(row_keys(self._key, self._tried, count))
        if self._conditions:
            met = np.array([condition.holds(values) for condition in self._conditions])
            self._hits += met.sum(axis=1)
            values = values[:, met.all(axis=0)]
        self._tried, self._kept = self._tried + count, self._kept + values.shape[1]
        return values

    def _too_rare(self) -> InputError:
        if self._hits.min() * RAREST < self._tried:
            name = self._conditions[int(self._hits.argmin())].name
            return InputError(f"{name}: too rare, as under 1 in {RAREST:,} sampled rows meet it. Widen it.")
        names = " and ".join(
            it.name for it, hits in zip(self._conditions, self._hits, strict=True) if hits < self._tried
        )
        return InputError(f"{names}: too rare together, as under 1 in {RAREST:,} sampled rows meet them. Widen one.")


def batches(
    draw: Draw, key: np.uint64, count: int, size: int, conditions: Sequence[Condition], strata: Sequence[Stratum]
) -> Iterator[tuple[int, Floats]]:
    """Each batch with the number of its first row. There is always one, so that an empty table has its columns."""
    keys = row_keys(~key, 0, len(strata) + 1)
    streams = [Stream(draw, keys[at], [*conditions, it.condition], size) for at, it in enumerate(strata)]
    streams = streams or [Stream(draw, key, conditions, size)]
    bounds = np.cumsum([0.0, *(stratum.share for stratum in strata)] if strata else [0.0, 1.0])
    left = np.diff(np.rint(bounds / bounds[-1] * count)).astype(np.int64)
    for first in range(0, max(count, 1), size):
        rows = min(size, count - first)
        quotas = np.diff(np.cumsum([0, *left]) * rows // max(left.sum(), 1))
        left -= quotas
        values = np.hstack([stream.take(quota) for stream, quota in zip(streams, quotas.tolist(), strict=True)])
        yield first, values[:, np.argsort(row_keys(keys[-1], first, rows))] if strata else values
