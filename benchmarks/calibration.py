"""How often the gate blocks planted leaks and fresh real rows: python -m benchmarks.calibration DATA --seeds N"""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import Table, paper_tables
from xgen_core.gate.checks import CHECKS
from xgen_core.gate.evidence import Evidence
from xgen_core.gate.judge import run_check
from xgen_core.gate.limits import Limits
from xgen_core.tables.options import ColumnOptions, TableOptions
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.schema import infer_schema

TABLES = "adult", "bank", "beijing", "california", "default", "diabetes", "lending", "nmes", "wine_quality_white"
KEY = "row_key"
# In standard deviations.
NOISE = 0.02
FRESH = "fresh rows"


@dataclass(frozen=True)
class Trial:
    """A table cut 4:1:4. The fresh rows stand for a perfect generator's, and leaks are planted among them."""

    train: pd.DataFrame
    holdout: pd.DataFrame
    fresh: pd.DataFrame
    preparation: Preparation
    rng: np.random.Generator

    @classmethod
    def of(cls, table: Table, seed: int, most_rows: int | None = None) -> "Trial":
        rng = np.random.default_rng(seed)
        rows = table.frame.sample(frac=1, random_state=rng, ignore_index=True)[:most_rows]
        rows = rows.assign(**{KEY: rows.index})
        kinds = table.kinds | {KEY: "id"}
        columns = {name: ColumnOptions.model_validate({"kind": kind}) for name, kind in kinds.items()}
        size = len(rows) * 4 // 9
        train, holdout, fresh = (part.reset_index(drop=True) for part in (rows[:size], rows[size:-size], rows[-size:]))
        return cls(
            train, holdout, fresh, Preparation.fit(train, infer_schema(rows, TableOptions(columns=columns))), rng
        )

    def failures(self, synthetic: pd.DataFrame, skip: Iterable[str] = ()) -> set[str]:
        real = self.preparation.encode(self.train), self.preparation.encode(self.holdout)
        evidence = Evidence("table", self.preparation, *real, synthetic, None, None, None, seed=0, n_jobs=None)
        checks = (run_check(definition, evidence, Limits()) for definition in CHECKS if definition.name not in skip)
        return {check.name for check in checks if not check.passed}

    def some(self, share: float) -> pd.DataFrame:
        return self.train.sample(frac=share, random_state=self.rng)

    def planted(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The fresh table with its first rows replaced, under its own keys."""
        return pd.concat([rows, self.fresh[len(rows) :]], ignore_index=True).assign(**{KEY: self.fresh[KEY]})

    def noisy(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.copy()
        for name, values in self.train.drop(columns=KEY).select_dtypes("number").items():
            moved = rows[name] + self.rng.normal(0, NOISE * values.std(), len(rows))
            moved = moved.clip(values.min(), values.max())
            rows[name] = moved.round().astype(values.dtype) if values.dtype.kind == "i" else moved
        return rows

    def edited(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One cell of each row takes another value of its column."""
        rows = rows.reset_index(drop=True)
        names = self.train.columns[self.train.nunique() > 1].drop(KEY)
        for row, name in enumerate(self.rng.choice(names, len(rows))):
            others = self.train[name][~self.train[name].isin([rows.at[row, name]])]
            rows.at[row, name] = others.iloc[self.rng.integers(len(others))]
        return rows

    def rarest(self, count: int) -> pd.DataFrame:
        """Those with the rarest labels and the most outlying numbers."""
        rarity = pd.Series(0.0, self.train.index)
        for _, values in self.train.drop(columns=KEY).items():
            if pd.api.types.is_numeric_dtype(values):
                tails = values.rank(method="max", pct=True), values.rank(method="max", pct=True, ascending=False)
                rarity -= np.log(np.minimum(*tails))
            else:
                rarity -= np.log(values.groupby(values, dropna=False).transform("size") / len(values))
        return self.train.loc[rarity.nlargest(count).index]

    def most_extreme(self, count: int) -> pd.DataFrame:
        """Those furthest from the mean, in standard scores."""
        numbers = self.train.drop(columns=KEY).select_dtypes("number")
        return self.train.loc[((numbers - numbers.mean()) / numbers.std()).pow(2).sum(axis=1).nlargest(count).index]

    def shuffled(self) -> pd.DataFrame:
        return self.fresh.apply(lambda values: values.sample(frac=1, random_state=self.rng, ignore_index=True))


CASES: dict[str, Callable[[Trial], pd.DataFrame]] = {
    FRESH: lambda trial: trial.fresh,
    "full copy": lambda trial: trial.train,
    "new keys": lambda trial: trial.planted(trial.train),
    "noisy copy": lambda trial: trial.planted(trial.noisy(trial.train)),
    "1% copied": lambda trial: trial.planted(trial.some(0.01)),
    "2% noisy": lambda trial: trial.planted(trial.noisy(trial.some(0.02))),
    "2% edited": lambda trial: trial.planted(trial.edited(trial.some(0.02))),
    "2% both": lambda trial: trial.planted(trial.edited(trial.noisy(trial.some(0.02)))),
    "50 rarest": lambda trial: trial.planted(trial.rarest(50)),
    "50 extreme": lambda trial: trial.planted(trial.most_extreme(50)),
    "shuffled": lambda trial: trial.shuffled(),
    "repeated": lambda trial: trial.planted(trial.fresh.iloc[trial.fresh.index % 20]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, help="use at most this many rows of each table")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--skip", nargs="+", default=[], choices=[definition.name for definition in CHECKS])
    given = parser.parse_args()
    tables = {table.name: table for size in ("big", "small") for table in paper_tables(given.data, size)}
    blocked = []
    for name in given.tables:
        for seed in range(given.seeds):
            trial = Trial.of(tables[name], seed, given.rows)
            failures = {case: trial.failures(CASES[case](trial), given.skip) for case in given.cases}
            if failures.get(FRESH):
                print(f"False alarm on {name}, seed {seed}: {', '.join(sorted(failures[FRESH]))}")
            blocked.append({"table": name} | {case: bool(failed) for case, failed in failures.items()})
    shares = pd.DataFrame(blocked).groupby("table").mean()
    shares.loc["all"] = shares.mean()
    print("Share of trials blocked", shares.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
