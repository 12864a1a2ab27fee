"""Imputation beside scikit-learn's, and a condition beside its group: python -m benchmarks.imputation DATA_FOLDER"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks.measuring import measured, show
from benchmarks.tables import Table, paper_tables
from xgen_core import XGenBoostAR

TABLES = ("airfoil_self_noise", "california", "concrete_compression", "wine_quality_white", "yeast")
ROWS, HIDDEN, DRAWS = 3000, 0.2, 10


def scores(truth: np.ndarray, hidden: np.ndarray, one: np.ndarray, mean: np.ndarray) -> dict[str, float]:
    """In standard deviations. The distances are Wasserstein's: by column over the hidden cells, and of whole rows."""
    costs = cdist(truth, one, "cityblock") / hidden.sum(axis=1).mean()
    by_column = [wasserstein_distance(a[rows], b[rows]) for a, b, rows in zip(truth.T, one.T, hidden.T, strict=True)]
    return {
        "column distance": np.mean(by_column),
        "row distance": costs[linear_sum_assignment(costs)].mean(),
        "RMSE": np.sqrt(np.square(truth - mean)[hidden].mean()),
        "MAE": np.abs(truth - mean)[hidden].mean(),
    }


def race(table: Table) -> dict[tuple[str, str], dict[str, float]]:
    """Every imputer learns from the table with its gaps. Only numbers are used, as scikit-learn's need."""
    real = table.frame.select_dtypes("number").sample(frac=1, random_state=0)[:ROWS].astype(float)
    hidden = np.random.default_rng(0).random(real.shape) < HIDDEN
    given = real.mask(hidden)

    def scaled(frame: pd.DataFrame) -> np.ndarray:
        return ((frame - real.mean()) / real.std()).to_numpy()

    results = {}
    for imputer in IterativeImputer(max_iter=30, random_state=0), KNNImputer():
        with measured() as cost:
            filled = imputer.fit_transform(scaled(given))
        results[type(imputer).__name__, table.name] = scores(scaled(real), hidden, filled, filled) | {"s": cost.seconds}
    with measured() as cost:
        model = XGenBoostAR(random_state=0).fit(given, columns=dict.fromkeys(real, "float"))
        draws = [scaled(model.impute(given))]
    draws += [scaled(model.impute(given, random_state=seed)) for seed in range(1, DRAWS)]
    results["xgen", table.name] = scores(scaled(real), hidden, draws[0], np.mean(draws, axis=0)) | {"s": cost.seconds}
    return results


def rare_group(table: Table) -> pd.Series:
    """For the label whose share is nearest 1%, how many standard errors part the two ways of sampling it."""
    shares = pd.concat({name: table.frame[name].value_counts(normalize=True) for name in table.categorical})
    column, label = (shares - 0.01).abs().idxmin()
    model = XGenBoostAR(random_state=0).fit(table.frame, columns=table.kinds)
    everyone = model.sample(500_000, random_state=1)
    both = everyone[everyone[column] == label], model.sample(5000, random_state=2, where={column: label})
    numbers = [frame.select_dtypes("number") for frame in both]
    return (numbers[0].mean() - numbers[1].mean()) / np.hypot(numbers[0].sem(), numbers[1].sem())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    tables = {table.name: table for table in paper_tables(data, "small") + paper_tables(data, "big")}
    results = pd.DataFrame({key: row for name in TABLES for key, row in race(tables[name]).items()}).T
    show("20% of cells hidden", results.sort_index())
    show("Means", results.groupby(level=0).mean())
    show("A 1% group of adult: gaps between means, in standard errors", rare_group(tables["adult"]))


if __name__ == "__main__":
    main()
