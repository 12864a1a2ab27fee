"""Encoded columns side by side, from which the flat table that a child is learned or drawn from is put together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from xgen_core.tables.encoded import Floats, Integers
from xgen_core.tables.kinds.base import ColumnSchema
from xgen_core.tables.kinds.identifiers import Identifier
from xgen_core.tables.kinds.numbers import Float
from xgen_core.tables.kinds.scale import Scale
from xgen_core.tables.kinds.storage import Storage, cells_of
from xgen_core.tables.rules.terms import Terms

_FLOATS = Storage.of(pd.Series([0.0]), pa.array([0.0]))


@dataclass(frozen=True)
class Piece:
    """One column. `cells` are its real, unprotected ones, where rules are to be mined from it."""

    column: Any
    values: Floats
    cells: pa.Array | None = None

    @property
    def name(self) -> str:
        return str(self.column.source.name)

    def named(self, name: str) -> "Piece":
        source = self.column.source.model_copy(update={"name": name, "label": None})
        return Piece(self.column.model_copy(update={"source": source}), self.values, self.cells)

    def take(self, rows: Integers) -> "Piece":
        """A negative row is blank."""
        blank = [max(feature.null_code, 0) if feature.categorical else np.nan for feature in self.column.features()]
        values = np.column_stack([self.values, blank]).take(rows.clip(-1), axis=1)
        return Piece(
            self.column, values, None if self.cells is None else self.cells.take(pa.array(rows, mask=rows < 0))
        )


Block = list[Piece]


def pieces(columns: list[Any], values: Floats, frame: pd.DataFrame | None = None) -> Block:
    bounds = np.cumsum([len(column.features()) for column in columns])
    return [
        Piece(
            column,
            own,
            cells_of(frame[column.source.name]) if frame is not None and column.source.name in frame else None,
        )
        for column, own in zip(columns, np.split(values, bounds[:-1]), strict=False)
    ]


def plain(name: str, values: Any, low: float, high: float, whole: bool = True) -> Piece:
    """A number that is no source column, such as a row's place among its siblings."""
    source = ColumnSchema(name=name, kind="float", storage=_FLOATS, reason="derived")
    scale = Scale(low=low, high=high, multiple=int(whole))
    return Piece(
        Float(source=source, markers=[], empty=False, scale=scale), scale.snap(np.asarray(values, np.float64))[None]
    )


def seen_as(prefix: str, block: Block) -> Block:
    """As a child or the next sibling sees it: modelled columns only, under names such as `patients.born`."""
    return [piece.named(f"{prefix}.{piece.name}") for piece in block if not isinstance(piece.column, Identifier)]


def take(block: Block, rows: Integers) -> Block:
    return [piece.take(rows) for piece in block]


def distinct(block: Block) -> Block:
    """An ancestor that two paths lead to counts once."""
    first: dict[str, Piece] = {}
    for piece in block:
        first.setdefault(piece.name, piece)
    return list(first.values())


def stacked(block: Block, rows: int) -> Floats:
    return np.vstack([np.zeros((0, rows)), *(piece.values for piece in block)])


def real_terms(block: Block) -> Terms:
    """The columns that have their cells, as rules read them."""
    real = {piece.name: piece for piece in block if piece.cells is not None}
    return Terms({name: piece.column for name, piece in real.items()}, lambda name: real[name].cells)
