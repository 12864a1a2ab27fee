"""xgen beside a neural generator, MOSTLY AI's TabularARGN: python -m benchmarks.neural DATA_FOLDER PYTHON

PYTHON is an interpreter that has `mostlyai[local]`. Both fit the same 80% of a table at their defaults, one after the
other, and `xgen check` scores both against the rest.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.comparing import times_faster
from benchmarks.measuring import measured, show
from benchmarks.tables import Table, kept_out_tables, paper_tables
from xgen_core import XGenBoostAR

TABLES = ["nmes", "credit_data", "adult", "CPS1988"]
SCORES = ("detection", "dcr", "membership", "shape", "trend", "efficacy")


def run_xgen(train: pd.DataFrame, folder: Path) -> dict[str, float]:
    XGenBoostAR().fit(train[:200]).sample(10)
    with measured() as fitting:
        model = XGenBoostAR(random_state=0).fit(train)
    with measured() as sampling:
        made = model.sample(len(train))
    made.to_parquet(folder / "xgen.parquet", index=False)
    return {"fit s": fitting.seconds, "fit CPU s": fitting.cpu_seconds, "sample s": sampling.seconds}


def run_mostly(python: str, folder: Path) -> dict[str, float]:
    script = Path(__file__).with_name("run_mostly.py")
    done = subprocess.run([python, script, folder], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def check(made: str, target: str, folder: Path) -> dict[str, object]:
    options = ["--train", "train.parquet", "--holdout", "holdout.parquet", "--target", target, "--json"]
    command = [sys.executable, "-m", "xgen_core.cli", "check", f"{made}.parquet", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(done.stderr)
    checks = json.loads(done.stdout)["checks"]
    failed = ", ".join(it["name"] for it in checks if it["gated"] and not it["passed"])
    telling = next(", ".join(it["columns"]) for it in checks if it["name"] == "detection")
    scores = {it["name"]: it["value"] for it in checks if it["name"] in SCORES}
    return scores | {"blocked by": failed, "detected by": telling}


def race(table: Table, python: str) -> dict[tuple[str, str], dict[str, object]]:
    *seen, holdout = table.split(0)
    train = pd.concat(seen, ignore_index=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.to_parquet(folder / "train.parquet", index=False)
        holdout.to_parquet(folder / "holdout.parquet", index=False)
        times = {"xgen": run_xgen(train, folder), "mostly": run_mostly(python, folder)}
        return {(side, table.name): it | check(side, table.target, folder) for side, it in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("python")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    given = parser.parse_args()
    known = {table.name: table for table in (*paper_tables(given.data, "big"), *kept_out_tables())}
    rows = {}
    for name in given.tables:
        rows |= race(known[name], given.python)
        results = pd.DataFrame.from_dict(rows, orient="index")
        show(name, results.tail(2))
    show("Means", results.groupby(level=0).mean(numeric_only=True))
    ours, theirs = results.loc["xgen"], results.loc["mostly"]
    ratios = {figure: times_faster(ours[figure], theirs[figure]) for figure in ("fit s", "fit CPU s", "sample s")}
    show("Times faster, geometric mean", pd.Series(ratios))


if __name__ == "__main__":
    main()
