"""The gate, for a synthetic table from any generator."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from xgen_core.errors import InputError, suggest
from xgen_core.gate.judge import judge
from xgen_core.gate.limits import Limits
from xgen_core.gate.verdict import Check, Verdict
from xgen_core.tables.options import MIN_COUNT, ColumnOptions, TableOptions
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.schema import infer_schema


@dataclass(frozen=True)
class Evaluation:
    """`evaluation["dcr"]` is one check, with its value, interval and limit."""

    verdict: Verdict

    @property
    def passed(self) -> bool:
        return self.verdict.passed

    @property
    def scores(self) -> dict[str, float | None]:
        return {check.name: check.value for check in self.verdict.checks}

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.verdict.checks}[name]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"Evaluation(passed={self.passed}, failed={[check.name for check in self.verdict.failures]})"


def evaluate(
    train: pd.DataFrame,
    holdout: pd.DataFrame,
    synthetic: pd.DataFrame,
    *,
    target: str | None = None,
    subject: str | None = None,
    categorical: Iterable[str] | None = None,
    min_count: int = MIN_COUNT,
    random_state: int = 0,
) -> Evaluation:
    """Judges `synthetic` by the default gate. `holdout` holds real subjects that the generator never saw."""
    _require_comparable(train, holdout, synthetic, target)
    if min_count < 1:
        raise InputError("min_count: must be at least 1, which turns protection off.")
    names = [categorical] if isinstance(categorical, str) else [] if categorical is None else categorical
    columns = {str(name): ColumnOptions(kind="category") for name in names}
    # Joined, so that both parts get one type for each column.
    real = pd.concat([train, holdout[train.columns]], ignore_index=True)
    schema = infer_schema(real, TableOptions(columns=columns, subject=subject, min_count=min_count, mined_rules=False))
    if subject is not None and holdout[subject].dropna().isin(train[subject]).any():
        raise InputError(f'holdout: some subjects in "{subject}" are also in train. Split the table by subject.')
    train, holdout = real.iloc[: len(train)], real.iloc[len(train) :].reset_index(drop=True)
    preparation = Preparation.fit(train, schema)
    verdict = judge(
        "table",
        preparation,
        preparation.encode(train),
        preparation.encode(holdout),
        synthetic,
        limits=Limits(),
        suite=None,
        expected_rows=None,
        target=target,
        seed=random_state,
    )
    return Evaluation(verdict)


def _require_comparable(train: object, holdout: object, synthetic: object, target: str | None) -> None:
    frames: dict[str, pd.DataFrame] = {"train": train, "holdout": holdout, "synthetic": synthetic}
    for name, frame in frames.items():
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{name}: expected a pandas DataFrame, not {type(frame).__name__}.")
        if name != "synthetic" and frame.empty:
            raise InputError(f"{name}: the table is empty. Give it real rows.")
        if name != "synthetic" and not frame.columns.is_unique:
            raise InputError(f"{name}: two columns have the same name. Rename one.")
    columns = frames["train"].columns
    if missing := [name for name in columns if name not in frames["holdout"].columns]:
        raise InputError(f'holdout: the column "{missing[0]}" is missing. Give it the same columns as train.')
    if target is not None and target not in columns:
        raise InputError(f'target: train has no column "{target}". {suggest(target, columns)}')
