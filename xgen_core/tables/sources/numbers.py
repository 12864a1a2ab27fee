"""Numbers as people spell them: decimal commas, thousands marks, currency signs, brackets for negatives."""

from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

Mark = Literal[".", ","]

_SPACES = "[ \u00a0\u202f\u2009'\u2019]"  # thousands marks that can't be a decimal mark
UNIT = "[$€£¥₹%]"
_EXACT_FLOATS = 2.0**53


def _pattern(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d{{3}})+|(?:{_SPACES}\d{{3}})+|(?:{group}\d\d)+{group}\d{{3}})"
    return rf"[-+]?(?:(?:(?:0|[1-9]\d*|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d{{1,3}})?|(?i:inf|infinity))"


_SPELLINGS: dict[Mark, str] = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}


def all_match(text: pa.Array, pattern: str) -> bool:
    """Whether every cell that isn't null matches. The first cells settle most columns."""
    parts = (part for part in (text[:64], text[64:]) if len(part))
    return all(pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py() for part in parts)


def any_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def bare_numbers(text: pa.Array) -> pa.Array:
    """The cells with a plain minus for negatives, and without the one currency or percent sign that they share.

    >>> bare_numbers(pa.array(["$1,200", "($3.50)", "-$2"])).to_pylist()
    ['1,200', '-3.50', '-2']
    """
    if any_match(text, "[\uff10-\uff19]"):  # full-width digits
        text = pc.utf8_normalize(text, "NFKC")
    if not any_match(text, f"[(\u2212]|{UNIT}|\\d-$"):
        return text
    if sum(any_match(text, f"[{unit}]") for unit in UNIT[1:-1]) == 1:
        space = "[ \u00a0\u202f]*"
        if all_match(text, f"{UNIT}\\d(?:.*\\d)?"):  # the usual form, which needs no slow replacing
            return pc.utf8_slice_codeunits(text, 1)
        text = pc.replace_substring_regex(text, f"^([-(\u2212]?){UNIT}{space}|{space}{UNIT}(\\)?)$", r"\1\2")
    text = pc.replace_substring(text, "\u2212", "-")
    if all_match(text, r"\(.*\)|.*-"):  # brackets on every cell are decoration, not signs
        return text
    return pc.replace_substring_regex(text, r"^(?:\((.+)\)|(.+)-)$", r"-\1\2")


def possible_marks(text: pa.Array) -> list[Mark]:
    """The decimal marks under which every cell is a number. None for codes, such as 00713 or +15550100."""
    marks = [mark for mark, pattern in _SPELLINGS.items() if all_match(text, pattern)]
    phones = all_match(text, r"\+[\d ]{7,}") or all_match(text, r"\d{3}[ .]\d{3}[ .]\d{3}")
    addresses = all_match(text, r"\d{1,3}(?:\.\d{3}){3}")
    return [] if phones or addresses else marks


def parse_numbers(text: pa.Array, mark: Mark) -> pa.Array | None:
    """Integers or floats, or None if those would lose whole digits."""
    if any_match(text, f"{_SPACES}|[+,]" if mark == "." else f"{_SPACES}|[+,.]"):
        text = pc.replace_substring_regex(text, f"{_SPACES}|^\\+|{',' if mark == '.' else '[.]'}", "")
        text = pc.replace_substring(text, ",", ".")
    try:
        if all_match(text, r"-?\d+"):
            return text.cast(pa.int64())
        floats = text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    large = text.filter(pc.greater_equal(pc.abs(floats), _EXACT_FLOATS))
    exact = all(cell.count("e") or "inf" in cell or _is_float(cell) for cell in pc.utf8_lower(large).to_pylist())
    return floats if exact else None


def _is_float(cell: str) -> bool:
    whole, _, fraction = cell.partition(".")
    return not fraction.strip("0") and len(whole) < 300 and int(whole) == float(whole)


def parse_plain(text: pa.ChunkedArray, sample: pa.Array) -> pa.ChunkedArray | None:
    """A fast path for numbers as programs write them. Floats come only from cells that prove a decimal point."""
    whole = all_match(sample, r"-?\d+")
    proves_point = any_match(sample, r"^-?0\.|\.(?:\d{1,2}|\d{4,})$|\d{4}\.")
    if not whole and not (proves_point and all_match(sample, r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")):
        return None
    try:
        numbers = text.cast(pa.int64() if whole else pa.float64())
    except pa.ArrowInvalid:
        return None
    for zero in ("0", "-0"):
        led = text.filter(pc.starts_with(text, zero))
        if any_match(pc.unique(led.filter(pc.invert(pc.starts_with(led, f"{zero}.")))), r"^-?0[^eE]"):
            return None
    return numbers if whole or pc.max(pc.abs(numbers)).as_py() < _EXACT_FLOATS else None
