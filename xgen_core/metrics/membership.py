"""Membership inference: can someone who knows a person's rows tell whether the generator learned from them?"""

from dataclasses import replace
from math import hypot

import numpy as np
from scipy.stats import binom, rankdata

from xgen_core.metrics.estimates import Estimate, Flags, area_under_curve, auc_estimate, proportion
from xgen_core.metrics.leaf_matches import ANY
from xgen_core.metrics.matches import Matches
from xgen_core.metrics.rows import Population
from xgen_core.tables.encoded import Floats

FALSE_POSITIVES = 0.01


def membership(population: Population, matches: Matches) -> Estimate:
    """The AUC, over subjects, of guessing "member" where synthetic rows come unusually close."""
    scores, members = _closeness(population, matches)
    return replace(
        auc_estimate(area_under_curve(scores, members), int(members.sum()), int((~members).sum())), fresh=0.5
    )


def membership_tpr(population: Population, matches: Matches, *, seed: int) -> Estimate:
    """The share of training subjects recognised at a bar that `FALSE_POSITIVES` of strangers pass.

    An AUC near 0.5 can hide a few people who are recognised for certain. The interval includes the luck in the bar.
    """
    scores, members = _closeness(population, matches)
    ranked = members[np.lexsort((np.random.default_rng(seed).random(len(scores)), -scores))]
    trained, strangers = int(members.sum()), int((~members).sum())
    # The share of members who outrank the first stranger, the second and so on, between none and all.
    rates = np.concatenate([[0], ranked.cumsum()[~ranked] / trained, [1]])
    bar = max(1, round(FALSE_POSITIVES * (strangers + 1)))
    chance = bar / (strangers + 1)
    fewest, most = binom.interval(0.95, strangers, chance)
    rate = proportion(float(rates[bar]), trained)
    below = hypot(rate.value - rate.low, rate.value - rates[int(fewest)])
    above = hypot(rate.high - rate.value, rates[int(most) + 1] - rate.value)
    return Estimate(rate.value, max(0.0, rate.value - below), min(1.0, rate.value + above), fresh=chance)


def _closeness(population: Population, matches: Matches) -> tuple[Floats, Flags]:
    """Each subject's score, and who is a member.

    Closeness is the lead over the best match among other people. Plain distance would measure how common a row is.
    """
    closeness = rankdata(matches.synthetic[:, ANY])
    _, first_rows, subjects = np.unique(population.rows.subjects, return_index=True, return_inverse=True)
    return np.bincount(subjects, weights=closeness) / np.bincount(subjects), population.members[first_rows]
