"""How a column is held in pandas. The kinds work on plain Arrow arrays, and this puts the source's dtype back."""

import base64
import statistics
import uuid
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

ARROW_FAILURES = (pa.ArrowException, OverflowError, TypeError, ValueError)


class Learned(BaseModel):
    """The base of everything that is stored about a column."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def is_text(type_: pa.DataType) -> bool:
    return bool(pa.types.is_string(type_) or pa.types.is_large_string(type_) or pa.types.is_string_view(type_))


def is_number(type_: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_))


def present(cells: pa.Array) -> Any:
    return cells.is_valid().to_numpy(zero_copy_only=False)


def distinct(cells: pa.Array) -> tuple[pa.Array, Any]:
    """The distinct values, and each row's place among them. A null's place is one past the last."""
    if pa.types.is_null(cells.type):
        return pa.array([], pa.large_string()), np.zeros(len(cells), np.int64)
    coded = cells.dictionary_encode()
    return coded.dictionary, coded.indices.fill_null(len(coded.dictionary)).to_numpy().astype(np.int64)


def cells_of(values: pd.Series) -> pa.Array:
    """A column as one plain Arrow array. Values that have no one Arrow type become their text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        return cells_of(pd.Series(values.cat.categories)).take(pa.array(codes, mask=codes < 0))
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    try:
        cells = pa.array(values, from_pandas=True)
    except ARROW_FAILURES:
        return _as_text(values)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if isinstance(cells.type, pa.BaseExtensionType):
        return _as_text(values)
    zoned_objects = values.dtype == object and getattr(cells.type, "tz", None)
    if zoned_objects and len({str(value.tzinfo) for value in values.dropna()}) > 1:
        return cells.cast(pa.timestamp(cells.type.unit, "UTC"))
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    return cells.cast(pa.large_string()) if is_text(cells.type) else cells


def _as_text(values: pd.Series) -> pa.Array:
    return pa.array([str(value) for value in values], pa.large_string(), mask=values.isna().to_numpy())


class Storage(Learned):
    """A dtype. A pandas Categorical's labels are not part of it, since some may be rare or unused."""

    container: Literal["pandas", "arrow", "object", "uuid"]
    dtype: str
    serialized_type: str
    categorical: bool = False
    ordered: bool = False

    @classmethod
    def of(cls, values: pd.Series, cells: pa.Array) -> "Storage":
        categorical = isinstance(values.dtype, pd.CategoricalDtype)
        dtype = values.cat.categories.dtype if categorical else values.dtype
        container: Literal["pandas", "arrow", "object", "uuid"] = "pandas"
        type_ = cells.type
        if isinstance(dtype, pd.ArrowDtype):
            container, type_ = "arrow", dtype.pyarrow_dtype
        elif dtype == np.dtype(object):
            sample = values.head(100_000).dropna().head(1000).tolist()
            container = "uuid" if sample and all(isinstance(value, uuid.UUID) for value in sample) else "object"
            # Arrow sizes these types from the most extreme cell, or names their fields after the cells' keys.
            if pa.types.is_decimal(type_):
                places = [-value.as_tuple().exponent for value in sample if hasattr(value, "as_tuple")]
                type_ = pa.decimal128(38, min(max(statistics.median_low(places or [0]), 0), 18))
            elif pa.types.is_nested(type_):
                type_ = pa.null()
        # Only Arrow's name for a zone can be read back, whichever library the zone came from.
        name = f"datetime64[{type_.unit}, {type_.tz}]" if isinstance(dtype, pd.DatetimeTZDtype) else str(dtype)
        return cls(
            container=container,
            dtype=f"string[{dtype.storage}]" if name == "string" else name,
            serialized_type=base64.b64encode(pa.schema([("cell", type_)]).serialize()).decode(),
            categorical=categorical,
            ordered=categorical and bool(values.cat.ordered),
        )

    @cached_property
    def declared_type(self) -> pa.DataType:
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.serialized_type))).field(0).type

    @cached_property
    def type(self) -> pa.DataType:
        """The type of the arrays that `cells_of` gives for this column."""
        type_ = self.declared_type
        type_ = type_.value_type if pa.types.is_dictionary(type_) else type_
        return pa.large_string() if is_text(type_) or isinstance(type_, pa.BaseExtensionType) else type_

    @property
    def holds_any_text(self) -> bool:
        structured = self.dtype.startswith(("interval", "period", "extension")) or self.container == "uuid"
        return is_text(self.type) and not structured

    def restore(self, cells: pa.Array) -> Any:
        """Cells as an array of the source's dtype, or of its labels' dtype for a Categorical."""
        if self.container == "arrow":
            if cells.null_count == len(cells):
                return pd.arrays.ArrowExtensionArray(pa.nulls(len(cells), self.declared_type))
            if self.declared_type == pa.uuid():
                return pd.arrays.ArrowExtensionArray(pa.array(_uuids(cells), pa.uuid()))
            return pd.arrays.ArrowExtensionArray(cells.cast(self.type).cast(self.declared_type))
        if self.container in ("object", "uuid"):
            objects = _uuids(cells) if self.container == "uuid" else cells.to_pylist()
            return pd.Series(objects, dtype=object).array
        dtype = pd.api.types.pandas_dtype(self.dtype)
        if isinstance(dtype, pd.IntervalDtype):
            ends = pc.extract_regex(cells, r"^.(?P<left>.*), (?P<right>.*).$").flatten()
            left, right = (pd.Series(end.to_pandas()).astype(dtype.subtype) for end in ends)
            return pd.arrays.IntervalArray.from_arrays(left, right, closed=dtype.closed)
        cells = cells.cast(self.type)
        if isinstance(dtype, np.dtype) and dtype.kind in "iub" and cells.null_count:
            # Protection can leave nothing of a column whose dtype has no null.
            dtype = pd.array(np.zeros(0, dtype)).dtype
        if isinstance(dtype, np.dtype):
            return cells.to_numpy(zero_copy_only=False).astype(dtype)
        if hasattr(dtype, "__from_arrow__") and not isinstance(dtype, pd.PeriodDtype):
            return dtype.__from_arrow__(cells)
        return pd.array(cells.to_pylist(), dtype=dtype)

    def series(self, cells: pa.Array) -> pd.Series:
        values = as_series(self.restore(cells))
        return values.astype(pd.CategoricalDtype(ordered=self.ordered)) if self.categorical else values


def as_series(array: Any) -> pd.Series:
    """Naming the dtype stops pandas from inferring another for objects."""
    return pd.Series(array, dtype=object if str(array.dtype) == "object" else array.dtype, copy=False)


def _uuids(cells: pa.Array) -> list[uuid.UUID | None]:
    return [None if text is None else uuid.UUID(text) for text in cells.to_pylist()]
