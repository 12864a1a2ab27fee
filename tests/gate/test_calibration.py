import pytest

from benchmarks.calibration import CASES, FRESH, Trial
from benchmarks.tables import Table, made_up

TABLE = Table("made up", made_up(5400, columns=12), "amount_0")
SLOW = {"expectations", "detection"}
CAUGHT_BY = {
    "full copy": {"exact_copies", "dcr", "membership"},
    "new keys": {"exact_copies", "dcr", "membership"},
    "noisy copy": {"near_copies", "dcr", "membership"},
    "1% copied": {"exact_copies"},
    "2% noisy": {"near_copies"},
    "2% edited": {"near_copies"},
    "2% both": {"near_copies"},
    "50 rarest": {"unusual_copies"},
    "50 extreme": {"unusual_copies"},
    "shuffled": {"detection"},
    "repeated": {"collapse"},
}


@pytest.mark.parametrize("case", [case for case in CASES if case != FRESH])
def test_a_planted_fault_is_blocked(case):
    trial = Trial.of(TABLE, seed=0)
    assert CAUGHT_BY[case] <= trial.failures(CASES[case](trial), skip=SLOW - CAUGHT_BY[case])


@pytest.mark.parametrize("seed", range(3))
def test_fresh_rows_pass(seed):
    trial = Trial.of(TABLE, seed)
    assert trial.failures(trial.fresh, skip={"expectations"}) == set()
