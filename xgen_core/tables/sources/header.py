"""Finding the header among a sheet's first rows, and the table under it."""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from xgen_core.errors import InputError
from xgen_core.tables.sources.frames import check_names, empty_table

SAMPLE_ROWS = 200
_FIGURE = re.compile(r"[-+$€£(]?\d[\d.,:/ T+-]{0,40}(?:[eE][-+]?\d+)?[%€)Z]?")
Rows = Sequence[Sequence[str]]


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def find_header(rows: Rows, place: str) -> int:
    """The index of the header: the first row that spans the table. Titles and notes above it are narrower.

    >>> find_header([["Visits, 2024", ""], [], ["ward", "beds"], ["A", "12"]], "visits.csv")
    2
    """
    counts = {index: count for index, row in enumerate(rows) if (count := filled(row))}
    if not counts:
        raise empty_table(place)
    usual = sorted(counts.values())[len(counts) * 3 // 4]
    wide = [i for i, count in counts.items() if count * 2 > usual or (count == usual - 1 and not rows[i][0].strip())]
    # A wordy title can be wide too. Prefer the row that puts a name on every column of figures.
    figures = _figure_columns([rows[index] for index in wide[1:]])
    header = wide[0]
    for index in wide[:10]:
        if figures and all(column < len(rows[index]) and _is_name(rows[index][column]) for column in figures):
            if counts[index] >= usual or index == wide[0]:
                header = index
            if counts[index] >= usual:
                break
        elif len(rows[index]) >= usual and _is_record(rows[index], figures):
            break
    if figures and _is_record(rows[header], figures) and not _is_series([rows[header][column] for column in figures]):
        raise InputError(
            f"{place}: line {header + 1} holds values where the column names should be. "
            "Add a header that names every column."
        )
    return header


def _is_name(cell: str) -> bool:
    return bool(cell.strip()) and not _FIGURE.fullmatch(cell.strip()) and cell.strip().lower() not in ("na", "null")


def _is_record(row: Sequence[str], figures: list[int]) -> bool:
    cells = [row[column] for column in figures if column < len(row)]
    return len(cells) == len(figures) and filled(cells) > 0 and not any(map(_is_name, cells))


def _figure_columns(rows: Rows) -> list[int]:
    """Columns whose later cells are all numbers or dates."""
    body = rows[min(10, len(rows) // 2) :][:30]
    return [
        column
        for column in range(min(map(len, body), default=0))
        if filled(cells := [row[column] for row in body]) and not any(map(_is_name, cells))
    ]


def _is_series(cells: list[str]) -> bool:
    """Whether figures are likely to be names, as 2021, 2022 or 0, 1, 2 are."""
    names = [cell.strip() for cell in cells if cell.strip()]
    if len(names) < 2 or any(re.sub(r"\d+", "0", name) != re.sub(r"\d+", "0", names[0]) for name in names):
        return False
    if all(re.match(r"(19|20)\d\d(-|$)", name) for name in names):
        return all(a < b for a, b in pairwise(names)) and (len(names) > 2 or len(names[0]) == 4)
    return any(names == [str(start + step) for step in range(len(names))] for start in (0, 1))


def named_table(header: Sequence[str], columns: Sequence[pa.ChunkedArray], place: str) -> pa.Table:
    """The columns under their names, without empty rows, repeats of the header, or empty columns that have no name."""
    kept = [
        (cell.strip(), values)
        for cell, values in zip(header, columns, strict=True)
        if cell.strip() or values.null_count < len(values)
    ]
    if not kept:
        raise empty_table(place)
    names = [name or f"column_{position}" for position, (name, _) in enumerate(kept, 1)]
    check_names(names, place)
    table = pa.table([values for _, values in kept], names=names)
    if len(kept) == 1:
        return table
    if all(values.null_count for values in table.columns):
        table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    named = [(name, table[name]) for name, _ in kept if name]
    if len(named) > 1 and all(pc.any(pc.equal(values, name)).as_py() for name, values in named):
        repeats = reduce(pc.and_, (pc.equal(values, name) for name, values in named))
        table = table.filter(pc.invert(repeats.fill_null(False)))
    return table
