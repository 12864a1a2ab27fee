"""How near the synthetic table comes to particular real rows: the evidence for near copies and for membership."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from xgen_core.metrics.estimates import Flags
from xgen_core.metrics.neighbours import Gower
from xgen_core.metrics.rows import Population, choose, sample_rows
from xgen_core.tables.encoded import Encoded, Floats, Integers

MAX_TARGETS = 20_000
MAX_LANDMARKS = 5_000
UNUSUAL_SHARE, FEWEST_UNUSUAL, MOST_UNUSUAL = 0.02, 100, 5_000


@dataclass(frozen=True)
class Exposure:
    """For each target, a real row: its distance to the nearest synthetic row and to the nearest other person's row."""

    members: Flags
    subjects: Integers
    to_synthetic: Floats
    to_others: Floats

    @classmethod
    def measure(
        cls, population: Population, targets: Integers, synthetic: Encoded, gower: Gower, n_jobs: int | None = None
    ) -> "Exposure":
        """Searches every synthetic and every real row."""
        rows = population.rows.take(targets)
        to_synthetic, _ = gower.nearest(rows, synthetic, n_jobs=n_jobs)
        to_others, _ = gower.nearest(rows, population.rows, other_subjects=True, n_jobs=n_jobs)
        return cls(population.members[targets], rows.subjects, to_synthetic, to_others)


def random_targets(population: Population, *, seed: int) -> Integers:
    """Up to `MAX_TARGETS` training rows and as many held-out ones."""
    rng = np.random.default_rng(seed)
    sides = np.flatnonzero(population.members), np.flatnonzero(~population.members)
    return np.concatenate([side[choose(len(side), MAX_TARGETS, rng)] for side in sides])


def unusual_targets(population: Population, gower: Gower, *, seed: int, n_jobs: int | None = None) -> Integers:
    """The most unusual row of each of the most unusual subjects, in the same proportion from train and holdout.

    People stand out in two ways, and a row ranks by the stronger: far from everyone else, or extreme in its numbers.
    Gower distance alone misses the second, because one differing label weighs as much as a number's whole range.
    """
    rng = np.random.default_rng(seed)
    rows = population.rows
    isolation, _ = gower.nearest(rows, sample_rows(rows, MAX_LANDMARKS, rng), other_subjects=True, n_jobs=n_jobs)
    unusualness = np.maximum(rankdata(isolation, "min"), rankdata(_extremeness(rows), "min"))
    ranked = np.lexsort((rng.random(len(rows)), -unusualness))
    ranked = ranked[np.sort(np.unique(rows.subjects[ranked], return_index=True)[1])]
    share = np.clip(UNUSUAL_SHARE * len(ranked), FEWEST_UNUSUAL, MOST_UNUSUAL) / len(ranked)
    sides = ranked[population.members[ranked]], ranked[~population.members[ranked]]
    return np.concatenate([side[: int(np.ceil(share * len(side)))] for side in sides])


def _extremeness(rows: Encoded) -> Floats:
    """Each row's squared standard scores, summed over its numbers."""
    total = np.zeros(len(rows))
    for feature, values in zip(rows.features, rows.values, strict=True):
        known = values[~np.isnan(values)]
        if not feature.categorical and len(known) and known.std() > 0:
            total += np.nan_to_num((values - known.mean()) / known.std()) ** 2
    return total
