"""The operators that call the stages. They pass nothing through XCom: all state is in the release store."""

from importlib import import_module
from typing import Any

from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from xgen_airflow.connections import engine_for
from xgen_airflow.faults import discreetly
from xgen_core.errors import Refused
from xgen_core.release.interval import Interval
from xgen_core.release.run import Run
from xgen_core.release.spec import Spec
from xgen_core.report.scorecard import scorecard_markdown


def open_run(spec: Spec, context: Context) -> Run:
    dag_run = context["dag_run"]
    return Run.open(spec, dag_run.run_id, triggered_by=dag_run.triggering_user_name, interval=_interval(spec, context))


def _interval(spec: Spec, context: Context) -> Interval:
    """Airflow's cron timetable gives a run an empty interval at its tick, and a manual run may have none."""
    dag_run = context["dag_run"]
    start, end = dag_run.data_interval_start, dag_run.data_interval_end
    if start and end and start < end:
        return Interval(start=start, end=end)
    moment = end or dag_run.logical_date or dag_run.run_after
    return Interval.before(moment.astimezone(context["dag"].timezone), spec.schedule)


def release_asset(name: str) -> Asset:
    """The asset that gets an event each time the release `name` is published."""
    return Asset(name=name, uri=f"xgen://releases/{name}", group="xgen")


class Stage(BaseOperator):
    """One stage of a release. It has no template field, so nothing from the spec is ever rendered."""

    def __init__(self, *, spec: Spec, **kwargs: Any) -> None:
        super().__init__(do_xcom_push=False, **kwargs)
        self.spec = spec


class Extract(Stage):
    def execute(self, context: Context) -> None:
        from xgen_core.release.stages.extract import extract

        if version := discreetly(lambda: extract(self.spec, open_run(self.spec, context), fallback=engine_for)):
            raise AirflowSkipException(f"The source and the spec are unchanged since version {version.name}.")


class TableStage(Stage):
    """Prepare, train or sample one table."""

    def __init__(self, *, stage: str, table: str, **kwargs: Any) -> None:
        super().__init__(task_id=stage, **kwargs)
        self.stage = stage
        self.table = table

    def execute(self, context: Context) -> None:
        stage = getattr(import_module(f"xgen_core.release.stages.{self.stage}"), self.stage)
        discreetly(lambda: stage(self.spec, open_run(self.spec, context), self.table))


class Check(Stage):
    def execute(self, context: Context) -> None:
        discreetly(lambda: self._check(context))

    def _check(self, context: Context) -> None:
        from xgen_core.release.stages.check import check

        candidate = check(self.spec, open_run(self.spec, context))
        print(scorecard_markdown(candidate.context), f"Report: {candidate.report_path}", sep="\n", flush=True)
        if not candidate.verdict.passed:
            raise Refused(f"{self.spec.name}: the gate blocked this candidate. The scorecard above says what to try.")


class Publish(Stage):
    """Trusts the store alone, so marking an earlier task successful publishes nothing."""

    def execute(self, context: Context) -> None:
        from xgen_core.release.stages.publish import publish

        version = discreetly(lambda: publish(self.spec, open_run(self.spec, context)))
        event = context["outlet_events"][release_asset(self.spec.name)]
        event.extra = {"version": version.name, "digest": version.digest, "path": str(version.path)}
        print(f"Published {version.path}")
