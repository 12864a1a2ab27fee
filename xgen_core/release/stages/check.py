"""Check: judge the final files, and seal them with the reports and the verdict as a candidate."""

import platform
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xgboost
from pandas import DataFrame

from xgen_core.gate.evidence import Evidence as GateEvidence
from xgen_core.gate.exposure import judge_exposure
from xgen_core.gate.judge import judge
from xgen_core.gate.suites import draft_suite
from xgen_core.gate.verdict import Check, Verdict
from xgen_core.release.candidate import EVIDENCE, PUBLIC, REPORT, TERMS, Candidate, Evidence, describe
from xgen_core.release.changes import changes_between, weaker_settings
from xgen_core.release.choosing import Choice
from xgen_core.release.exposure import Past, save_subjects
from xgen_core.release.files import private_file, private_folder, remove, scratch, write_private
from xgen_core.release.ledger import Judged, Ledger
from xgen_core.release.offers import offer_again, offer_of
from xgen_core.release.prepared import Prepared, load_arrays, load_prepared, load_rows
from xgen_core.release.run import Run
from xgen_core.release.spec import Spec
from xgen_core.report.aggregates import summarise
from xgen_core.report.charts import TableCharts
from xgen_core.report.context import EngineTrial, ReportContext
from xgen_core.report.html import render_report
from xgen_core.tables.writers import read_written

_LIBRARIES = ("xgen", "faker", "great-expectations", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")


@dataclass(frozen=True)
class _JudgedTable:
    verdict: Verdict
    suite: dict[str, Any]
    charts: TableCharts


def check(spec: Spec, run: Run) -> Candidate:
    """Returns the candidate whether it passed or was blocked."""
    run.hold(spec)
    if not run.digest():
        with scratch(run.work) as draft:
            _assemble(spec, run, draft)
            _enter(spec, run, draft)
    run.discard_work()
    return run.candidate()


def _assemble(spec: Spec, run: Run, draft: Path) -> None:
    tables = {table: load_prepared(run, table) for table in sorted(spec.tables)}
    past, draws = Past(spec), {table: load_arrays(run, table, "draws", "prepare")[0] for table in tables}
    judged = {
        table: _judge_table(spec, run, table, prepared, draft / PUBLIC, past) for table, prepared in tables.items()
    }
    exposure = {table: past.exposure(table, it.verdict, draws[table]) for table, it in judged.items()}
    save_subjects(draws, draft)
    extraction = run.extraction()
    previous = Candidate.of(spec, extraction.previous) if extraction.previous else None
    choices = {table: Choice.load(run.needs(run.table(table).choice, "train")) for table in tables}
    context = ReportContext(
        release=spec.name,
        verdict=Verdict.combine(it.verdict for it in judged.values()),
        weakened=[*weaker_settings(spec), *(line for prepared in tables.values() for line in prepared.weakened)],
        spec_changes=changes_between(previous.terms, run.terms) if previous else [],
        previous=previous.verdict if previous else None,
        notes=[
            note for table, prepared in tables.items() for note in (*prepared.notes, _choice(table, choices[table]))
        ],
        exposure={table: it for table, it in exposure.items() if it},
        trials={
            table: [EngineTrial.model_validate(trial, from_attributes=True) for trial in choice.trials]
            for table, choice in choices.items()
        },
    )
    charts = {table: it.charts for table, it in judged.items()}
    write_private(draft / REPORT, render_report(context, "approver", charts).encode())
    write_private(draft / PUBLIC / REPORT, render_report(context, "recipient", charts).encode())
    run.terms.save(draft / TERMS)
    Evidence(
        inputs=extraction.inputs,
        previous=extraction.previous,
        context=context,
        drafted_suites={table: it.suite for table, it in judged.items() if table not in run.terms.suites},
        recipients_verdict=context.verdict.for_recipients(),
        libraries={"python": platform.python_version(), "xgboost": xgboost.__version__}
        | {name: version(name) for name in _LIBRARIES},
    ).save(draft / EVIDENCE)


def _choice(table: str, choice: Choice) -> str:
    return f"{table}: The engine is {choice.engine}, {choice.reason}."


def _judge_table(spec: Spec, run: Run, table: str, prepared: Prepared, public: Path, past: Past) -> _JudgedTable:
    parquet, *others = paths = [public / f"{table}.{suffix}" for suffix in spec.publish.formats]
    for path in paths:
        with run.needs(run.table(table).sample / path.name, "sample").open("rb") as file, private_file(path) as copy:
            shutil.copyfileobj(file, copy)
    preparation = prepared.preparation
    train, holdout = (load_rows(run, table, part, preparation) for part in ("train", "holdout"))
    suite = run.terms.suites.get(table) or draft_suite(table, preparation, train)
    with spec.placing_errors(table):
        synthetic = read_written(parquet, like=preparation.decode(train.values[:, :1]))
        agreement = [_same_rows(table, synthetic, path) for path in others]
    kept: list[GateEvidence] = []
    verdict = judge(
        table,
        preparation,
        train,
        holdout,
        synthetic,
        limits=spec.gate,
        suite=suite,
        expected_rows=prepared.rows,
        target=spec.tables[table].target,
        sensitive=spec.tables[table].sensitive,
        shares=spec.tables[table].shares,
        seed=run.seed(table, "check"),
        keep=kept.append,
    )
    # A table that is blocked anyway may not even be readable.
    pooled = judge_exposure(kept[0], past.frames(table) if verdict.passed else (), spec.gate).checks
    return _JudgedTable(
        Verdict.combine([Verdict(checks=[*verdict.checks, *pooled]), *agreement]), suite, summarise(kept[0], verdict)
    )


def _same_rows(table: str, judged: DataFrame, path: Path) -> Verdict:
    same = read_written(path, like=judged).equals(judged)
    agreement = Check(
        table=table,
        name="formats",
        title="Formats agree",
        passed=same,
        limit="the same rows",
        meaning="Every format holds the rows that were checked.",
        advice="" if same else f"{path.name} differs from the Parquet file. Run again, or publish Parquet only.",
    )
    return Verdict(checks=[agreement])


def _enter(spec: Spec, run: Run, draft: Path) -> None:
    candidate = Candidate.of(spec, describe(draft).compute_digest())
    with run.store.lock(spec.name):
        # Another attempt, or another run on the same input, may have finished first.
        if run.digest() or offer_again(spec, run):
            return
        remove(candidate.folder)
        private_folder(candidate.folder.parent)
        draft.rename(candidate.folder)
        verdict = candidate.verdict
        failed = [f"{failure.table}: {failure.name}" for failure in verdict.failures]
        Ledger(spec).append(
            offer_of(run, candidate.digest), Judged(digest=candidate.digest, passed=verdict.passed, failed=failed)
        )
