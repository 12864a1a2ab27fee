import json
import os
import subprocess
import sys

import pytest


@pytest.fixture
def in_new_process(tmp_path):
    """Runs code that imports Airflow, which would take over our logging, and returns the JSON it prints last."""

    def run(code, *, airflow_home=True, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "XGEN"))}
        environment |= {"HOME": str(tmp_path), **variables}
        if airflow_home:
            environment["AIRFLOW_HOME"] = str(tmp_path / "airflow-home")
        result = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout.splitlines()[-1]), result

    return run
