"""Finds columns that stay the same in one subject's rows, such as their sex and date of birth."""

from collections.abc import Sequence

import numpy as np

from xgen_core.tables.protection import People
from xgen_core.tables.rules.evaluation import first_rows
from xgen_core.tables.rules.language import quoted
from xgen_core.tables.rules.mining.survey import SAMPLE_ROWS, Survey, codes_of

# Changes as a share of those that strangers' rows show.
_MOST_CHANGES = 0.03


def mine_constants(survey: Survey, group: Sequence[str], details: Sequence[str], *, exactly: bool) -> list[str]:
    """`group` is the key that a subject's rows share. `details` are identifiers that are tried besides.

    Unless `exactly`, nulls and a few changes are let pass: one mistyped sex shouldn't give every new subject two.
    """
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
        own, eldest = np.split(codes_of(values := pairs[name].values), 2)
        known = ~np.isnan(values[: len(rows)] + values[len(rows) :])
        for compared in np.ones(len(rows), np.bool_), known:
            by_chance = own[compared] != np.roll(eldest[compared], 1)
            changes = np.count_nonzero(own[compared] != eldest[compared])
            if changes <= _MOST_CHANGES * by_chance.sum() and people.take(compared).enough(by_chance):
                rules.append(f"{quoted(name)} fixed by {', '.join(map(quoted, group))}")
                break
    return [rule for rule in rules if not exactly or survey.holds(rule)]
