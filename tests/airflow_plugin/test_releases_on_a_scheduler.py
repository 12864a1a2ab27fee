"""Releases on one real scheduler. The runs start together, and each test follows its own."""

import json
import stat
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from sqlalchemy import create_engine, make_url
from xgen_airflow.embedded.client import ApiError, Client, DagRun
from xgen_airflow.embedded.server import Server, embedded_airflow

from xgen_core.errors import InputError
from xgen_core.release.drafting import DAG_FILE
from xgen_core.release.history import find_candidate
from xgen_core.release.ledger import Decision, Ledger
from xgen_core.release.spec import load_spec
from xgen_core.release.store import Store
from xgen_core.release.verify import verify

pytestmark = pytest.mark.airflow

LABEL, NUMBER, PASSWORD = "Zanzibar-fever", 987654321, "sesame-4471"
TEMPLATE = "{{ 6007 * 7 }}"
FILE = {"path": "people.csv"}
RELEASES = {
    "approved": {
        "table": {"source": {"connection": "warehouse", "table": "airflow_people"}},
        "approval": {"approvers": ["ann", "bob"], "required": 2},
        "gate": {"detection": {"max": 0.95}},
    },
    "rejected": {},
    "unanswered": {"approval": {"timeout": "20s"}},
    "marked": {},
    "unexpected": {"table": {"expectations": "impossible"}},
    "detectable": {"gate": {"detection": {"max": 0.01}}},
    "misspelt": {"table": {"columns": {"agee": "integer"}}},
    "unreachable": {"table": {"source": {"connection": "nowhere", "table": "people"}}},
}


def write_project(project: Path, postgres_url: str) -> None:
    random = np.random.default_rng(0)
    rows = 1500
    people = pd.DataFrame(
        {
            "age": random.integers(18, 90, rows),
            "cost": random.integers(100, 5000, rows),
            TEMPLATE: random.choice(["flu", "cold", "gout"], rows),
        }
    )
    people.loc[7, TEMPLATE], people.loc[11, "cost"] = LABEL, NUMBER
    people.to_csv(project / "people.csv", index=False)
    engine = create_engine(postgres_url)
    people.to_sql("airflow_people", engine, index=False, if_exists="replace")
    engine.dispose()

    # The secret seeds the holdout and the samples. A fixed one gives the same verdicts each time.
    store = Store(project)
    size = len(store.secret())
    (store.root / "secret.v1").write_bytes(bytes(range(size)))

    specs = project / "dags" / "releases"
    specs.mkdir(parents=True)
    (project / "dags" / "releases.py").write_text(DAG_FILE)
    (specs / "broken.yaml").write_text("name: broken\ntabels: {}\n")
    for name, settings in RELEASES.items():
        spec = {"name": name, **settings}
        spec["tables"] = {"people": {"source": FILE, **spec.pop("table", {})}}
        (specs / f"{name}.yaml").write_text(yaml.safe_dump(spec))

    impossible = {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": TEMPLATE, "value_set": ["flu"]}}
    (project / "expectations").mkdir()
    (project / "expectations" / "impossible.json").write_text(
        json.dumps({"name": "impossible", "expectations": [impossible]})
    )


@dataclass
class Airflow:
    server: Server
    admin: Client
    runs: dict[str, DagRun]

    def form(self, name, task_id="approve"):
        run = self.runs[name]
        self.admin.wait_for(
            lambda: self.admin.task_states(run).get(task_id) == "awaiting_input" or self.admin.outcome(run), "the form"
        )
        assert self.admin.outcome(run) is None, self.failures(name)
        return self.admin.form(run, task_id)

    def ending(self, name):
        """Each task's state, once the run is over."""
        self.admin.wait_for(lambda: self.admin.outcome(self.runs[name]), "the run to end")
        return self.admin.task_states(self.runs[name])

    def failures(self, name):
        failed = [task_id for task_id, state in self.ending(name).items() if state == "failed"]
        return {task_id: self.admin.task_log(self.runs[name], task_id) for task_id in failed}

    def spec(self, name):
        return load_spec(self.server.home.project / "dags" / "releases" / f"{name}.yaml")

    def versions(self, name):
        return [path for path in self.spec(name).destination.glob("[!.]*") if path.name != "latest"]

    def decisions(self, name):
        return [(event.by, event.approve, event.reason) for event in Ledger(self.spec(name)).of(Decision)]

    def asset_events(self, name):
        return self.admin.request("GET", f"/api/v2/assets/events?source_dag_id={name}")["asset_events"]

    def stopped_at(self, name, task_id):
        """The log of the one task that failed, after checking that it wasn't retried and that nothing came out."""
        failures = self.failures(name)
        assert list(failures) == [task_id], failures
        assert self.admin.request("GET", f"{self.runs[name].path}/taskInstances/{task_id}")["try_number"] == 1
        assert self.admin.outcome(self.runs[name]) == "failed"
        assert not self.versions(name)
        assert not self.asset_events(name)
        return failures[task_id]


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres_url):
    project = tmp_path_factory.mktemp("project")
    write_project(project, postgres_url)
    with pytest.MonkeyPatch.context() as patch:
        warehouse = make_url(postgres_url).set(drivername="postgres")
        patch.setenv("AIRFLOW_CONN_WAREHOUSE", warehouse.render_as_string(hide_password=False))
        patch.setenv("AIRFLOW_CONN_NOWHERE", f"no-such-kind://user:{PASSWORD}@127.0.0.1/db")
        with embedded_airflow(project, approvers=["ann", "bob"]) as server:
            admin = server.client()
            yield Airflow(server, admin, {name: admin.trigger(name) for name in RELEASES if name != "unanswered"})


def test_a_broken_spec_is_an_import_error_beside_working_dags(airflow):
    errors = airflow.admin.wait_for(airflow.admin.import_errors, "the import error")
    assert list(errors) == ["releases/broken.yaml"]
    assert 'Did you mean "tables"?' in errors["releases/broken.yaml"]
    assert sorted(airflow.admin.dag_ids()) == sorted(RELEASES)


def test_the_server_listens_on_loopback_only_and_keeps_its_secrets_private(airflow):
    processes = psutil.Process(airflow.server.process.pid).children(recursive=True)
    pids = {process.pid for process in processes}
    listening = [c.laddr for c in psutil.net_connections() if c.pid in pids and c.status == psutil.CONN_LISTEN]
    assert [f"http://{address.ip}:{address.port}" for address in listening] == [airflow.server.url]
    home = airflow.server.home
    for path in (home.folder, home.passwords_file, home.folder / "airflow.cfg"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    with pytest.raises(ApiError, match="401"):
        Client(airflow.server.url, "admin", "admin")


def test_a_second_server_for_the_same_folder_is_refused(airflow):
    with pytest.raises(InputError, match="already running"), embedded_airflow(airflow.server.home.project):
        pass


def test_two_named_approvals_publish_and_an_unchanged_source_then_skips(airflow):
    run, form = airflow.runs["approved"], airflow.form("approved")
    digest = Ledger(airflow.spec("approved")).events[0].digest
    approve = f"Approve {digest[:12]}"
    assert form["options"] == [approve, f"Reject {digest[:12]}"]
    assert digest in form["body"]
    assert form["body"].index("0.95") < form["body"].index("|"), "weakened settings come before the scorecard"

    with pytest.raises(ApiError, match="403"):
        airflow.admin.answer(run, "approve", approve, "not named")
    airflow.server.client("ann").answer(run, "approve", approve, TEMPLATE)
    assert [user["name"] for user in airflow.form("approved", "approve_2")["assigned_users"]] == ["bob"]
    assert not airflow.versions("approved")
    airflow.server.client("bob").answer(run, "approve_2", approve, "fine")

    assert set(airflow.ending("approved").values()) == {"success"}, airflow.failures("approved")
    assert airflow.decisions("approved") == [("ann", True, TEMPLATE), ("bob", True, "fine")]
    [version] = airflow.versions("approved")
    assert verify(version).ok
    assert len(pd.read_parquet(version / "people.parquet")) == 1500
    [event] = airflow.asset_events("approved")
    assert event["extra"] == {"version": version.name, "digest": digest, "path": str(version)}

    airflow.runs["approved"] = airflow.admin.trigger("approved")
    assert set(airflow.ending("approved").values()) == {"skipped"}
    assert airflow.versions("approved") == [version]
    assert len(airflow.asset_events("approved")) == 1


def test_a_rejection_is_recorded_and_publishes_nothing(airflow):
    reject = airflow.form("rejected")["options"][1]
    airflow.server.client("ann").answer(airflow.runs["rejected"], "approve", reject, "too close")
    assert "rejected by ann" in airflow.stopped_at("rejected", "approve")
    assert airflow.decisions("rejected") == [("ann", False, "too close")]


def test_marking_the_approval_successful_publishes_nothing(airflow):
    airflow.form("marked")
    airflow.admin.request("PATCH", f"{airflow.runs['marked'].path}/taskInstances/approve", {"new_state": "success"})
    assert "approv" in airflow.stopped_at("marked", "publish")
    assert airflow.decisions("marked") == []


@pytest.mark.parametrize(("name", "failed_check"), [("unexpected", "expectations"), ("detectable", "detection")])
def test_a_failed_check_blocks_with_the_scorecard_in_its_log(airflow, name, failed_check):
    log = airflow.stopped_at(name, "check")
    [failure] = find_candidate(airflow.spec(name), None).verdict.failures
    assert failure.name == failed_check
    assert failure.title in log
    assert "the gate blocked" in log


def test_bad_input_is_explained_and_not_retried(airflow):
    [task_id] = airflow.failures("misspelt")
    assert 'Did you mean "age"?' in airflow.stopped_at("misspelt", task_id)
    assert "nowhere" in airflow.stopped_at("unreachable", "extract")


def test_a_timeout_publishes_nothing(airflow):
    # Started last, so that no other run keeps its form from opening before the deadline.
    airflow.runs["unanswered"] = airflow.admin.trigger("unanswered")
    assert "nobody answered in time" in airflow.stopped_at("unanswered", "approve")
    assert airflow.decisions("unanswered") == []


def test_no_log_form_or_xcom_holds_a_protected_value(airflow):
    for name in ("unexpected", "detectable", "unreachable"):
        airflow.ending(name)
    home = airflow.server.home
    # The database holds the XComs, forms and rendered fields.
    files = [path for path in home.folder.rglob("*") if path.is_file()]
    assert any("task_id=check" in str(path) for path in files)
    files += [path for path in (home.project / "published").rglob("*") if path.is_file()]
    for path in files:
        content = path.read_bytes()
        assert not [secret for secret in (LABEL, str(NUMBER), PASSWORD) if secret.encode() in content], path
    assert airflow.admin.request("GET", "/api/v2/dags/~/dagRuns/~/taskInstances/~/xcomEntries")["xcom_entries"] == []
