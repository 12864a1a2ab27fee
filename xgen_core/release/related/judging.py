"""Judges a release's related tables together."""

from collections.abc import Mapping

import pandas as pd

from xgen_core.gate.related import RelatedEvidence, judge_database
from xgen_core.gate.verdict import Check
from xgen_core.release.prepared import load_arrays, load_layout, load_rows
from xgen_core.release.related.preparing import with_subject_tables
from xgen_core.release.run import Run
from xgen_core.release.spec import Spec
from xgen_core.tables.encoded import Integers
from xgen_core.tables.relations.database import Database


def judge_related(spec: Spec, run: Run, frames: Mapping[str, pd.DataFrame]) -> tuple[dict[str, Integers], list[Check]]:
    """Each confidential table's synthetic subjects, and the checks that span tables."""
    graph = spec.graph
    layouts = {table: load_layout(run, table) for table in graph.private}
    named = {table: subject for table, layout in layouts.items() if (subject := layout.own.table_schema.subject)}
    database = Database(graph, with_subject_tables(spec, frames), named)
    evidence = RelatedEvidence(
        synthetic=database,
        layouts=layouts,
        train={table: load_rows(run, table, "train", layout.own) for table, layout in layouts.items()},
        holdout={table: load_rows(run, table, "holdout", layout.own) for table, layout in layouts.items()},
        train_parents={
            link: rows
            for table in layouts
            for link, rows in zip(graph.parents(table), load_arrays(run, table, "links", "prepare"), strict=True)
        },
        published=set(spec.tables),
    )
    checks = judge_database(evidence, spec.gate, run.seed(min(spec.tables), "check related"))
    return database.subjects if layouts else {}, checks
