"""Membership inference: can someone who knows a person's rows tell whether the generator learned from them?"""

import numpy as np
from scipy.stats import rankdata

from xgen_core.metrics.estimates import Estimate, area_under_curve, auc_estimate
from xgen_core.metrics.matches import ANY, Matches
from xgen_core.metrics.rows import Population


def membership(population: Population, matches: Matches) -> Estimate:
    """The AUC, over subjects, of guessing "member" where synthetic rows come unusually close.

    Closeness is the lead over the best match among other people. Plain distance would measure how common a row is.
    """
    closeness = rankdata(matches.synthetic[:, ANY])
    _, first_rows, subjects = np.unique(population.rows.subjects, return_index=True, return_inverse=True)
    scores = np.bincount(subjects, weights=closeness) / np.bincount(subjects)
    members = population.members[first_rows]
    return auc_estimate(area_under_curve(scores, members), int(members.sum()), int((~members).sum()))
