import numpy as np
import pandas as pd
import pytest

from tests.gate.test_judge import FRESH, HOLDOUT, TRAIN, verdict_on
from tests.metrics.made_up import people
from xgen_core import InputError, evaluate
from xgen_core.gate.judge import judge_rows
from xgen_core.gate.limits import Limits


def checks(*arguments, **options):
    return {check.name: check for check in verdict_on(*arguments, **options).checks}


def test_a_measure_blocks_only_once_it_has_a_limit():
    tables, names = (people(600, 1), people(150, 2), people(600, 3)), ["dcr", "shape", "efficacy"]
    verdict = judge_rows("t", *tables, names, limits=Limits(), seed=0)
    assert verdict.passed
    assert [check.gated for check in verdict.checks] == [True, False, False]
    assert "no target" in verdict.checks[2].advice
    verdict = judge_rows("t", *tables, names, limits=Limits(shape={"min": 0.999}, efficacy={"min": 0}), seed=0)
    assert [check.name for check in verdict.failures] == ["shape", "efficacy"]
    assert not judge_rows("t", *tables, ["shape"], limits=Limits(), seed=0).passed
    with pytest.raises(InputError, match='Did you mean "shape"'):
        judge_rows("t", *tables, ["shap"], limits=Limits(), seed=0)


def test_a_lost_group_and_a_class_that_protection_removed_are_reported():
    found = checks(FRESH[FRESH["ward"] != "east"], target="weight", sensitive=["ward", "age"])
    groups = {finding.title: finding.value for finding in found["group_fidelity"].findings}
    assert groups["ward: east"] == found["group_fidelity"].value == 0
    assert min(groups["ward: north"], groups["age: lowest quarter"], found["group_fidelity"].fresh) > 0.75
    assert (found["lost_classes"].value, found["lost_classes"].columns) == (2, ["ward"])
    assert "Secretville" not in str(found)


def test_a_group_whose_target_is_wrong_is_found():
    wrong = FRESH.assign(weight=FRESH["weight"].where(FRESH["ward"] != "east", 136 - FRESH["weight"]))
    found = checks(wrong, target="weight", sensitive=["ward"])["group_efficacy"]
    assert [finding.title for finding in found.findings if finding.value < 0.3] == ["ward: east"]
    assert found.high < found.fresh


def test_set_shares_are_no_fault():
    even = FRESH.groupby("smoker").head(400)
    found = checks(even, shares={"smoker": {"True": 0.5, "False": 0.5}}, sensitive=["smoker"])
    assert min(found["shape"].value, found["shape"].fresh) > 0.95
    assert min(found["group_fidelity"].value, found["group_fidelity"].fresh) > 0.9


def test_a_small_holdout_says_how_many_more_it_needs():
    assert checks(FRESH, holdout=HOLDOUT.head(60))["holdout"].findings[0].note == "needs 40 more"


def test_real_cells_in_another_generator_s_table():
    def detailed(frame):
        codes = np.where(frame.index % 10, "common", "rare-" + frame["patient_id"].astype(str))
        return frame.assign(email=[f"person{key}@example.org" for key in frame["patient_id"]], code=codes)

    train, holdout, fresh = map(detailed, (TRAIN, HOLDOUT, FRESH))
    options = {"columns": {"code": "category"}}
    clean = evaluate(train, holdout, fresh, **options)
    assert clean.passed
    assert max(clean[name].low for name in ("real_details", "real_keys", "held_back_values")) <= 0
    real = pd.concat([train["email"].str.upper(), train[["patient_id", "code"]]], axis=1)
    leaky = evaluate(train, holdout, fresh.assign(**real), **options)
    assert [(check.name, check.columns) for check in leaky.verdict.failures] == [("real_details", ["email"])]
    assert (leaky["real_keys"].value, leaky["real_keys"].columns) == (1, ["patient_id"])
    assert leaky["held_back_values"].columns[0] == "code"
    assert not any(cell in leaky.verdict.model_dump_json().lower() for cell in ("example.org", "rare-"))
