"""Keeps a code and its labels in step where protection redraws the code."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xgen_core.tables.encoded import Floats, Integers
from xgen_core.tables.kinds.base import Redraw
from xgen_core.tables.kinds.labels import Category
from xgen_core.tables.kinds.storage import Learned
from xgen_core.tables.rules.language import parse
from xgen_core.tables.rules.terms import Terms


class Pairing(Learned):
    """For each column that `key` fixes, finest first, the code that goes with each of the key's common labels."""

    key: str
    codes: dict[str, list[int]]

    def redraw(self, values: Floats, key: int, fixed: list[int], redraw: Redraw, hashes: NDArray[np.uint64]) -> None:
        """A rare key becomes a common one that has the row's label, or failing that any, and then takes its labels."""
        tables = [np.array(codes) for codes in self.codes.values()]
        weights, picked = np.array(redraw.weights), np.full(len(redraw.rows), -1)
        anything = np.zeros(len(weights)), np.zeros(len(picked))
        for codes, labels in [*zip(tables, values[fixed][:, redraw.rows], strict=True), anything]:
            order = np.argsort(codes, kind="stable")
            below = np.cumsum([0, *weights[order]])
            start = below[np.searchsorted(codes[order], labels)]
            width = below[np.searchsorted(codes[order], labels, "right")] - start
            rows = (picked < 0) & (width > 0)
            picks = start[rows] + (hashes[rows] % width[rows].astype(np.uint64)).astype(np.int64)
            picked[rows] = order[np.searchsorted(below, picks, "right") - 1]
        values[key, redraw.rows] = picked
        for place, codes in zip(fixed, tables, strict=True):
            values[place, redraw.rows] = codes[picked]


def learn_pairings(rules: Sequence[str], terms: Terms) -> list[Pairing]:
    found: dict[str, dict[str, list[int]]] = {}
    for rule in map(parse, rules):
        if rule.operation == "fixed" and len(rule.parts) == 2:
            name, key = rule.columns()
            if codes := _codes_by_key(terms, name, key):
                found.setdefault(key, {})[name] = codes
    return [
        Pairing(key=key, codes=dict(sorted(codes.items(), key=lambda it: -len(set(it[1])))))
        for key, codes in found.items()
    ]


def _codes_by_key(terms: Terms, name: str, key: str) -> list[int]:
    """Only where all who have a common key agree, so that each pair is as widely shared as its key."""
    column, key_column = terms[name].column, terms[key].column
    if not (isinstance(column, Category) and isinstance(key_column, Category)):
        return []
    if key_column.pooled or key_column.source.public:
        return []
    keys, codes = _codes(terms, key_column), _codes(terms, column)
    common = (keys >= 0) & (keys < len(key_column.labels))
    by_key = np.full(len(key_column.labels), -1)
    by_key[keys[common]] = codes[common]
    return by_key.tolist() if (by_key >= 0).all() and (by_key[keys[common]] == codes[common]).all() else []


def _codes(terms: Terms, column: Category) -> Integers:
    """Negative where the label is to be redrawn."""
    cells = terms.cells(column.source.name)
    codes = np.empty((1, len(cells)))
    column.encode(cells, codes)
    return np.asarray(codes[0], np.int64)
