"""A straight-line guess at a number from the columns before it. Trees are poor at straight lines, so they are given one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xgen_core.engines.forest import MISSING, Bins
from xgen_core.kernels import kernel
from xgen_core.tables.encoded import Feature, Floats, Integers

_ROWS = 8192
_LABELS = 12
_MOST_TERMS = 24


class Guess(NamedTuple):
    """Slopes on earlier numbers and offsets by earlier bins, on a plain or a logarithmic scale."""

    logarithmic: bool
    intercept: float
    numbers: Integers
    slopes: Floats
    fills: Floats
    binned: Integers
    offsets: Floats
    edges: Floats


def log_scale(values: Floats, feature: Feature) -> Floats:
    """The logarithm of a positive feature; for any other, the same far from zero but straight through it."""
    if feature.low > 0:
        return np.log(values)
    return np.copysign(np.log1p(np.abs(values) / (feature.step or (feature.high - feature.low) / 1000 or 1)), values)


@kernel
def predict_guess(guess: Guess, scaled: Floats, bins: Bins) -> Floats:
    total = np.full(len(bins), guess.intercept)
    for term in range(len(guess.numbers)):
        column, slope, fill = scaled[guess.numbers[term]], guess.slopes[term], guess.fills[term]
        for row in range(len(total)):
            total[row] += slope * (fill if np.isnan(column[row]) else column[row])
    for term in range(len(guess.binned)):
        offsets, slot = guess.offsets[term], guess.binned[term]
        for row in range(len(total)):
            total[row] += offsets[bins[row, slot]]
    return total


class Regressions:
    """Least squares for every number on the features before it, from one Gram matrix on each scale."""

    def __init__(self, features: list[Feature], scales: tuple[Floats, Floats], bins: Bins) -> None:
        rows = slice(None, None, -(-len(bins) // _ROWS))
        self._features, self._bins = features, bins[rows]
        self._terms = [term for slot in range(len(features)) for term in self._terms_of(slot)]
        self._slots = np.array([slot for slot, _ in self._terms], np.int64)
        self._scaled = [scale[:, rows] for scale in scales]
        self._designs = [self._design(scaled) for scaled in self._scaled]

    def _terms_of(self, slot: int) -> list[tuple[int, int]]:
        """A term is a slot with a bin to flag, or with -1 for its number."""
        counts = np.bincount(self._bins[:, slot], minlength=256)
        if not self._features[slot].categorical:
            return [(slot, -1)] + [(slot, MISSING)] * bool(counts[MISSING] >= 20)
        return [(slot, int(at)) for at in np.argsort(-counts, kind="stable")[1:_LABELS] if counts[at] >= 20]

    def _design(self, scaled: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        design = np.empty((len(self._terms), len(self._bins)))
        for row, (slot, flagged) in zip(design, self._terms, strict=True):
            row[:] = scaled[slot] if flagged < 0 else self._bins[:, slot] == flagged
        known = ~np.isnan(design)
        means = np.where(known, design, 0).sum(axis=1) / known.sum(axis=1).clip(1)
        design = np.where(known, design - means[:, None], 0)
        spreads = design.std(axis=1)
        spreads[spreads == 0] = 1
        design /= spreads[:, None]
        return design, design @ design.T, means, spreads

    def guess(self, slot: int, edges: Floats) -> Guess | None:
        """The guess, on whichever scale lands nearer to the right bin."""
        earlier, known = int(np.searchsorted(self._slots, slot)), self._bins[:, slot] != MISSING
        if not earlier or len(edges) < 2 or known.sum() < 20:
            return None
        best, least = None, np.inf
        for logarithmic in (False, True):
            scaled_edges = log_scale(edges, self._features[slot]) if logarithmic else edges
            guess = self._fit(logarithmic, earlier, known, scaled_edges)
            guessed = np.searchsorted(scaled_edges, predict_guess(guess, self._scaled[logarithmic], self._bins))
            error = np.log1p(np.abs(guessed - self._bins[:, slot]))[known].mean()
            if error < least:
                best, least = guess, error
        return best

    def _fit(self, logarithmic: bool, target: int, known: NDArray[np.bool_], edges: Floats) -> Guess:
        design, gram, means, spreads = self._designs[logarithmic]
        inverse = np.linalg.inv(gram[:target, :target] + 1e-6 * len(known) * np.eye(target))
        strength = (inverse @ gram[:target, target]) ** 2 / np.diag(inverse)
        residual = gram[target, target] - gram[target, :target] @ inverse @ gram[:target, target]
        chosen = np.argsort(-strength, kind="stable")[:_MOST_TERMS]
        chosen = chosen[: max(1, np.count_nonzero(strength > 2 * residual / len(known)), min(target, 6))]
        solved = _robust_solve(design[chosen][:, known], design[target, known]) * spreads[target]
        slopes = solved[:-1] / spreads[chosen]

        slots, flags = np.array([self._terms[term] for term in chosen]).T
        binned, place = np.unique(slots[flags >= 0], return_inverse=True)
        offsets = np.zeros((len(binned), 256))
        offsets[place, flags[flags >= 0]] = slopes[flags >= 0]
        intercept = float(means[target] + solved[-1] - slopes @ means[chosen])
        plain = flags < 0
        return Guess(logarithmic, intercept, slots[plain], slopes[plain], means[chosen][plain], binned, offsets, edges)


def _robust_solve(design: Floats, target: Floats) -> Floats:
    """Slopes, then the intercept. Reweighting keeps outliers, and rows changed by a cap, from bending an exact line."""
    stride = -(-len(target) // 3000)
    design, target = np.vstack([design[:, ::stride], np.ones_like(target[::stride])]), target[::stride]
    weights = np.ones(len(target))
    for _ in range(4):
        weighted = design * weights
        solved: Floats = np.linalg.solve(
            weighted @ design.T + 1e-9 * weights.sum() * np.eye(len(design)), weighted @ target
        )
        errors = np.abs(target - solved @ design)
        weights = 1 / (1 + (errors / (2 * errors.mean() + 1e-12)) ** 2)
    return solved
