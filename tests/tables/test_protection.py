from fractions import Fraction

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from xgen_core.tables.protection import People, find_caps


def test_one_subjects_many_rows_count_once():
    people = People.of(8, pd.Series(["a"] * 5 + ["b", None, None]), 2)
    assert people.holders(np.array([0, 0, 0, 0, 1, 1, 2, 2]), 3).tolist() == [1, 2, 2]
    assert not people.enough(np.arange(8) < 5)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(30, 400), st.sampled_from([3, 50, 10**6]), st.sampled_from([1, 4]), st.integers(0, 1000))
def test_caps_lie_inside_the_fifth_subject_unless_five_share_them(subjects, size, rows_each, seed):
    who = np.repeat(np.arange(subjects), rows_each)
    values = np.rint(np.random.default_rng(seed).lognormal(size=len(who)) * size)
    low, high = map(float, find_caps(values, People.of(len(who), pd.Series(who), 5), Fraction(1)))
    holders = pd.Series(who).groupby(values).nunique()
    shared = holders.index[holders >= 5]
    each = pd.Series(values).groupby(who)
    assert high in shared or high < each.max().nlargest(5).min()
    assert low in shared or low > each.min().nsmallest(5).max()
    assert all(low <= value <= high for value in shared)


def test_caps_are_round_and_move_few_rows():
    values = np.random.default_rng(0).lognormal(10, 1, 20_000)
    low, high = find_caps(values, People.of(len(values), None, 5), Fraction(0))
    assert low % 100 == high % 10_000 == 0
    assert max((values < float(low)).mean(), (values > float(high)).mean()) < 0.0025
