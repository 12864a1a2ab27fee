"""How XGenBoostAR's time and memory grow with the rows: python -m benchmarks.scale"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from benchmarks.measuring import Cost, measured, show
from benchmarks.tables import made_up
from xgen_core import XGenBoostAR, load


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


def main() -> None:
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
