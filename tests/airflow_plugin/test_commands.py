"""`xgen up` and `xgen demo`, run as a user runs them: in an empty home, with the environment's scripts off PATH."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest
from xgen_airflow.embedded.client import Client

from xgen_core.release.drafting import DAG_FILE
from xgen_core.release.verify import verify

XGEN = [sys.executable, "-m", "xgen_core.cli"]


@pytest.fixture
def as_user(tmp_path):
    """Arguments for subprocess. Afterwards, nothing may have appeared in ~/airflow."""
    home = tmp_path / "home"
    home.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "XGEN"))}
    yield {"cwd": tmp_path, "text": True, "env": environment | {"HOME": str(home), "PATH": os.defpath}}
    assert not (home / "airflow").exists()


@pytest.fixture
def project(tmp_path):
    (tmp_path / "dags" / "releases").mkdir(parents=True)
    (tmp_path / "dags" / "releases.py").write_text(DAG_FILE)
    spec = "name: a\ntables: {a: {source: {path: a.csv}}}\napproval: {approvers: [Ann Lee]}\n"
    (tmp_path / "dags" / "releases" / "a.yaml").write_text(spec)
    return tmp_path


def test_up_needs_a_project(as_user):
    result = subprocess.run([*XGEN, "up"], capture_output=True, **as_user)
    assert result.returncode == 2
    assert "xgen init" in result.stderr


def test_up_names_a_busy_port(project, as_user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = subprocess.run([*XGEN, "up", "--port", port], capture_output=True, **as_user)
    assert result.returncode == 2
    assert f"Port {port} on 127.0.0.1: Address already in use" in result.stderr


@pytest.mark.airflow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_up_serves_logins_and_leaves_no_process_behind(project, as_user, stop):
    # A setting meant for another installation must not reach ours.
    as_user["env"]["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = f"sqlite:///{project / 'other.db'}"
    with subprocess.Popen([*XGEN, "up", "--port", "0"], stdout=subprocess.PIPE, **as_user) as up:
        try:
            url, logins, passwords_file = (up.stdout.readline().split(":", 1)[1].strip() for _ in range(3))
            assert logins == "Ann Lee, admin"
            client = Client(url, "Ann Lee", json.loads(Path(passwords_file).read_text())["Ann Lee"])
            assert client.wait_for(client.dag_ids, "the DAG") == ["a"]
            assert httpx.get(url, trust_env=False).status_code == 200
            children = psutil.Process(up.pid).children(recursive=True)
        finally:
            up.send_signal(stop)
    assert up.returncode == (-stop if stop == signal.SIGKILL else 0)
    assert len(children) >= 4
    assert psutil.wait_procs(children, timeout=60)[1] == []
    assert not (project / "other.db").exists()


@pytest.mark.airflow
def test_the_demo_publishes_a_verified_release_and_can_be_run_again(tmp_path, as_user):
    first = subprocess.run([*XGEN, "demo"], capture_output=True, stdin=subprocess.DEVNULL, **as_user)
    assert first.returncode == 0, first.stderr
    [manifest] = {path.resolve() for path in tmp_path.glob("xgen-demo/published/patients/*/manifest.json")}
    assert f"Published: {manifest.parent}" in first.stdout
    assert "demo-approver" in manifest.read_text()
    assert verify(manifest.parent).ok
    assert pd.read_parquet(manifest.parent / "patients.parquet").shape == (4406, 20)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "xgen-demo"]

    second = subprocess.run([*XGEN, "demo"], capture_output=True, stdin=subprocess.DEVNULL, **as_user)
    assert second.returncode == 0, second.stderr
    assert "unchanged" in second.stdout
    assert f"Published: {manifest.parent}" in second.stdout
