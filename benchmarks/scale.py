"""How XGenBoostAR's time and memory grow with the rows: python -m benchmarks.scale

With a number of rows as its argument, it only compares reading and preparing that many with fitting them.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from benchmarks.measuring import Cost, measured, show
from benchmarks.tables import made_up
from xgen_core import XGenBoostAR, load
from xgen_core.release.holdout import split_holdout
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.schema import infer_schema
from xgen_core.tables.sources.files import read_file


def fit(rows: int, path: Path) -> Cost:
    XGenBoostAR().fit(made_up(500))
    frame = made_up(rows)
    with measured() as cost:
        model = XGenBoostAR(random_state=0).fit(frame)
    model.save(path)
    return cost


def sample(rows: int, path: Path) -> Cost:
    model = load(path)
    with measured() as cost:
        model.sample_to(path.with_suffix(".parquet"), rows)
    return cost


def stages(rows: int) -> pd.Series:
    """CPU seconds from a CSV file with no key to a model."""
    XGenBoostAR().fit(made_up(500))
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        made_up(rows).to_csv(path := Path(folder, "table.csv"), index=False)
        with measured() as costs["read"]:
            frame = read_file(path)
    with measured() as costs["type"]:
        schema = infer_schema(frame)
    with measured() as costs["hold out"]:
        train, holdout = split_holdout(frame, schema, bytes(32))
    with measured() as costs["protect, mine and encode"]:
        preparation = Preparation.fit(train, schema)
        encoded, _ = preparation.encode(train), preparation.encode(holdout)
    with measured() as fitting:
        XGenBoostAR(random_state=0).fit_prepared(preparation, encoded)
    seconds = {name: cost.cpu_seconds for name, cost in costs.items()}
    return pd.Series(seconds | {"all before fitting": sum(seconds.values()), "fit": fitting.cpu_seconds})


def main() -> None:
    compared = int(sys.argv[1]) if sys.argv[1:] else 10**6
    show(f"CPU seconds for {compared:,} rows of 20 columns", stages(compared))
    if sys.argv[1:]:
        return
    steps = [(fit, 10**4), (fit, 10**5), (fit, 10**6), (sample, 10**6), (sample, 10**7)]
    # A process for each step, so that its peak is its own.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        costs = {
            (step.__name__, rows): vars(pool.submit(step, rows, Path(folder, "model")).result()) for step, rows in steps
        }
    show("20 columns", pd.DataFrame(costs).T)


if __name__ == "__main__":
    main()
