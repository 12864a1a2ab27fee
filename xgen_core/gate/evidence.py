"""What the checks look at. Work that several of them need is done once, on first use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from xgen_core.errors import InputError
from xgen_core.metrics.copies import Copies
from xgen_core.metrics.matches import Matches
from xgen_core.metrics.rows import Population
from xgen_core.tables.encoded import Encoded
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.shares import matched_rows, strata_of


@dataclass(frozen=True)
class Evidence:
    table: str
    preparation: Preparation
    train: Encoded
    holdout: Encoded
    frame: pd.DataFrame
    suite: dict[str, Any] | None
    expected_rows: int | None
    target: str | None
    shares: dict[str, Any] | None
    seed: int
    n_jobs: int | None

    @cached_property
    def synthetic(self) -> Encoded:
        """The synthetic frame in the real rows' encoding, so that codes and scales agree."""
        if not self.train.features:
            raise InputError("every column is a key, a personal detail or free text. Declare one to be modelled.")
        if not (len(self.train) and len(self.holdout) and len(self.frame)):
            raise InputError("the training, held-out and synthetic tables all need rows.")
        return self.preparation.encode(self.frame)

    def alike(self, real: Encoded) -> tuple[Encoded, Encoded]:
        """These real rows and the synthetic ones, cut to the same mix if the spec sets shares."""
        if not (strata := strata_of(self.preparation, self.shares)):
            return real, self.synthetic
        real_rows, made_rows = matched_rows(strata, real, self.synthetic, self.seed)
        return real.take(real_rows), self.synthetic.take(made_rows)

    @cached_property
    def population(self) -> Population:
        return Population.of(self.train, self.holdout)

    @cached_property
    def matches(self) -> Matches:
        return Matches.find(self.population.rows, self.synthetic, seed=self.seed, n_jobs=self.n_jobs)

    @cached_property
    def copies(self) -> Copies:
        return Copies.find(self.population.rows, self.synthetic, self.matches)
