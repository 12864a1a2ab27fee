"""A column's kind and format, from its declaration, its stored type or its text."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xgen_core.tables.kinds.base import column_error
from xgen_core.tables.kinds.codes import CODE_WORDS, FEW_CODES, name_words
from xgen_core.tables.kinds.number_text import NumberFormat, guess_number_format
from xgen_core.tables.kinds.storage import distinct, is_number, is_text
from xgen_core.tables.options import IDENTIFIER_KINDS, LABEL_KINDS, NUMBER_KINDS, ColumnOptions, Kind
from xgen_core.tables.protection import Mask

SAMPLE = 500
# Up to this share of rows may be mistyped. Like any other rare label, such a cell never leaves protection.
MISTYPED_SHARE = 0.01


@dataclass(frozen=True)
class Reading:
    kind: Kind
    reason: str
    format: str | None = None
    fake: str | None = None


def stored_reading(type_: pa.DataType) -> Reading:
    tests: dict[Kind, bool] = {
        "boolean": pa.types.is_boolean(type_),
        "integer": pa.types.is_integer(type_),
        "float": pa.types.is_floating(type_),
        "decimal": pa.types.is_decimal(type_),
        "date": pa.types.is_date(type_),
        "timestamp": pa.types.is_timestamp(type_),
        "time": pa.types.is_time(type_),
        "duration": pa.types.is_duration(type_),
    }
    for kind, matches in tests.items():
        if matches:
            return Reading(kind, "its stored type")
    if is_text(type_) or pa.types.is_null(type_):
        return Reading("category", "labels")
    return Reading("text", "binary or nested values, which could hold anything")


def declared_reading(name: str, cells: pa.Array, declared: ColumnOptions) -> Reading | None:
    """What the user declared, checked against the cells. None if that leaves the kind open."""
    kind, stored = declared.kind, stored_reading(cells.type).kind
    if kind is None and declared.fake:
        kind = "pii"
    elif kind is None and (declared.public or declared.rare == "redraw"):
        kind = "category"
    elif kind is None and declared.format:
        kind = "float" if NumberFormat.parse(declared.format) else None
    if kind is None:
        return None
    if kind in IDENTIFIER_KINDS or cells.null_count == len(cells):
        return Reading(kind, "declared", fake=declared.fake)
    if kind == "boolean" and pc.count_distinct(cells).as_py() > 2:
        raise column_error(name, "it has more than two values, so it is not a boolean. Declare `kind: category`.")
    if (kind in LABEL_KINDS and stored != "text") or (kind in NUMBER_KINDS and is_number(cells.type)):
        return Reading(kind, "declared")
    if kind in NUMBER_KINDS and is_text(cells.type):
        return Reading(kind, "declared", _declared_number_format(name, cells, declared.format))
    raise column_error(name, f"it is stored as {stored}, which can't be read as {kind}. Declare `kind: {stored}`.")


def temporal_reading(name: str, cells: pa.Array) -> Reading | None:
    return None


def text_reading(name: str, cells: pa.Array) -> Reading | None:
    """Amounts stored as text. Digits alone could be codes, so only many values with no leading zero count."""
    if not is_text(cells.type) or CODE_WORDS.intersection(name_words(name)):
        return None
    found = cells.unique().drop_null()
    example = guess_number_format(sample_of(found)) if len(found) > FEW_CODES else None
    number_format = NumberFormat.parse(example or "")
    if not number_format or pc.any(pc.match_substring_regex(found, r"^0\d|^\pL+\d")).as_py():
        return None
    found, places = distinct(cells)
    numbers = number_format.read(found)
    if first_misfit(found, places, np.isfinite(numbers)) is not None:
        return None
    whole = (numbers == np.rint(numbers))[np.isfinite(numbers)].all() and not number_format.places
    return Reading("integer" if whole else "float", "numbers stored as text", example)


def _declared_number_format(name: str, cells: pa.Array, example: str | None) -> str:
    found, places = distinct(cells)
    example = example or guess_number_format(sample_of(found)) or "1234"
    fix = 'Set `format:` to the number 1234.5 as this column would spell it, such as "$1,234.50"'
    if not (number_format := NumberFormat.parse(example)):
        raise column_error(name, f"that is not a number format. {fix}.")
    if row := first_misfit(found, places, np.isfinite(number_format.read(found))):
        raise column_error(name, f"row {row} is not a number. {fix}, or declare `kind: category`.")
    return example


def sample_of(found: pa.Array) -> pa.Array:
    """Evenly spaced among the sorted values, so that the order of the rows doesn't matter."""
    return found.take(pc.sort_indices(found)[:: len(found) // SAMPLE + 1])


def first_misfit(found: pa.Array, places: np.ndarray, readable: Mask) -> int | None:
    """The number, from 1, of a row that shows a format to be wrong. Words such as "unknown" don't, beside values."""
    if readable.all():
        return None
    misfit = ~readable
    if is_text(found.type):
        worded = misfit & ~pc.match_substring_regex(found, r"\d").to_numpy(zero_copy_only=False)
        if worded.sum() <= min(readable.sum(), FEW_CODES):
            misfit = misfit & ~worded
    rows = np.flatnonzero(np.append(misfit, False)[places])
    return int(rows[0]) + 1 if len(rows) > MISTYPED_SHARE * np.count_nonzero(places < len(found)) else None
