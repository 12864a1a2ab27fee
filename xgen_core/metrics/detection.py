"""How well XGBoost tells synthetic rows from real ones."""

from dataclasses import replace

import numpy as np
import xgboost

from xgen_core.metrics.estimates import Estimate, area_under_curve, auc_estimate
from xgen_core.metrics.rows import sample_rows, subject_count, subject_numbers
from xgen_core.tables.encoded import Encoded, Feature, Floats, Integers
from xgen_core.threads import map_in_threads

MAX_ROWS = 20_000
FOLDS = 4
ROUNDS = 100
PARAMETERS = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.15, "nthread": 1, "verbosity": 0}
MIN_LABEL_ROWS, MIN_LABEL_SHARE = 10, 0.005
BLAMED_COLUMNS = 3


def detection(holdout: Encoded, synthetic: Encoded, *, seed: int, n_jobs: int | None = None) -> Estimate:
    """The cross-validated AUC, where 0.5 means that the detector can't tell.

    It never sees the generator's training rows, since a detector that did would reward copying. A subject's rows stay
    in one fold, or it would learn to recognise people.
    """
    rng = np.random.default_rng(seed)
    size = min(len(holdout), len(synthetic), MAX_ROWS)
    real, made = sample_rows(holdout, size, rng), sample_rows(synthetic, size, rng)
    columns = zip(real.features, np.hstack([real.values, made.values]), strict=True)
    inputs = np.column_stack([_as_input(feature, values) for feature, values in columns])
    types = ["c" if feature.categorical else "q" for feature in real.features]
    is_real = np.arange(2 * size) < size
    folds = np.concatenate([_folds(real, rng), _folds(made, rng)])

    def score(fold: int) -> tuple[float, Floats]:
        test = folds == fold
        matrix = xgboost.QuantileDMatrix(
            inputs[~test], is_real[~test], feature_types=types, enable_categorical=True, nthread=1
        )
        booster = xgboost.train(PARAMETERS, matrix, ROUNDS)
        gains = booster.get_score(importance_type="total_gain")
        auc = area_under_curve(booster.inplace_predict(inputs[test], predict_type="margin"), is_real[test])
        return auc, np.array([gains.get(f"f{index}", 0.0) for index in range(len(types))])

    aucs, gains = zip(*map_in_threads(score, range(FOLDS), n_jobs), strict=True)
    total = np.sum(gains, axis=0)
    telling = dict.fromkeys(real.features[index].column for index in np.argsort(-total) if total[index] > 0)
    estimate = auc_estimate(float(np.mean(aucs)), subject_count(real), subject_count(made))
    return replace(estimate, columns=tuple(telling)[:BLAMED_COLUMNS])


def _as_input(feature: Feature, values: Floats) -> Floats:
    """Rare labels are pooled: a detector that overfits them flatters the generator."""
    if not feature.categorical:
        # XGBoost works in float32, where large offsets such as timestamps would lose their detail.
        return values - float(np.nan_to_num(np.fmin.reduce(values)))
    codes = values.astype(np.int64)
    common = np.bincount(codes) >= max(MIN_LABEL_ROWS, MIN_LABEL_SHARE * len(codes))
    pooled: Floats = np.where(common, np.cumsum(common), 0)[codes].astype(np.float64)
    return pooled


def _folds(rows: Encoded, rng: np.random.Generator) -> Integers:
    """A fold for each row, by subject. A table with too few subjects to fill the folds is dealt out by row."""
    groups = subject_numbers(rows) if subject_count(rows) >= FOLDS else np.arange(len(rows))
    return rng.permutation(int(groups.max()) + 1)[groups] % FOLDS
