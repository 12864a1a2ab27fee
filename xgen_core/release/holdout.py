"""The holdout: one subject in five, chosen by an HMAC so that they are the same people in every release."""

import hmac

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from xgen_core.tables.kinds.storage import cells_of
from xgen_core.tables.schema import Schema

HOLDOUT_SHARE = 0.2

_PADDED_NUMBER = r"^\s*(?:\+|(-))?0*(\d+)(?:\.0*|(\.\d*[1-9])0*)?\s*$"


def split_holdout(frame: pd.DataFrame, schema: Schema, secret: bytes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training rows and held-out rows, each in the order given."""
    held, placed = np.zeros(len(frame), bool), np.zeros(len(frame), bool)
    for column in filter(None, (schema.subject, schema.key)):
        rows = frame[column].notna().to_numpy() & ~placed
        held[rows] = _is_held(_spell(frame[column][rows]), secret)
        placed |= rows
    if not placed.all():
        held[~placed] = _is_held(_spell_rows(frame[~placed]), secret)
    return frame[~held].reset_index(drop=True), frame[held].reset_index(drop=True)


def _is_held(identities: pa.Array, secret: bytes) -> NDArray[np.bool_]:
    distinct = identities.cast(pa.large_binary()).dictionary_encode()
    digests = b"".join(hmac.digest(secret, b"holdout:" + name, "sha256") for name in distinct.dictionary.to_pylist())
    draws = np.frombuffer(digests, ">u4")[::8] / 2**32
    return np.asarray(draws[np.asarray(distinct.indices)] < HOLDOUT_SHARE)


def _spell(values: pd.Series) -> pa.Array:
    """Values as text that doesn't depend on the type that this month's extract gave them.

    >>> _spell(pd.Series(["017", "17.0", "17.50", "P-017", "0", None])).to_pylist()
    ['17', '17', '17.5', 'P-017', '0', '']
    >>> _spell(pd.Series([17.0, 17.5, 1e15])).to_pylist()
    ['17', '17.5', '1000000000000000']
    """
    codes, distinct = pd.factorize(values)
    column = cells_of(pd.Series(distinct))
    if pa.types.is_floating(column.type):
        text = _spell_floats(column)
    elif "binary" in str(column.type):
        text = pa.array([cell.hex() for cell in column.to_pylist()], pa.large_string())
    else:
        text = column.cast(pa.large_string())
        if not pa.types.is_integer(column.type):
            text = pc.replace_substring_regex(text, _PADDED_NUMBER, r"\1\2\3")
    return text.take(pa.array(codes, mask=codes < 0)).fill_null("")


def _spell_floats(column: pa.Array) -> pa.Array:
    numbers = np.asarray(column, dtype=np.float64)
    whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) < 2**63)
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64))
    return pc.if_else(whole, integers.cast(pa.large_string()), column.cast(pa.large_string()))


def _spell_rows(frame: pd.DataFrame) -> pa.Array:
    """Each row with its occurrence number, so that identical rows don't all land on one side."""
    separator = pa.scalar("\x1f", pa.large_string())
    rows = pc.binary_join_element_wise(*(_spell(frame[name]) for name in sorted(frame.columns)), separator)
    codes = pd.Series(np.asarray(rows.dictionary_encode().indices))
    occurrence = pa.array(codes.groupby(codes).cumcount().to_numpy()).cast(pa.large_string())
    return pc.binary_join_element_wise(rows, occurrence, separator)
