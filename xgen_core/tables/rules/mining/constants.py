"""Finds columns that never change within one subject's rows, such as their sex and date of birth."""

from collections.abc import Sequence

import numpy as np

from xgen_core.tables.protection import People
from xgen_core.tables.rules.evaluation import first_rows
from xgen_core.tables.rules.language import quoted
from xgen_core.tables.rules.mining.survey import SAMPLE_ROWS, Survey, codes_of


def mine_constants(survey: Survey, group: Sequence[str], details: Sequence[str]) -> list[str]:
    """`group` is the key that a subject's rows share. `details` are identifiers that are tried besides."""
    if not group:
        return []
    keys = [survey.terms[name] for name in group]
    first = first_rows(keys)
    rows = np.flatnonzero((first != np.arange(len(first))) & ~np.isnan([it.values for it in keys]).any(axis=0))
    rows = np.random.default_rng(0).choice(rows, min(len(rows), SAMPLE_ROWS), replace=False)
    pairs = survey.terms.take(np.concatenate([rows, first[rows]]))
    people = People(survey.people.subjects[rows], survey.sampled_people.min_count, survey.people.repeated)
    rules = []
    for name in (*survey.names, *details) if len(rows) else ():
        own, eldest = np.split(codes_of(pairs[name].values), 2)
        # It is evidence only where strangers would differ.
        if (own == eldest).all() and people.enough(own != np.roll(eldest, 1)):
            rules.append(f"{quoted(name)} fixed by {', '.join(map(quoted, group))}")
    return [rule for rule in rules if survey.holds(rule)]
