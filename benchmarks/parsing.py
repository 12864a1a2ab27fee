"""How long one process takes to parse 100 specs, beyond importing Airflow: python -m benchmarks.parsing"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

REPOSITORY = Path(__file__).parents[1]
SPECS = 100
REPEATS = 3
# The clock starts before xgen is imported. A DAG processor has already imported Airflow and read its providers.
PARSE = """
import json, time
from pathlib import Path
from airflow.dag_processing.dagbag import DagBag

DagBag(Path("plain").resolve())
cpu, wall = time.process_time(), time.perf_counter()
bag = DagBag(Path("dags").resolve())
cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
assert not bag.import_errors, bag.import_errors
print(json.dumps([len(bag.dags), cpu, wall]))
"""
PLAIN_DAG = """
from airflow.sdk import DAG, BaseOperator

with DAG("plain"):
    BaseOperator(task_id="only")
"""


def write_project(project: Path) -> None:
    """Copies of the example spec, each under its own name."""
    (project / "plain").mkdir()
    (project / "plain" / "plain.py").write_text(PLAIN_DAG)
    (specs := project / "dags" / "releases").mkdir(parents=True)
    (project / "dags" / "releases.py").write_text((REPOSITORY / "dags" / "releases.py").read_text())
    example = yaml.safe_load((REPOSITORY / "dags" / "releases" / "patients.yaml").read_text())
    for number in range(SPECS):
        (specs / f"release{number}.yaml").write_text(yaml.safe_dump(example | {"name": f"release{number}"}))


def main() -> None:
    with TemporaryDirectory() as folder:
        write_project(Path(folder))
        environment = os.environ | {"AIRFLOW_HOME": folder}
        outputs = [
            subprocess.check_output([sys.executable, "-c", PARSE], cwd=folder, env=environment) for _ in range(REPEATS)
        ]
    dags, cpu, wall = map(statistics.median, zip(*(json.loads(out.splitlines()[-1]) for out in outputs), strict=True))
    print(f"{dags} DAGs in {cpu:.2f} CPU seconds, {wall:.2f} on the clock (median of {REPEATS} processes)")


if __name__ == "__main__":
    main()
