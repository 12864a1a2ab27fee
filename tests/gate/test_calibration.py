import pytest

from benchmarks.calibration import CASES, FRESH, GATED, Trial, first_failure
from benchmarks.tables import Table, made_up

TABLE = Table("made up", made_up(5400, columns=12), "amount_0")
CAUGHT_BY = {
    "full copy": {"exact_copies", "dcr", "membership"},
    "new keys": {"exact_copies", "dcr", "membership"},
    "noisy copy": {"near_copies", "dcr", "membership"},
    "1% copied": {"exact_copies"},
    "2% noisy": {"near_copies"},
    "2% edited": {"near_copies"},
    "2% both": {"near_copies"},
    "50 isolated": {"unusual_copies"},
    "50 distant": {"unusual_copies"},
    "shuffled": {"detection", "lost_dependence"},
    "repeated": {"collapse"},
}


@pytest.mark.parametrize("case", [case for case in CASES if case != FRESH])
def test_a_planted_fault_is_blocked(case):
    trial = Trial.of(TABLE, seed=0)
    assert set(trial.failures(CASES[case](trial), CAUGHT_BY[case])) == CAUGHT_BY[case]
    assert first_failure(trial, case)


@pytest.mark.parametrize("seed", range(3))
def test_fresh_rows_pass(seed):
    trial = Trial.of(TABLE, seed)
    assert not list(trial.failures(trial.fresh, GATED.keys() - {"expectations"}))
