import numpy as np
import pandas as pd
import pytest

from xgen_core import evaluate
from xgen_core.errors import InputError
from xgen_core.report import html_report


def table(seed, rows=600, values=10_000):
    return pd.DataFrame(np.random.default_rng(seed).integers(values, size=(rows, 2)) / 2, columns=["a", "b"])


@pytest.mark.parametrize("values", [30, 10_000])
@pytest.mark.parametrize("rows", [150, 600])
def test_a_holdout_cut_from_the_training_rows_is_refused(rows, values):
    train = table(0, values=values)
    with pytest.raises(InputError, match=r"holdout: .* also in train"):
        evaluate(train, train.head(rows), train)


@pytest.mark.parametrize("values", [3, 20, 40])
def test_natural_twins_are_no_overlap(values):
    assert evaluate(*(table(seed, values=values) for seed in range(3)))["exact_copies"].passed


@pytest.mark.parametrize("seed", [-1, None, 0.5])
def test_a_bad_seed_is_named(seed):
    with pytest.raises(InputError, match="random_state"):
        evaluate(table(0), table(1), table(2), random_state=seed)


def test_a_loosened_limit_comes_first_and_only_for_the_approver():
    evaluation = evaluate(table(0), table(1), table(2), limits={"dcr": {"min": 0.5}})
    page = html_report(evaluation)
    assert page.index("gate.dcr: at least 0.5 (the default is at least 0.9)") < page.index("Is it safe?")
    assert "gate.dcr" not in html_report(evaluation, edition="recipient")


@pytest.mark.parametrize("value", [None, np.nan, "same", 1.5])
def test_a_table_with_nothing_to_measure_is_refused(value):
    frame = pd.DataFrame({"a": [value] * 600})
    with pytest.raises(InputError, match="nothing to measure"):
        evaluate(frame, frame.head(200), frame)
