"""Prepare: type the columns, split off the holdout and protect the rest. Nothing later sees the extract."""

from contextlib import suppress

import numpy as np
import pandas as pd

from xgen_core.errors import InputError, suggest
from xgen_core.gate.group_checks import require_modelled
from xgen_core.gate.limits import MIN_HOLDOUT_SUBJECTS
from xgen_core.release.holdout import HELD_BELOW, HOLDOUT_SHARE, subject_draws
from xgen_core.release.prepared import Prepared, save_arrays, save_prepared
from xgen_core.release.run import Run
from xgen_core.release.spec import Spec, TableSpec
from xgen_core.tables.identifiers.detection import Guess, detect
from xgen_core.tables.notes import breach_notes, preparation_notes
from xgen_core.tables.options import TableOptions
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.schema import Schema, infer_schema
from xgen_core.tables.sources.snapshot import load_frame

_SET_ASIDE = {"id": "an identifier", "pii": "a personal detail", "text": "free text"}


def prepare(spec: Spec, run: Run, table: str) -> None:
    run.hold(spec)
    files = run.table(table)
    if not run.digest() and not files.prepared.exists():
        run.extraction()
        frame = load_frame(run.needs(files.extract, "extract"))
        with spec.placing_errors(table):
            _prepare(run, table, spec.tables[table], frame)
    files.extract.unlink(missing_ok=True)


def _prepare(run: Run, table: str, options: TableSpec, source: pd.DataFrame) -> None:
    # A database returns rows in any order, and the same rows must give the same release.
    order = np.argsort(pd.util.hash_pandas_object(source, index=False).to_numpy(), kind="stable")
    frame = source.take(order).reset_index(drop=True)
    try:
        schema = infer_schema(frame, options)
    except InputError:
        infer_schema(source, options)  # The same error, with the row number that the user sees.
        raise
    _require_usable_target(options.target, schema)
    require_modelled(options.sensitive, schema)
    draws = subject_draws(frame, schema, run.store.secret())
    train, holdout = (frame[rows].reset_index(drop=True) for rows in (draws >= HELD_BELOW, draws < HELD_BELOW))
    _require_enough(frame, holdout, schema.subject)
    preparation = Preparation.fit(train, schema)
    notes = (*run.extraction().notes[table], *preparation_notes(preparation), *breach_notes(preparation, frame))
    prepared = Prepared(
        preparation=preparation,
        rows=options.rows or len(frame),
        weakened=[f"tables.{table}.{line}" for line in _overridden_guesses(frame, options, schema)],
        notes=[f"{table}: {note}" for note in notes],
    )
    save_arrays(run, table, "draws", np.unique(draws[draws >= HELD_BELOW]))
    save_prepared(run, table, prepared, preparation.encode(train), preparation.encode(holdout))


def _require_usable_target(target: str | None, schema: Schema) -> None:
    kinds = {column.name: column.kind for column in schema.columns}
    if target and target not in kinds:
        raise InputError(f"target: the source has no such column. {suggest(target, kinds)}")
    if target and kinds[target] in _SET_ASIDE:
        raise InputError(f"target: is {_SET_ASIDE[kinds[target]]}, which is never modelled. Choose another column.")


def _require_enough(frame: pd.DataFrame, holdout: pd.DataFrame, subject: str | None) -> None:
    def count(rows: pd.DataFrame) -> int:
        return int(rows[subject].nunique() + rows[subject].isna().sum()) if subject else len(rows)

    if count(holdout) < MIN_HOLDOUT_SUBJECTS:
        unit, needed = f'subjects (by "{subject}")' if subject else "rows", round(MIN_HOLDOUT_SUBJECTS / HOLDOUT_SHARE)
        raise InputError(
            f"too small to check: of its {count(frame):,} {unit}, {count(holdout)} are held out and the gate needs "
            f"{MIN_HOLDOUT_SUBJECTS}. That takes about {needed} in all, and {needed * 13 // 10} to be sure. "
            "Add data, or use `xgen synth`, which has no gate."
        )


def _overridden_guesses(frame: pd.DataFrame, options: TableSpec, schema: Schema) -> list[str]:
    lines = []
    for column in schema.columns:
        declared = column.name in options.columns and column.kind not in _SET_ASIDE
        if declared and (guess := _guess(frame, column.name)):
            lines.append(
                f"columns.{column.name}: modelled as {column.kind}, though it looks like "
                f"{_SET_ASIDE[guess.kind]} ({guess.reason})"
            )
    if options.subject and schema.other_subjects and frame[options.subject].is_unique:
        lines.append(f'subject: each row counts as a person, though "{schema.other_subjects[0]}" repeats')
    return lines


def _guess(frame: pd.DataFrame, name: str) -> Guess | None:
    """The detection that would have applied had nothing been declared. Dates, for one, are read before it."""
    guess = detect(name, frame[name])
    with suppress(InputError):
        if guess and infer_schema(frame[[name]], TableOptions()).columns[0].kind not in _SET_ASIDE:
            return None
    return guess
