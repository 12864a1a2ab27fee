"""The forms' own logic, on a real store. tests/cluster runs them on a scheduler."""

from tests.release.conftest import start_project
from tests.release.test_policy import failing
from xgen_core.release.ledger import Ledger, Offered

STEPS = """
import json
from datetime import UTC, datetime
from types import SimpleNamespace

from airflow.sdk.exceptions import AirflowFailException

from xgen_airflow.dag import build_dag
from xgen_airflow.tasks import in_run
from xgen_core.release.spec import load_spec

spec = load_spec("dags/releases/people.yaml")
dag = build_dag(spec)
run = SimpleNamespace(
    run_id="second", triggering_user_name="tom", logical_date=None, run_after=datetime.now(UTC),
    data_interval_start=None, data_interval_end=None,
)
context = {"dag_run": run, "dag": dag}
exposure, approve = dag.get_task("accept_exposure"), dag.get_task("approve")

def ask(form):
    try:
        notice = in_run(spec, context, form._fill)
    except AirflowFailException as error:
        return str(error)
    return notice and [notice.event, *notice.approvers]

def accept(user):
    event = {"chosen_options": exposure.options[:1], "params_input": {"reason": "Worth it"}}
    try:
        exposure.execute_complete(context, event | {"responded_by_user": {"name": user}})
    except AirflowFailException as error:
        return str(error)

print(json.dumps([ask(approve), ask(exposure), accept("ann"), accept("dpo"), ask(exposure), ask(approve)]))
"""


def test_exposure_is_accepted_by_name_before_anyone_is_asked_to_approve(tmp_path, in_new_process, monkeypatch):
    monkeypatch.delenv("XGEN_STORE", raising=False)
    project = start_project(tmp_path)
    spec = project.spec({"engine": "ar"}, approval={"approvers": ["ann"], "exposure_approvers": ["dpo", "tom"]})
    digest = failing(spec, project.check(spec), "exposure_membership")
    [offer] = Ledger(spec).of(Offered, digest)
    Ledger(spec).append(offer.model_copy(update={"run_id": "second"}))

    (too_early, asked, by_approver, by_dpo, asked_again, then), _ = in_new_process(STEPS)

    assert "past the limit on exposure" in too_early
    assert asked == ["exposure", "dpo"]
    assert 'doesn\'t name "ann"' in by_approver
    assert (by_dpo, asked_again) == (None, None)
    assert then == ["waiting", "ann"]
