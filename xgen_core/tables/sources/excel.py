"""Sheets of Excel and OpenDocument workbooks."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from xgen_core.errors import InputError, suggest
from xgen_core.tables.limits import check_column_count
from xgen_core.tables.sources.cells import tidy, type_columns
from xgen_core.tables.sources.frames import empty_table, spell, to_frame
from xgen_core.tables.sources.header import SAMPLE_ROWS, find_header, named_table
from xgen_core.tables.sources.numbers import Mark

_TIME_TYPES: list[tuple[set[type], pa.DataType]] = [
    ({date}, pa.date32()),
    ({date, datetime}, pa.timestamp("us")),
    ({time}, pa.time64("us")),
    ({timedelta}, pa.duration("us")),
]


def read_excel(
    path: Path, sheet: str | None, as_text: Collection[str], codes: Collection[str], decimal: Mark | None
) -> pd.DataFrame:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            found = book.get_sheet_by_name(_choose_sheet(book, sheet, str(path)), load_merged_cells=False)
            place = f'{path}, sheet "{found.name}"'
            check_column_count(found.width, place)
            rows = found.to_python()
    except CalamineError:
        raise InputError(f"{path}: the workbook is damaged or has a password. Save it again without one.") from None
    header = find_header([[spell(cell) or "" for cell in row] for row in rows[:SAMPLE_ROWS]], place)
    cells = list(zip(*rows[header:], strict=True))
    text = [tidy(pa.chunked_array([list(map(spell, column[1:]))], pa.large_string())) for column in cells]
    names = [spell(column[0]) or "" for column in cells]
    table = named_table(names, text, place)
    stored = {name.strip(): {type(cell) for cell in column[1:]} for name, column in zip(names, cells, strict=True)}
    # Stored fractions were spelled with a point above, so only typed-in text can leave the mark in doubt.
    fractional = {name.strip() for name, column in zip(names, cells, strict=True) if any(map(_is_fraction, column[1:]))}
    numeric = [name for name in table.column_names if name in fractional]
    numbers = type_columns(table.select(numeric), place, as_text=as_text, codes=codes, decimal=".")
    others = type_columns(table.drop_columns(numeric), place, as_text=as_text, codes=codes, decimal=decimal)
    columns = []
    for name in table.column_names:
        values = numbers[name] if name in numeric else others[name]
        columns.append(values if name in as_text else _restore_times(values, stored.get(name, set()) - {str}))
    return to_frame(pa.table(columns, names=table.column_names), place)


def _is_fraction(cell: object) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _choose_sheet(book: CalamineWorkbook, sheet: str | None, place: str) -> str:
    if sheet is not None:
        for name in book.sheet_names:
            if name.strip().casefold() == sheet.strip().casefold():
                return name
        raise InputError(f'{place}: there is no sheet "{sheet}". {suggest(sheet, book.sheet_names)}')
    shown = [
        each.name
        for each in book.sheets_metadata
        if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
    ]
    if len(shown) > 1:  # a cover sheet holds a line or a single column of notes
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in shown]
        tables = [each.name for each in sheets if each.height > 1 and each.width > 1]
        shown = tables or [each.name for each in sheets if each.height > 1]
    if not shown:
        raise empty_table(place)
    if len(shown) > 1:
        raise InputError(f'{place}: several sheets hold a table. Name one with "sheet". {suggest("", shown)}')
    return shown[0]


def _restore_times(values: pa.ChunkedArray, stored: set[type]) -> pa.ChunkedArray:
    """Cells stored as dates or times get that type back, unless typed-in text stands among them."""
    kind = next((kind for types, kind in _TIME_TYPES if stored and stored <= types), None)
    if kind is None:
        return values
    try:
        if pa.types.is_duration(kind):
            return pa.chunked_array([pa.array(pd.to_timedelta(values.to_pandas()))]).cast(kind)
        if pa.types.is_time(kind):
            return pa.chunked_array([[cell and time.fromisoformat(cell) for cell in values.to_pylist()]], kind)
        return values.cast(kind)
    except ValueError:
        return values
