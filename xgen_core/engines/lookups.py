"""Finds features that another one fixes, such as a code's label or a month's rate. These are looked up, not learned.

Boosters get only most such pairs right, and fewer the more labels there are.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xgen_core.kernels import kernel
from xgen_core.tables.encoded import Encoded, Floats, Integers
from xgen_core.tables.protection import People

_SCREENED_ROWS = 4096
_FEWEST_PEOPLE = 3
_FEWEST_VARIED_ROWS = 20
_LEAST_COVERAGE, _FULL_COVERAGE = 0.5, 0.995
_MOST_EXCEPTIONS = 0.02


class Lookup(NamedTuple):
    """Where the feature `key` is one of `keys`, the feature `fixed` is that place of `values`.

    Each pair is held by `min_count` subjects. Other keys, such as the pool of rare labels, are left to the engine.
    """

    key: int
    fixed: int
    keys: Floats  # in order, with infinity for null
    values: Floats
    rows: Integers
    spared: bool  # so few rows have another key that the engine needn't learn the feature at all

    def find(self, values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """What each row's key calls for, and whether it is listed."""
        keys = comparable(values[self.key])
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.values[places], self.keys[places] == keys


def comparable(values: Floats) -> Floats:
    """Null as a value that equals itself."""
    return np.where(np.isnan(values), np.inf, values)


def look_up(lookups: Sequence[Lookup], values: Floats) -> Floats:
    for lookup in lookups:
        found, listed = lookup.find(values)
        np.copyto(values[lookup.fixed], found, where=listed)
    return values


def without_fixed(table: Encoded, lookups: Sequence[Lookup]) -> Encoded:
    """The table with a constant, which costs an engine nothing, for each feature that it is spared."""
    spared = [lookup for lookup in lookups if lookup.spared]
    values = table.values.copy() if spared else table.values
    for lookup in spared:
        values[lookup.fixed] = lookup.values[lookup.rows.argmax()]
    return replace(table, values=values)


def find_lookups(table: Encoded, people: People) -> list[Lookup]:
    """The finest key is tried first, so that a town fixes both its county and its state."""
    sample = table.values[:, :: -(-len(table) // _SCREENED_ROWS)]
    codes = np.array([pd.factorize(comparable(values))[0] for values in sample], np.int64).reshape(sample.shape)
    people = replace(people, min_count=max(people.min_count, _FEWEST_PEOPLE))
    found: dict[int, Lookup] = {}
    for key in np.argsort(-codes.max(axis=1, initial=0), kind="stable").tolist():
        taken = {lookup.key for lookup in found.values()}
        for fixed in [] if key in found else np.flatnonzero(_seems_fixed(codes, key)).tolist():
            if fixed not in found and fixed not in taken and (lookup := _lookup(table, key, fixed, people)):
                found[fixed] = lookup
    return list(found.values())


@kernel
def _seems_fixed(codes: Integers, key: int) -> NDArray[np.bool_]:
    """Whether each feature differs far less between rows with the same key than between any two."""
    count = codes.shape[1]
    last, before = np.full(count, -1), np.empty(count, np.int64)
    for row in range(count):
        before[row], last[codes[key, row]] = last[codes[key, row]], row
    seems = np.zeros(len(codes), np.bool_)
    for feature in range(len(codes)):
        values, within, anywhere = codes[feature], 0, 0
        for row in range(count):
            if before[row] >= 0:
                within += values[row] != values[before[row]]
                anywhere += values[row] != values[(row * 7919 + 1) % count]
        seems[feature] = feature != key and within < (1 - _LEAST_COVERAGE) * anywhere
    return seems


def _lookup(table: Encoded, key: int, fixed: int, people: People) -> Lookup | None:
    key_codes, keys = pd.factorize(comparable(table.values[key]), sort=True)
    value_codes, values = pd.factorize(table.values[fixed], use_na_sentinel=False)
    pair_codes, pairs = pd.factorize(key_codes * len(values) + value_codes, sort=True)
    pair_keys, pair_values = np.divmod(pairs, len(values))
    rows, shared = np.bincount(pair_codes), people.holders(pair_codes, len(pairs)) >= people.min_count
    key_rows = np.bincount(pair_keys, rows)
    listed = shared & (np.bincount(pair_keys, shared) == 1)[pair_keys] & (2 * rows > key_rows[pair_keys])
    covered = rows[listed].sum()
    # A column that is nearly always one value would seem fixed by anything, so only its other rows are evidence.
    varied = covered - np.bincount(pair_values[listed], rows[listed], minlength=1).max()
    exceptions = key_rows[pair_keys[listed]].sum() - covered
    if covered < _LEAST_COVERAGE * len(table) or varied < max(_FEWEST_VARIED_ROWS, exceptions / _MOST_EXCEPTIONS):
        return None
    spared = bool(covered >= _FULL_COVERAGE * len(table))
    return Lookup(key, fixed, keys[pair_keys[listed]], values[pair_values[listed]], rows[listed], spared)
