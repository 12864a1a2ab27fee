"""Judges one table's final files."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pandas import DataFrame

from xgen_core.gate.evidence import Evidence
from xgen_core.gate.exposure import judge_exposure
from xgen_core.gate.judge import judge
from xgen_core.gate.limits import MIN_HOLDOUT_SUBJECTS
from xgen_core.gate.soundness import MIN_SYNTHETIC_ROWS
from xgen_core.gate.suites import draft_suite
from xgen_core.gate.verdict import Check, Verdict
from xgen_core.metrics.rows import subject_count
from xgen_core.release.exposure import Past
from xgen_core.release.files import private_file
from xgen_core.release.prepared import Prepared, load_rows
from xgen_core.release.run import Run
from xgen_core.release.spec import Spec
from xgen_core.report.aggregates import summarise
from xgen_core.report.charts import TableCharts
from xgen_core.tables.encoded import Integers
from xgen_core.tables.writers import read_parquet, read_written


@dataclass(frozen=True)
class JudgedTable:
    verdict: Verdict
    suite: dict[str, Any]
    charts: TableCharts | None


def take_files(
    spec: Spec, run: Run, table: str, prepared: Prepared | None, public: Path
) -> tuple[DataFrame, list[Check]]:
    """Copies the table's files into the candidate, and reads them back from there. A public table isn't `prepared`."""
    parquet, *others = paths = [public / f"{table}.{suffix}" for suffix in spec.publish.formats]
    for path in paths:
        with run.needs(run.table(table).sample / path.name, "sample").open("rb") as file, private_file(path) as copy:
            shutil.copyfileobj(file, copy)
    with spec.placing_errors(table):
        if prepared is None:
            frame = read_parquet(parquet)
        else:
            train = load_rows(run, table, "train", prepared.preparation)
            frame = read_written(parquet, like=prepared.preparation.decode(train.values[:, :1]))
        return frame, [_same_rows(table, frame, path) for path in others]


def judge_table(
    spec: Spec, run: Run, table: str, prepared: Prepared, frame: DataFrame, past: Past, subjects: Integers | None
) -> JudgedTable:
    """A related table comes with its `subjects`. If it is too small to judge alone, their histories stand for it."""
    preparation, options = prepared.preparation, spec.tables[table]
    train, holdout = (load_rows(run, table, part, preparation) for part in ("train", "holdout"))
    suite = run.terms.suites.get(table) or draft_suite(table, preparation, train)
    judgeable = train.features and subject_count(holdout) >= MIN_HOLDOUT_SUBJECTS and len(frame) >= MIN_SYNTHETIC_ROWS
    alone = judgeable or not (subjects is not None and spec.graph.is_linked(table))
    kept: list[Evidence] = []
    verdict = judge(
        table,
        preparation,
        train,
        holdout,
        frame,
        limits=spec.gate,
        suite=suite,
        expected_rows=prepared.rows if subjects is None else None,
        target=options.target,
        sensitive=options.sensitive,
        shares=options.shares,
        subjects=subjects,
        only=None if alone else ("columns", "expectations"),
        seed=run.seed(table, "check"),
        keep=kept.append,
    )
    if not alone:
        return JudgedTable(verdict, suite, None)
    # A table that is blocked anyway may not even be readable.
    pooled = judge_exposure(kept[0], past.frames(table, frame.columns) if verdict.passed else (), spec.gate).checks
    return JudgedTable(Verdict(checks=[*verdict.checks, *pooled]), suite, summarise(kept[0], verdict))


def _same_rows(table: str, judged: DataFrame, path: Path) -> Check:
    same = read_written(path, like=judged).equals(judged)
    return Check(
        table=table,
        name="formats",
        title="Formats agree",
        passed=same,
        limit="the same rows",
        meaning="Every format holds the rows that were checked.",
        advice="" if same else f"{path.name} differs from the Parquet file. Run again, or publish Parquet only.",
    )
