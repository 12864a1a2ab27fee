import numpy as np
import pytest

from tests.metrics.made_up import duplicates, encoded, people, planted
from xgen_core.metrics.collapse import variety
from xgen_core.metrics.copies import exact_copies, near_copies
from xgen_core.metrics.exposure import Exposure, random_targets, unusual_targets
from xgen_core.metrics.membership import membership
from xgen_core.metrics.neighbours import Gower
from xgen_core.metrics.rows import Population, row_hashes

TRAIN, HOLDOUT, FRESH = people(8000, 1), people(2000, 2), people(8000, 3)


def alarms(train, holdout, synthetic):
    population, gower = Population.of(train, holdout), Gower.fit(train)
    anyone = Exposure.measure(population, random_targets(population, seed=0), synthetic, gower)
    unusual = Exposure.measure(population, unusual_targets(population, gower, seed=0), synthetic, gower)
    raised = {
        "exact": exact_copies(population, synthetic).low > 0.0025,
        "near": near_copies(anyone).low > 0.0025,
        "unusual": near_copies(unusual).low > 0,
        "membership": membership(anyone).value > 0.6,
        "collapse": variety(population.rows, synthetic, seed=0).value < 0.8,
    }
    return {name for name, alarm in raised.items() if alarm}


@pytest.mark.parametrize("table", [people, duplicates, lambda count, seed: people(count // 4, seed, visits=4)])
def test_fresh_rows_seldom_raise_an_alarm(table):
    trials = [alarms(table(2000, seed), table(500, seed + 100), table(2000, seed + 200)) for seed in range(20)]
    assert sum(map(bool, trials)) <= 1


def test_a_full_copy_with_noise():
    assert alarms(TRAIN, HOLDOUT, planted(FRESH, TRAIN, range(8000), 0.02)) == {"near", "unusual", "membership"}


def test_one_row_in_a_hundred_copied():
    synthetic = planted(FRESH, TRAIN, range(80))
    assert "exact" in alarms(TRAIN, HOLDOUT, synthetic)
    assert exact_copies(Population.of(TRAIN, HOLDOUT), synthetic).value == pytest.approx(0.01)


def test_two_rows_in_a_hundred_nearly_copied():
    assert alarms(TRAIN, HOLDOUT, planted(FRESH, TRAIN, range(160), 0.01)) == {"near"}


def test_the_most_extreme_people_copied():
    extreme = np.argsort(-np.square(TRAIN.values[:5]).sum(axis=0))[:50]
    assert "unusual" in alarms(TRAIN, HOLDOUT, planted(FRESH, TRAIN, extreme, 0.01))


def test_people_with_many_rows_copied():
    train = people(500, 1, visits=4)
    assert {"exact", "near", "membership"} <= alarms(train, people(125, 2, visits=4), train)


def test_a_few_rows_repeated():
    assert alarms(TRAIN, HOLDOUT, FRESH.take(np.arange(8000) % 50)) == {"collapse"}


def test_a_row_that_many_people_share_is_no_copy_but_one_person_s_repeats_are():
    columns, holdout = {"x": [1] * 5 + [2] * 5}, encoded({"x": [3, 4]})
    population = Population.of(encoded(columns, subjects=[0, 1, 2, 3, 4] + [5] * 5), holdout)
    assert exact_copies(population, encoded({"x": [1]})).value == 0
    assert exact_copies(population, encoded({"x": [2]})).value == 0.5


def test_hashes_follow_values_not_bits():
    hashes = row_hashes(encoded({"a": [0.0, -0.0, np.nan, -np.nan, 1, 2], "b": [0, 0, 0, 0, 2, 1]}))
    assert hashes[0] == hashes[1] != hashes[2] == hashes[3]
    assert hashes[4] != hashes[5]
