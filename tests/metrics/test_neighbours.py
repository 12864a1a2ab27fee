import numpy as np
import pytest

from tests.metrics.made_up import encoded
from xgen_core.metrics.neighbours import Gower


def test_a_case_worked_by_hand():
    train = encoded({"age": [20, 60, 40], "city": [0, 1, 5], "dose": [1, np.nan, 3]}, ["city"])
    queries = encoded({"age": [30, 50, 1000], "city": [0, 4, 5], "dose": [2, np.nan, 3]}, ["city"])
    distances, rows = Gower.fit(train).nearest(queries, train)
    # Ages are divided by the training range of 40, whatever the queries' range, and no column counts for more than 1.
    assert distances == pytest.approx([(0.25 + 0 + 0.5) / 3, (0.25 + 1 + 0) / 3, (1 + 0 + 0) / 3])
    assert rows.tolist() == [0, 1, 2]


def messy(count, rng):
    columns = {
        "time": 1.7e18 + rng.uniform(0, 1e12, count),
        "gaps": np.where(rng.random(count) < 0.3, np.nan, rng.normal(size=count)),
        "label": rng.integers(40, size=count),
        "ties": rng.integers(3, size=count),
        "constant": np.full(count, 7),
        "empty": np.full(count, np.nan),
    }
    return encoded(columns, ["label"], rng.integers(20, size=count))


def brute_force(queries, reference):
    total = np.zeros((len(queries), len(reference)))
    for feature, left, right in zip(reference.features, queries.values, reference.values, strict=True):
        known = right[~np.isnan(right)]
        span = np.ptp(known) if len(known) and not feature.categorical else 1
        gaps = np.minimum(np.abs(left[:, None] - right) / (span or 1), 1)
        total += np.where(np.isnan(gaps), np.isnan(left)[:, None] != np.isnan(right), gaps)
    return total / len(reference.features)


@pytest.mark.parametrize("count", [30, 128, 129, 1500])
@pytest.mark.parametrize("other_subjects", [False, True])
def test_agrees_with_brute_force(count, other_subjects):
    rng = np.random.default_rng(count)
    queries, reference = messy(1100, rng), messy(count, rng)
    expected = brute_force(queries, reference)
    if other_subjects:
        expected[queries.subjects[:, None] == reference.subjects] = np.inf
    distances, rows = Gower.fit(reference).nearest(queries, reference, other_subjects=other_subjects)
    assert distances == pytest.approx(expected.min(axis=1), abs=1e-6)
    assert distances == pytest.approx(expected[np.arange(len(rows)), rows], abs=1e-6)
