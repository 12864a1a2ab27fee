"""XGenBoostDF beside its paper() and the paper: python -m benchmarks.diffusion DATA_FOLDER"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.comparing import Fit, compare, times_faster
from benchmarks.measuring import show
from benchmarks.tables import Table, paper_results, paper_tables
from xgen_core import XGenBoostDF


def fitting(**given: object) -> Fit:
    def fit(table: Table, train: pd.DataFrame, seed: int) -> XGenBoostDF:
        label = table.target if table.target in table.categorical else None
        return XGenBoostDF(label=label, random_state=seed, **given).fit(train, columns=table.kinds)

    return fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--paper", type=int, default=5, help="Run paper() on this many tables, the smallest first.")
    given = parser.parse_args()
    tables = sorted(paper_tables(given.data, "small"), key=lambda table: len(table.frame) * table.frame.shape[1] ** 2)
    published = paper_results(given.data, "XGenB-DF (v-DDIM)")[["detection", "dcr"]]

    fits = {"unprotected": fitting(min_count=1), "protected": fitting()}
    results = compare(tables, fits, dict.fromkeys(fits, given.seeds))
    show("The paper's small tables", results.sort_index())
    show("Means", results.groupby("model").mean())
    show("Means as published", published.mean())

    if given.paper:
        fits = {"unprotected": fits["unprotected"], "paper()": fitting(recipe="paper", min_count=1)}
        raced = compare(tables[: given.paper], fits, dict.fromkeys(fits, 1), warm=["unprotected"])
        show("Beside paper()", raced.sort_index())
        show("As published", published.loc[raced.loc["paper()"].index])
        ours, theirs = (raced.loc[model, "fit_cpu_s"] for model in fits)
        print(
            f"\nTimes faster, in CPU time: {times_faster(ours, theirs):.1f}, and at least {(theirs / ours).min():.1f}"
        )


if __name__ == "__main__":
    main()
