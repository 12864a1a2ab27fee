"""One spec as a DAG: extract > (prepare > train > sample, for each table) > check > approve > publish."""

from datetime import timedelta

from airflow.sdk import DAG, TaskGroup, chain

from xgen_airflow.approval import Approve
from xgen_airflow.tasks import Check, Extract, Publish, TableStage, release_asset
from xgen_core.release.spec import Spec

RETRIES = {"retries": 2, "retry_delay": timedelta(seconds=30), "retry_exponential_backoff": 4}
TABLE_STAGES = ("prepare", "train", "sample")


def build_dag(spec: Spec) -> DAG:
    with DAG(
        spec.name,
        description="Release of synthetic data",
        schedule=spec.schedule,
        catchup=False,
        max_active_runs=1,
        # Late tasks go first, so that an answer given in time is recorded before other releases train.
        default_args={"owner": "xgen", "weight_rule": "upstream", **RETRIES},
        tags={"xgen"},
        auto_register=False,  # Or Airflow would collect a DAG that failed half way through.
    ) as dag:
        chain(
            Extract(task_id="extract", spec=spec),
            [_table_group(spec, table) for table in spec.tables],
            Check(task_id="check", spec=spec),
            *(Approve(task_id=task_id, spec=spec) for task_id in approval_task_ids(spec)),
            Publish(task_id="publish", spec=spec, outlets=[release_asset(spec.name)]),
        )
    # Airflow does this later, where a failure would deactivate every release.
    dag.validate()
    return dag


def approval_task_ids(spec: Spec) -> list[str]:
    """A form takes one answer, so each required approval has its own, one after another."""
    return ["approve", *(f"approve_{number}" for number in range(2, spec.approval.required + 1))]


def _table_group(spec: Spec, table: str) -> TaskGroup:
    # The prefix keeps a table named "check" apart from the task.
    with TaskGroup(f"table_{table}") as group:
        chain(*(TableStage(stage=stage, table=table, spec=spec) for stage in TABLE_STAGES))
    return group
