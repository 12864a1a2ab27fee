"""XGenBoostAR beside the plain recipe and the paper: python -m benchmarks.autoregressive DATA_FOLDER"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.comparing import compare, times_faster
from benchmarks.measuring import show
from benchmarks.plain_recipe import PlainRecipe
from benchmarks.tables import kept_out_tables, paper_results, paper_tables
from xgen_core import XGenBoostAR

FITS = {
    "xgen": lambda table, train, seed: XGenBoostAR(random_state=seed).fit(train, columns=table.kinds),
    "plain": lambda table, train, seed: PlainRecipe(seed).fit(train),
    "paper()": lambda table, train, seed: XGenBoostAR.paper(random_state=seed).fit(train, columns=table.kinds),
}


def summary(results: pd.DataFrame) -> pd.DataFrame:
    def figures(own: pd.DataFrame) -> dict[str, float]:
        plain = results.loc["plain"]
        return {
            "detection excess": (own["detection"] - 0.5).clip(0).mean(),
            "neural excess": (own["neural"] - 0.5).clip(0).mean(),
            "mean DCR": own["dcr"].mean(),
            "lowest DCR": own["dcr"].min(),
            "efficacy gap": (own["real_efficacy"] - own["efficacy"]).mean(),
            "worst efficacy against plain": (own["efficacy"] - plain["efficacy"]).min(),
            "fit, times faster": times_faster(own["fit_s"], plain["fit_s"]),
            "sampling, times faster": times_faster(own["sample_s"], plain["sample_s"]),
            "fit, in CPU time": times_faster(own["fit_cpu_s"], plain["fit_cpu_s"]),
            "sampling, in CPU time": times_faster(own["sample_cpu_s"], plain["sample_cpu_s"]),
        }

    return pd.DataFrame({model: figures(results.loc[model]) for model in ("xgen", "plain")})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--paper", action=argparse.BooleanOptionalAction, default=True, help="Run paper() too.")
    given = parser.parse_args()
    seeds = {"xgen": given.seeds, "plain": given.seeds, "paper()": int(given.paper)}

    kept_out = compare(kept_out_tables(), {name: FITS[name] for name in ("xgen", "plain")}, seeds, neural=True)
    show("Tables kept out of tuning", kept_out.sort_index())
    show("Summary", summary(kept_out))
    results = compare(paper_tables(given.data, "big"), FITS, seeds, neural=True)
    show("The paper's big tables", results.sort_index())
    show("As published", paper_results(given.data, "XGenB-AR").loc[results.loc["xgen"].index, ["detection", "dcr"]])
    show("Summary", summary(results))


if __name__ == "__main__":
    main()
