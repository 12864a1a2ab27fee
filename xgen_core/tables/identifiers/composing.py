"""Turn row numbers into text by choosing one piece from each of several pools, without a loop over the rows."""

from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase, digits

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Pool = Sequence[str]

# What each mark of a mask stands for. Any other character stands for itself.
ALPHABETS = {
    "#": digits,
    "A": ascii_uppercase,
    "a": ascii_lowercase,
    "h": digits + "abcdef",
    "H": digits + "ABCDEF",
    "Z": digits + ascii_uppercase,
    "z": digits + ascii_lowercase,
}


def mask_pools(mask: str) -> list[Pool]:
    """One pool for each character of a mask such as "AA-###"."""
    return [list(ALPHABETS.get(mark, mark)) for mark in mask]


def compose(pools: Sequence[Pool], numbers: NDArray[np.int64], seed: int, *, overflow: str | None = "") -> pa.Array:
    """Text that looks random, and differs wherever the numbers do.

    Each number is written with one digit for each pool, and each digit is shifted by a hash of the ones before it,
    which can be undone and so never merges two numbers. Once the pools are used up, the text goes on with `overflow`
    and a count; with None it repeats instead.

    >>> sorted(compose([["a", "b"], ["-"], ["x"]], np.arange(4), seed=0, overflow=".").to_pylist())
    ['a-x', 'a-x.1', 'b-x', 'b-x.1']
    """
    random = np.random.default_rng(seed)
    state = np.full(len(numbers), random.integers(2**63), np.uint64)
    rest = numbers.astype(np.uint64)
    pieces = []
    for pool in _merged(pools):
        size = np.uint64(len(pool))
        rest, digit = np.divmod(rest, size)
        shuffled = pa.array(pool, pa.large_string()).take(random.permutation(len(pool)))
        pieces.append(shuffled.take((digit + (state >> np.uint64(32))) % size))
        state = (state ^ (state >> np.uint64(29)) ^ digit) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    if overflow is not None and rest.any():
        counted = join(overflow, pa.array(rest).cast(pa.large_string()))
        pieces.append(pc.if_else(pa.array(rest > 0), counted, ""))
    return join(*pieces)


def join(*pieces: pa.Array | str) -> pa.Array:
    typed = [pa.scalar(piece, pa.large_string()) if isinstance(piece, str) else piece for piece in (*pieces, "")]
    return pc.binary_join_element_wise(*typed)


def _merged(pools: Sequence[Pool]) -> list[Pool]:
    """Neighbouring small pools as one, since each pool costs a pass over the rows."""
    merged: list[Pool] = [[""]]
    for pool in pools:
        if len(pool) == 1 or len(merged[-1]) * len(pool) <= 4096:
            merged[-1] = [left + right for left in merged[-1] for right in pool]
        else:
            merged.append(pool)
    return merged
