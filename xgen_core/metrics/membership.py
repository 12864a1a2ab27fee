"""Membership inference: can someone who knows a person's rows tell whether the generator learned from them?"""

import numpy as np

from xgen_core.metrics.estimates import Estimate, area_under_curve, auc_estimate
from xgen_core.metrics.exposure import Exposure


def membership(exposure: Exposure) -> Estimate:
    """The AUC, over subjects, of guessing "member" where synthetic rows come unusually close.

    Closeness is relative to the nearest other person's row. Plain distance would mostly measure how common a row is.
    """
    total = exposure.to_synthetic + exposure.to_others
    closeness = np.divide(exposure.to_others, total, out=np.full(len(total), 0.5), where=total > 0)
    _, first_rows, subjects = np.unique(exposure.subjects, return_index=True, return_inverse=True)
    scores = np.bincount(subjects, weights=closeness) / np.bincount(subjects)
    members = exposure.members[first_rows]
    return auc_estimate(area_under_curve(scores, members), int(members.sum()), int((~members).sum()))
