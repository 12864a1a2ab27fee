"""Whether a file's first row names its columns or is a record. Names are published, so a record must not pass.

Each column gives the rough log odds of a name: above zero where a record would rarely hold the first cell.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from xgen_core.errors import InputError
from xgen_core.tables.identifiers.column_names import ColumnName
from xgen_core.tables.sources.cells import is_null_word

FIGURE = re.compile(r"[-+$€£(]?\d[\d.,:/ T+-]{0,40}(?:[eE][-+]?\d+)?[%€)Z]?")
_COLUMNS, _CELLS = 50, 200
# From this many rows, real names can be expected to stand out from the values. Fewer need less, or lower case.
_ENOUGH_ROWS = 20
_NEEDED, _COMMON_WORD, _WORD_OVER_FIGURES, _LIKE_A_VALUE, _PERSONAL = 3, 4, 3, -4, -8
_IS_FIGURE = "is a number or a date, like the values under it"
_IS_CODE = "has the pattern of the values under it"
_YEAR = re.compile(r"(19|20)\d\d(-|$)")
HEADER_FIX = (
    "Add a header that names every column. If there is one, declare a column by its name and kind, "
    "as in `columns: {NAME: category}` in the spec, or --column NAME=category."
)


def is_declared(header: Sequence[str], declared: Collection[str]) -> bool:
    """A row that holds the names that the user gave is the header, however it looks."""
    return 2 * len({cell.strip() for cell in header}.intersection(declared)) >= len(set(declared)) > 0


def require_names(header: Sequence[str], columns: Sequence[pa.ChunkedArray], place: str, *, repeated: bool) -> None:
    """`repeated` says that copies of the first row were taken out, so its cells are new to their columns anyway."""
    odds, causes, samples = 0.0, {}, {}
    for position, (name, values) in enumerate(zip(header[:_COLUMNS], columns, strict=False)):
        head = values[: 25 * _CELLS].drop_null()
        cells = head.filter(pc.invert(is_null_word(head)))[:_CELLS].to_pylist()
        if not name or is_null_word(pa.array([name]))[0].as_py():
            continue
        samples[position] = cells
        if cause := _likeness(name, values, cells):
            causes[position] = cause
        elif cells and name not in cells:
            odds += _surprise(name, cells, repeated=repeated)
        odds += _COMMON_WORD * (cause is None and ColumnName.of(name).is_common and name.isascii())
    for series in _series(header, causes):
        causes = {position: cause for position, cause in causes.items() if position not in series}
        by_chance = any(_is_ordinary(header[position], samples[position], len(series)) for position in series)
        odds += _NEEDED * (not by_chance or (len(series) == len(header) and header[0] == "0"))  # as pandas numbers them
    # Where one name is a number, many are.
    odds += _LIKE_A_VALUE * (len(causes) - max(list(causes.values()).count(_IS_FIGURE) - 2, 0))
    rows = len(columns[0]) if samples else 0
    needed = 0 if rows < _ENOUGH_ROWS and "".join(header).islower() else _NEEDED * min(rows / _ENOUGH_ROWS, 1)
    if odds < needed - 2 * _PERSONAL:
        personal = [position for position, cells in samples.items() if _is_personal(header[position], cells)]
        causes = causes | dict.fromkeys(personal, "looks like a personal detail")
        odds += _PERSONAL * len(personal)
    if odds < needed:
        cause = next((f"the name of column {at + 1} {cause}" for at, cause in causes.items()), None)
        cause = cause or "the first row looks like the rows under it"
        raise InputError(f"{place}: the header seems to be missing: {cause}. {HEADER_FIX}")


def _series(header: Sequence[str], causes: dict[int, str]) -> list[list[int]]:
    """The positions of names that look like values one by one, but not together."""
    groups = defaultdict(list)
    for position, cause in causes.items():
        if cause in (_IS_FIGURE, _IS_CODE):
            groups[re.sub(r"\d+", "0", header[position]) if cause == _IS_CODE else ""].append(position)
    return [group for group in groups.values() if is_series([header[position] for position in group])]


def _is_ordinary(name: str, cells: list[str], series_length: int) -> bool:
    """A record can hold rising years, such as born and hired, or a 0 and a 1."""
    if _YEAR.match(name):
        return 2 * sum(bool(_YEAR.match(cell)) for cell in cells) > len(cells)
    return series_length < 3 and name in cells


def is_series(cells: Sequence[str]) -> bool:
    """Whether cells may be names for all their digits, as 2021, 2022 or 0, 1, 2 or DX1, DX2, DX3 are."""
    names = [cell.strip() for cell in cells if cell.strip()]
    if len(names) < 2 or any(re.sub(r"\d+", "0", name) != re.sub(r"\d+", "0", names[0]) for name in names):
        return False
    if all(map(_YEAR.match, names)):
        return all(a < b for a, b in pairwise(names)) and (len(names) > 2 or len(names[0]) == 4)
    if len(names) > 2 and not FIGURE.fullmatch(names[0]):
        names = [re.findall(r"0*(\d+)", name)[-1] for name in names]
    return any(names == [str(start + step) for step in range(len(names))] for start in (0, 1))


def _likeness(name: str, values: pa.ChunkedArray, cells: list[str]) -> str | None:
    """How the first cell shows itself to be a value."""

    def is_usual(trait: Callable[[str], object]) -> bool:
        return 5 * list(map(trait, cells)).count(trait(name)) > len(cells)

    if FIGURE.fullmatch(name) and is_usual(lambda cell: bool(FIGURE.fullmatch(cell))):
        return _IS_FIGURE
    if values.null_count and set(cells) == {name}:  # a ticked box, as surveys export it
        return None
    if pc.any(pc.equal(values, name)).as_py():
        return "is also a value in that column"
    coded = re.search(r"\d", name) and name.count(" ") < 2
    if coded and (is_usual(_pattern) or (len(name) >= 16 and is_usual(len))):
        return _IS_CODE
    return None


def _surprise(name: str, cells: list[str], *, repeated: bool) -> float:
    """A value or a pattern that is new comes as often as those seen just once (Good and Turing's estimate)."""
    patterns = Counter(map(_pattern, cells))
    own = max(patterns[_pattern(name)], 1)
    as_odd = sum(count for count in patterns.values() if count <= own)
    if not repeated:
        as_odd = min(as_odd, list(Counter(cells).values()).count(1))
    over_figures = not FIGURE.fullmatch(name) and all(map(FIGURE.fullmatch, cells))
    return math.log((len(cells) + 1) / (as_odd + 1)) + _WORD_OVER_FIGURES * over_figures


def _pattern(cell: str) -> str:
    """
    >>> [_pattern(cell) for cell in ("P-0042", "Ann Lee", "home_town", "Lee, Ng & Co.")]
    ['A-9', 'Aa Aa', 'a_a', 'words']
    """
    if cell.count(" ") > 1:
        return "words"
    marks = "".join("9" if it.isdigit() else "A" if it.isupper() else "a" if it.isalpha() else it for it in cell[:40])
    return re.sub(r"(.)\1+", r"\1", marks)


def _is_personal(name: str, cells: list[str]) -> bool:
    if not cells or ColumnName.of(name).is_name or all(map(FIGURE.fullmatch, cells)):
        return False
    # Imported late: these load numba, which few files need.
    from xgen_core.tables.identifiers import content
    from xgen_core.tables.identifiers.census import Census

    text = partial(pa.array, type=pa.large_string())
    if content.personal_detail(Census.of(text([name]))):
        return True
    known = content.is_full_name(name) or any(name.lower() in names for names in content.known_names())
    return known and not ColumnName.of(name).is_common and content.person_name(Census.of(text(cells))) is not None
