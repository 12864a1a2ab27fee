"""Random numbers that depend only on a key and a row's number, so that batches and threads can't change them."""

import numpy as np
from numpy.typing import NDArray

from xgen_core.kernels import kernel
from xgen_core.tables.encoded import Floats

Keys = NDArray[np.uint64]


@kernel
def scramble(key: np.uint64, counter: int) -> np.uint64:
    """The SplitMix64 generator's output at a given position."""
    bits = key + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def uniform(key: np.uint64, counter: int) -> float:
    return (float(scramble(key, counter) >> np.uint64(12)) + 0.5) / 2.0**52


@kernel
def row_keys(key: np.uint64, first_row: int, count: int) -> Keys:
    keys = np.empty(count, np.uint64)
    for row in range(count):
        keys[row] = scramble(key, first_row + row)
    return keys


@kernel
def subkeys(keys: Keys, counter: int) -> Keys:
    """New keys for one purpose, whose draws are independent of those for any other."""
    derived = np.empty_like(keys)
    for row in range(len(keys)):
        derived[row] = scramble(keys[row] ^ np.uint64(0xD1B54A32D192ED03), counter)
    return derived


@kernel
def uniforms(keys: Keys, counter: int) -> Floats:
    """One draw for each row, strictly between 0 and 1."""
    draws = np.empty(len(keys))
    for row in range(len(keys)):
        draws[row] = uniform(keys[row], counter)
    return draws


def choose(weights: NDArray[np.floating], draws: Floats) -> NDArray[np.int64]:
    """For each column of `weights`, a row picked in proportion to its weight."""
    cumulative = np.cumsum(weights, axis=0, dtype=np.float64)
    picked: NDArray[np.int64] = (cumulative[:-1] < draws * cumulative[-1]).sum(axis=0)
    return picked
