"""Finds columns that one or two others fix, such as a code's label, or a route's length."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from xgen_core.kernels import kernel
from xgen_core.tables.encoded import Integers
from xgen_core.tables.kinds.labels import Category
from xgen_core.tables.protection import Mask
from xgen_core.tables.rules.evaluation import row_codes
from xgen_core.tables.rules.language import quoted
from xgen_core.tables.rules.mining.survey import FEWEST_WITNESSES, Survey, codes_of

_MOST_PAIRED = 20
_FEWEST_PEOPLE = 3
# Rows whose key too few people share are never generated, unless it is a label with a pool for them.
_LEAST_COVERAGE, _LEAST_LABEL_COVERAGE = 0.97, 0.5
# A common label that only rare codes have is lost when they are redrawn.
_MOST_LOST = 0.1


def mine_dependencies(survey: Survey) -> list[str]:
    """The finest key is tried first, so that a town fixes both its county and its state."""
    names = survey.names
    if len(names) < 2:
        return []
    codes = np.array([codes_of(survey.sample[name].values) for name in names])
    sizes = codes.max(axis=1) + 1
    # Of a code and its label, the key is the one with no pool, since a pool fixes nothing.
    finest = np.lexsort(([_has_pool(survey, name) for name in names], -sizes)).tolist()
    usable = [at for at in finest if not _is_public(survey, names[at])]
    pairable = sorted(at for at in usable if sizes[at] <= codes.shape[1] // 10 and names[at] not in survey.given)[
        :_MOST_PAIRED
    ]
    given = {at for at, name in enumerate(names) if name in survey.given}
    found: dict[int, tuple[int, ...]] = {}
    for key in [(at,) for at in usable] + list(combinations(pairable, 2)):
        if found.keys() & key:
            continue
        key_codes = codes[key[0]] if len(key) == 1 else codes_of(codes[key[0]] * sizes[key[1]] + codes[key[1]])
        taken = {*given, *found, *key, *(at for other in found.values() for at in other)}
        candidates = [at for at in np.flatnonzero(_seem_fixed(codes, key_codes)).tolist() if at not in taken]
        # What follows from a key's being null alone is a rule about nulls.
        filled = ~np.isnan([survey.sample[names[at]].values for at in key]).any(axis=0) if candidates else None
        candidates = [at for at in candidates if len(np.unique(codes[at][filled])) > 1]
        if not candidates:
            continue
        shared = _shared_rows(survey, [names[at] for at in key])
        if shared.mean() < _LEAST_COVERAGE:
            candidates = [
                at
                for at in candidates
                if len(key) == 1 and _spares_rare_keys(survey, names[at], names[key[0]], shared, sizes[at] / sizes[key])
            ]
        found |= {at: key for at in candidates if survey.holds(_rule(names, at, key))}
    return [_rule(names, fixed, key) for fixed, key in found.items()]


def _rule(names: list[str], fixed: int, key: tuple[int, ...]) -> str:
    return f"{quoted(names[fixed])} fixed by {', '.join(quoted(names[at]) for at in key)}"


def _is_public(survey: Survey, name: str) -> bool:
    column = survey.sample[name].column
    return column is not None and bool(column.source.public)


def _has_pool(survey: Survey, name: str) -> bool:
    return isinstance(column := survey.sample[name].column, Category) and column.pooled


def _shared_rows(survey: Survey, key: list[str]) -> Mask:
    # An engine often misses a pair that few rows have, and throwing those rows away would skew the rest.
    least = max(survey.people.min_count, _FEWEST_PEOPLE if len(key) == 1 else FEWEST_WITNESSES)
    codes = row_codes([survey.terms[name] for name in key])
    return np.asarray((survey.people.holders(codes, int(codes.max()) + 1) >= least)[codes])


def _spares_rare_keys(survey: Survey, name: str, key: str, shared: Mask, fineness: float) -> bool:
    """Whether the rule can hold though many keys are rare. Those are pooled, or redrawn along with their labels."""
    if _has_pool(survey, key):
        return bool(shared.mean() >= _LEAST_LABEL_COVERAGE or fineness == 1)
    people, labels = survey.people, codes_of(survey.terms[name].values)
    if people.min_count < _FEWEST_PEOPLE or not all(
        isinstance(survey.terms[it].column, Category) for it in (name, key)
    ):
        return False
    lost = people.holders(labels, int(labels.max()) + 1) >= people.min_count
    lost[labels[shared]] = False
    return bool(lost[labels].mean() <= _MOST_LOST)


@kernel
def _seem_fixed(codes: Integers, key: Integers) -> NDArray[np.bool_]:
    """Whether each column agrees between all rows with the same key, though it often differs between others."""
    rows = len(key)
    last, before = np.full(rows, -1), np.empty(rows, np.int64)
    for row in range(rows):
        before[row], last[key[row]] = last[key[row]], row
    seem = np.zeros(len(codes), np.bool_)
    for column in range(len(codes)):
        values, row, by_chance = codes[column], 0, 0
        while row < rows and (before[row] < 0 or values[row] == values[before[row]]):
            by_chance += before[row] >= 0 and values[row] != values[(row * 7919 + rows // 2) % rows]
            row += 1
        seem[column] = row == rows and by_chance >= 2 * FEWEST_WITNESSES
    return seem
