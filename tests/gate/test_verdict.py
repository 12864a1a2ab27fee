import pytest
from pydantic import ValidationError

from xgen_core.gate.limits import Limits
from xgen_core.gate.verdict import Check, Finding, Verdict


def check(name="dcr", passed=True, **more):
    return Check(table="t", name=name, title=name, passed=passed, **more)


def test_a_verdict_fails_closed():
    good = Verdict(checks=[check()])
    assert Verdict.combine([good, good]).passed
    assert not Verdict.combine([]).passed
    assert not Verdict.combine([good, Verdict(checks=[])]).passed
    assert not Verdict.combine([good, Verdict(checks=[check(passed=False)])]).passed


def test_recipients_get_no_attack_results_counts_or_findings():
    private = {"value": 0.4321, "advice": "private", "findings": [Finding(title="private", passed=True)]}
    checks = [check(value=0.97), *(check(name, **private) for name in ("membership", "holdout", "added_later"))]
    shown = str(Verdict(checks=checks).for_recipients())
    assert "0.97" in shown
    assert "0.4321" not in shown
    assert "private" not in shown


@pytest.mark.parametrize(("name", "default"), [(name, bound) for name, bound in Limits() if bound])
def test_every_loosened_limit_is_listed(name, default):
    ((key, edge),) = default.model_dump(exclude={"tuned"}).items()
    looser = -0.001 if key == "min" else 0.001
    (line,) = Limits(**{name: {key: edge + looser}}).weaker_than_default()
    assert line.startswith(f"gate.{name}:")
    assert Limits(**{name: {key: max(0, edge - looser)}}).weaker_than_default() == []


@pytest.mark.parametrize("given", [{"dcr": {"max": 0.9}}, {"dcr": {"min": float("nan")}}, {"dcr": None}, {"drc": {}}])
def test_a_limit_cannot_be_turned_off_by_mistake(given):
    with pytest.raises(ValidationError):
        Limits(**given)
