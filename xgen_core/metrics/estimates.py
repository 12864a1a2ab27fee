"""A measured value with its 95% interval, and the estimators that several metrics share."""

from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from xgen_core.tables.encoded import Floats, Integers

Z = 1.959964
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Estimate:
    """`columns` names those most to blame, where a metric can tell."""

    value: float
    low: float
    high: float
    columns: tuple[str, ...] = ()

    @classmethod
    def around(cls, value: float, error: float, most: float = 1.0) -> "Estimate":
        """A normal interval from a standard error, kept between 0 and `most`."""
        value, low, high = np.clip([value, value - Z * error, value + Z * error], 0, most).tolist()
        return cls(value, low, high)


def proportion(share: float, trials: float) -> Estimate:
    """Wilson's interval, which keeps its width when nothing was seen.

    >>> round(proportion(0, 100).high, 3)
    0.037
    """
    pull = Z**2 / trials
    centre, spread = share + pull / 2, sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Estimate(share, max(0.0, (centre - spread) / (1 + pull)), min(1.0, (centre + spread) / (1 + pull)))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's interval for `first - second`."""
    value = first.value - second.value
    below = hypot(first.value - first.low, second.high - second.value)
    above = hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)


def clustered_error(values: Floats, clusters: Integers) -> float:
    """The standard error of a mean when the values of one cluster move together."""
    residuals = np.bincount(clusters, weights=values - values.mean())
    return float(np.sqrt(np.square(residuals).sum()) / len(values))


def excess(hits: Flags, members: Flags, subjects: Integers) -> Estimate:
    """How much more often members' rows are hit than the others'. One subject's rows count for less than strangers'."""
    independent_variance = hits.var() / len(hits)
    clustered_variance = clustered_error(hits.astype(np.float64), subjects) ** 2
    inflation = max(1.0, float(clustered_variance / independent_variance)) if independent_variance else 1.0
    rates = (proportion(float(side.mean()), len(side) / inflation) for side in (hits[members], hits[~members]))
    return difference(*rates)


def area_under_curve(scores: Floats, positive: Flags) -> float:
    """The chance that a positive outscores a negative, with ties halved.

    >>> area_under_curve(np.array([1.0, 2.0, 2.0, 3.0]), np.array([False, False, True, True]))
    0.875
    """
    positives, negatives = int(positive.sum()), int((~positive).sum())
    return (float(rankdata(scores)[positive].sum()) - positives * (positives + 1) / 2) / (positives * negatives)


def auc_estimate(auc: float, positives: int, negatives: int) -> Estimate:
    """Hanley and McNeil's interval. Count subjects, not rows."""
    variance = (
        auc * (1 - auc)
        + (positives - 1) * (auc / (2 - auc) - auc**2)
        + (negatives - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    )
    return Estimate.around(auc, sqrt(max(0.0, variance) / (positives * negatives)))
