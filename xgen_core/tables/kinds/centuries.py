"""The hundred years that a column's two-digit years stand for."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from xgen_core.tables.kinds.codes import name_words
from xgen_core.tables.kinds.ticks import Ticks
from xgen_core.tables.kinds.time_text import POSIX_FIRST_YEAR

_YEARS_AHEAD = (0, 20, 50)
_BIRTHS = ("birth", "born", "dob", "bday", "bdate", "dateofbirth", "geb", "naiss", "nacim", "nasc")
_DEADLINES = ("due", "end", "exp", "matur", "next", "renew", "retire", "until", "valid")


def first_year(name: str, cells: pa.Array, format_: str | None, this_year: int | None = None) -> int:
    """Births lie in the past. Other dates get the hundred years that keep them closest together.

    It is one of four fixed years, so it gives away nobody's date.

    >>> first_year("hired", pa.array(["05/55", "05/98", "05/03"]), "%m/%y", this_year=2026)
    1927
    """
    if "%y" not in (format_ or ""):
        return POSIX_FIRST_YEAR
    this_year, found, words = this_year or datetime.now(UTC).year, cells.unique(), name_words(name)

    def years_from(first: int) -> np.ndarray:
        ticks, valid = Ticks(found.type, format_, first_year=first).read(found)
        return np.asarray(ticks[valid].astype("M8[us]").astype("M8[Y]").astype(np.int64) + 1970)

    readings = {this_year + ahead - 99: years_from(this_year + ahead - 99) for ahead in _YEARS_AHEAD}
    chosen = min(readings)
    if len(readings[chosen]) and not any(word.startswith(_BIRTHS) for word in words):
        narrowest = min(np.ptp(years) for years in readings.values())
        tied = [first for first, years in readings.items() if np.ptp(years) == narrowest]
        # A column wholly over eighty years old is less likely than one wholly in the next twenty.
        ahead = any(word.startswith(_DEADLINES) for word in words) or readings[chosen].max() < sorted(readings)[1]
        chosen = tied[-1] if ahead else tied[0]
    return POSIX_FIRST_YEAR if np.array_equal(readings[chosen], years_from(POSIX_FIRST_YEAR)) else chosen
