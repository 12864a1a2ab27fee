"""How often the gate blocks planted leaks and fresh real rows: python -m benchmarks.calibration DATA --seeds N"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.measuring import show
from benchmarks.tables import Table, paper_tables
from xgen_core.gate.checks import CHECKS
from xgen_core.gate.evidence import Evidence
from xgen_core.gate.judge import run_check
from xgen_core.gate.limits import Limits
from xgen_core.tables.encoded import Encoded
from xgen_core.tables.options import ColumnOptions, TableOptions
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.schema import infer_schema

TABLES = "adult", "bank", "california", "default", "nmes", "wine_quality_white"
ROWS = 9_000
KEY = "row_key"
# In standard deviations.
NOISE = 0.02
FRESH = "fresh rows"
GATED = {definition.name: definition for definition in CHECKS if getattr(Limits(), definition.name, True)}
# Fresh rows face every gated check. A fault faces these, cheapest first, so its rate is the least that the gate gives.
AGAINST_FAULTS = "collapse", "exact_copies", "lost_dependence", "near_copies", "membership", "unusual_copies"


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
        # As in `evaluate`: only xgen's own output is held to mined rules, which real rows can break.
        schema = infer_schema(rows, TableOptions(columns=columns, mined_rules=False))
        return cls(train, holdout, fresh, Preparation.fit(train, schema), rng)

    @cached_property
    def real(self) -> tuple[Encoded, Encoded]:
        return self.preparation.encode(self.train), self.preparation.encode(self.holdout)

    def failures(self, synthetic: pd.DataFrame, names: Iterable[str]) -> Iterator[str]:
        """Lazily, so that a caller can stop at the first."""
        train, holdout = self.real
        evidence = Evidence(
            table="table", preparation=self.preparation, train=train, holdout=holdout, frame=synthetic, seed=0, n_jobs=1
        )
        return (name for name in names if not run_check(GATED[name], evidence, Limits()).passed)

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

    @cached_property
    def numbers(self) -> np.ndarray:
        """The training rows in standard scores, with a column for each label."""
        return scale(pd.get_dummies(self.train.drop(columns=KEY), dtype=float).to_numpy(float))

    # The gate ranks unusual people by neither of these measures.
    def most_isolated(self, count: int) -> pd.DataFrame:
        forest = IsolationForest(n_estimators=30, random_state=self.rng.integers(2**31)).fit(self.numbers)
        return self.train.iloc[np.argsort(forest.score_samples(self.numbers))[:count]]

    def most_distant(self, count: int) -> pd.DataFrame:
        """By Mahalanobis distance, which also finds odd combinations of ordinary values."""
        precision = np.linalg.pinv(np.cov(self.numbers.T), 1e-9, hermitian=True)
        return self.train.iloc[np.argsort(-((self.numbers @ precision) * self.numbers).sum(axis=1))[:count]]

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
    "50 isolated": lambda trial: trial.planted(trial.most_isolated(50)),
    "50 distant": lambda trial: trial.planted(trial.most_distant(50)),
    "shuffled": lambda trial: trial.shuffled(),
    "repeated": lambda trial: trial.planted(trial.fresh.iloc[trial.fresh.index % 20]),
}


def first_failure(trial: Trial, case: str) -> str | None:
    return next(trial.failures(CASES[case](trial), GATED if case == FRESH else AGAINST_FAULTS), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=ROWS, help="use at most this many rows of each table")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    given = parser.parse_args()
    tables = {table.name: table for size in ("big", "small") for table in paper_tables(given.data, size)}
    shares = {}
    for name in given.tables:
        start, blocked = process_time(), []
        for seed in range(given.seeds):
            trial = Trial.of(tables[name], seed, given.rows)
            first = {case: first_failure(trial, case) for case in given.cases}
            if first.get(FRESH):
                print(f"False alarm on {name}, seed {seed}: {first[FRESH]}")
            blocked.append({case: failed is not None for case, failed in first.items()})
        shares[name] = pd.DataFrame(blocked).mean()
        print(f"{name}, {process_time() - start:.0f} CPU s: {shares[name].round(2).to_dict()}", flush=True)
    show("Share of trials blocked", pd.DataFrame(shares).assign(all=lambda table: table.mean(axis=1)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
