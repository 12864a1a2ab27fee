"""The default gate and its report, beside the plain recipe's fit: python -m benchmarks.gate DATA_FOLDER"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.measuring import measured, show
from benchmarks.plain_recipe import PlainRecipe
from benchmarks.tables import paper_tables
from xgen_core import XGenBoostAR, evaluate
from xgen_core.report import html_report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", default="adult")
    given = parser.parse_args()
    (table,) = (it for it in paper_tables(given.data, "big") if it.name == given.table)
    *parts, holdout = table.split(0)
    train = pd.concat(parts, ignore_index=True)
    synthetic = XGenBoostAR(random_state=0).fit(train).sample(len(table.frame))
    evaluate(train[:1000], holdout[:300], synthetic[:1000], target=table.target)  # Imports and compiles.
    costs = {}
    with measured() as costs["plain fit"]:
        PlainRecipe(0).fit(train)
    with measured() as costs["gate and report"]:
        html_report(evaluate(train, holdout, synthetic, target=table.target))
    show(table.name, pd.DataFrame({name: vars(cost) for name, cost in costs.items()}).T)


if __name__ == "__main__":
    main()
