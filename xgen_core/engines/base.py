"""What every engine does the same way: prepare a frame, sample in batches, and save."""

from collections.abc import Collection, Iterator, Mapping
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.base import BaseEstimator
from threadpoolctl import ThreadpoolController

from xgen_core.engines.lookups import find_lookups, look_up, without_fixed
from xgen_core.engines.model_file import write_model
from xgen_core.engines.noise import Keys, row_keys
from xgen_core.errors import InputError
from xgen_core.settings import Settings, validated
from xgen_core.tables.encoded import Encoded, Feature, Floats
from xgen_core.tables.options import MIN_COUNT, TableOptions
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.protection import People, without_excess_rows
from xgen_core.tables.schema import infer_schema
from xgen_core.tables.writers import write_table
from xgen_core.threads import map_in_threads

_BLOCK_ROWS = 4096
_BATCH_CELLS = 2**21


class Generator(Protocol):
    """An engine's learned state. A row's values depend on its key alone."""

    def draw(self, features: tuple[Feature, ...], keys: Keys) -> Floats: ...


class EngineSettings(Settings):
    """What an engine's parameters may be. They are checked when it is fitted, as scikit-learn's are."""

    recipe: Literal["xgen", "paper"] = "xgen"
    capacity: float = Field(default=1.0, gt=0, le=100)
    min_count: int = Field(default=MIN_COUNT, ge=1)
    random_state: int | None = Field(default=None, ge=0)
    n_jobs: int | None = None


class Engine(BaseEstimator):  # type: ignore[misc]
    settings: ClassVar[type[EngineSettings]] = EngineSettings
    recipe: str
    min_count: int
    random_state: int | None
    n_jobs: int | None

    @classmethod
    def paper(cls, **parameters: Any) -> Self:
        """The published recipe, which protects nothing."""
        return cls(**{"recipe": "paper", "min_count": 1, **parameters})

    def _learn(self, table: Encoded, seed: int) -> Generator:
        raise NotImplementedError

    def fit(
        self,
        frame: pd.DataFrame,
        categorical: Collection[str] | None = None,
        subject: str | None = None,
        columns: Mapping[str, Any] | None = None,
    ) -> Self:
        """Learns from a table.

        `categorical` names columns to treat as labels, and `columns` declares kinds as a spec does; the rest are
        inferred. `subject` names the column that says whose row it is, where one person has several.
        """
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"fit: the table is a {type(frame).__name__}. Pass a pandas DataFrame.")
        labels = [categorical] if isinstance(categorical, str) else [] if categorical is None else categorical
        declared = {str(name): "category" for name in labels} | {str(name): it for name, it in (columns or {}).items()}
        given = {"columns": declared, "subject": None if subject is None else str(subject), "min_count": self.min_count}
        preparation = Preparation.fit(frame, infer_schema(frame, validated(TableOptions, given, "fit")))
        return self.fit_prepared(preparation, preparation.encode(frame))

    def fit_prepared(self, preparation: Preparation, table: Encoded) -> Self:
        """Learns from rows that `preparation` has already protected and encoded."""
        validated(self.settings, self.get_params(), type(self).__name__)
        self.preparation_ = preparation
        table = without_excess_rows(table, self.min_count)
        self.lookups_ = [] if self.recipe == "paper" else find_lookups(table, People.in_table(table, self.min_count))
        # Sums in a threaded BLAS would depend on the thread count.
        with ThreadpoolController().limit(limits=1):
            self.generator_ = self._learn(without_fixed(table, self.lookups_), int(_keys(self.random_state, "fit")[0]))
        return self

    def sample(self, n: int, random_state: int | None = None) -> pd.DataFrame:
        """`n` new rows with the source's columns, order and dtypes. Without a seed, the model's own is used."""
        batches = list(self.sample_batches(n, random_state))
        return batches[0] if len(batches) == 1 else pd.concat(batches, ignore_index=True)

    def sample_to(self, path: str | PathLike[str], n: int, random_state: int | None = None) -> None:
        """Streams the rows of `sample` to a Parquet or CSV file, in memory that doesn't grow with `n`."""
        write_table(self.sample_batches(n, random_state), [Path(path)])

    def sample_batches(self, n: int, random_state: int | None = None) -> Iterator[pd.DataFrame]:
        """The rows of `sample`, a batch at a time."""
        self._require_fitted()
        if not isinstance(n, Integral) or n < 0:
            raise InputError("sample: the number of rows must be a whole number, 0 or more.")
        key, decoding = _keys(self.random_state if random_state is None else random_state, "sample")
        size = max(_BATCH_CELLS // max(len(self.preparation_.features), 16), _BLOCK_ROWS)
        return (
            self.preparation_.decode(self._draw(key, first, min(size, n - first)), first_row=first, seed=int(decoding))
            for first in range(0, max(n, 1), size)
        )

    def _draw(self, key: np.uint64, first_row: int, count: int) -> Floats:
        features, keys = self.preparation_.features, row_keys(key, first_row, count)
        if not count or not features:
            return np.zeros((len(features), count))
        blocks = np.array_split(keys, 2 * -(-count // (2 * _BLOCK_ROWS)) if count > 512 else 1)
        drawn = map_in_threads(lambda block: self.generator_.draw(features, block), blocks, self.n_jobs)
        return look_up(self.lookups_, np.hstack(drawn))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model, readable by its owner only. It holds no seed, and no value that protection held back."""
        self._require_fitted()
        parameters = self.get_params() | {"random_state": None, "n_jobs": None}
        write_model(Path(path), type(self).__name__, parameters, self.preparation_, [self.generator_, self.lookups_])

    def _require_fitted(self) -> None:
        if not hasattr(self, "generator_"):
            raise InputError(f"{type(self).__name__}: the model isn't fitted. Call fit(frame) first.")


def _keys(seed: int | None, purpose: str) -> Keys:
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise InputError("random_state: it must be a whole number, 0 or more, or None.")
    return np.random.SeedSequence(seed, spawn_key=tuple(purpose.encode())).generate_state(2, np.uint64)  # type: ignore[return-value]
