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


def customers(seed, rows, keys=None):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 90, rows)
    return pd.DataFrame(
        {
            "customer_id": seed * 10**6 + np.arange(rows) if keys is None else keys,
            "age": age,
            "spent": (age * 10 + rng.normal(0, 200, rows)).round(2),
            "weight": rng.normal(75, 12, rows).round(1),
            "height": rng.normal(170, 9, rows).round(1),
            "town": rng.choice(list("abcde"), rows),
        }
    )


def blurred(frame, noise, seed=0):
    rng, numbers = np.random.default_rng(seed), frame[["spent", "weight", "height"]]
    return frame.assign(**(numbers + rng.normal(0, noise, numbers.shape) * numbers.std().to_numpy()).round(1))


def failed(*tables):
    return {check.name for check in evaluate(*tables).verdict.failures}


@pytest.mark.parametrize(("copied", "noise"), [(250, 0.01), (250, 0.1), (50, 0.02)])
def test_a_holdout_that_is_an_altered_copy_of_train_is_refused(copied, noise):
    train, holdout = customers(1, 1000), customers(2, 250)
    holdout.iloc[:copied, 1:] = blurred(train, noise).iloc[:copied, 1:]
    with pytest.raises(InputError, match="slightly changed"):
        evaluate(train, holdout, train)


@pytest.mark.parametrize(
    "keys",
    [
        np.arange(1, 1001),
        np.arange(1, 1001) * 10,
        np.array([f"C-{number:05}" for number in range(1, 1001)]),
    ],
)
def test_numbered_rows_are_real_keys_only_with_their_own_cells(keys):
    """The holdout is the table's tail, so every synthetic key is a training row's."""
    train, holdout = customers(1, 800, keys[:800]), customers(2, 200, keys[800:])
    made = customers(3, 800, keys[:800])
    assert failed(train, holdout, made) == set()
    assert "real_keys" in failed(train, holdout, made.assign(age=train["age"], town=train["town"]))


def test_a_real_detail_is_found_in_another_format():
    train, holdout, made = customers(1, 800), customers(2, 200), customers(3, 800)
    train["phone"], holdout["phone"] = ("+44 20 " + it["customer_id"].astype(str) for it in (train, holdout))
    made["phone"] = "(4420) " + train["customer_id"].astype(str)
    assert failed(train, holdout, made) == {"real_details"}


def test_keys_drawn_from_the_real_range_pass_in_tables_that_are_sorted_alike():
    real, made = customers(1, 1000), customers(3, 800).sort_values("spent")
    train = real[:800].sort_values("spent").assign(customer_id=np.arange(800))
    keys = np.sort(np.random.default_rng(0).choice(900, 800, replace=False))
    assert failed(train, real[800:].assign(customer_id=np.arange(800, 1000)), made.assign(customer_id=keys)) == set()


@pytest.mark.parametrize("spell", [int, "{:032x}".format])
def test_the_training_keys_on_other_rows_say_who_was_there(spell):
    keys = np.array([spell(key) for key in np.random.default_rng(0).permutation(1000).tolist()])
    train, holdout = customers(1, 800, keys[:800]), customers(2, 200, keys[800:])
    assert failed(train, holdout, customers(3, 800, keys[:800])) == {"real_keys"}


def test_a_random_holdout_is_accepted_where_many_labels_are_on_the_edge_of_rare():
    real, made = (customers(seed, 3000) for seed in (1, 2))
    real["town"] = [f"town {code}" for code in np.random.default_rng(0).integers(0, 550, len(real))]
    evaluation = evaluate(real[:2400], real[2400:], made.assign(town="(rare)"), categorical=["town"])
    assert evaluation["exact_copies"].passed


def test_a_limit_of_none_only_reports_real_keys_and_is_shown_as_weaker():
    train, holdout = customers(1, 800), customers(2, 200)
    made = customers(3, 800, train["customer_id"]).assign(height=train["height"], town=train["town"])
    evaluation = evaluate(train, holdout, made, limits={"real_keys": None, "held_back_values": None})
    assert evaluation.passed
    assert evaluation["real_keys"].low > 0.0025
    assert evaluation.limits.weaker_than_default()[0] == "gate.real_keys: no limit (the default is at most 0.0025)"


def visits(seed, column, people):
    return table(seed).assign(**{column: np.random.default_rng(seed).permutation(np.resize(people, 600))})


def test_a_table_of_repeating_patients_that_was_split_by_row_is_refused():
    with pytest.raises(InputError, match='subjects in "patient_id" are also in train'):
        evaluate(*(visits(seed, "patient_id", np.arange(200)) for seed in range(3)))


@pytest.mark.parametrize(("column", "people"), [("patient_id", 600), ("doctor_id", 150)])
def test_ids_that_restart_or_name_someone_else_do_not_join_the_sides(column, people):
    evaluation = evaluate(*(visits(seed, column, np.arange(people) + 1000) for seed in range(3)))
    assert evaluation["holdout"].value == 600
