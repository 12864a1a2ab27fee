"""The autoregressive engine's public face."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from xgen_core.engines.autoregressive.chain import Chain
from xgen_core.engines.autoregressive.fitting import fit_chain
from xgen_core.engines.autoregressive.paper import fit_paper_chain
from xgen_core.engines.base import Engine, Share
from xgen_core.engines.noise import Keys, row_keys
from xgen_core.engines.sampling import first_that_fit
from xgen_core.tables.conditions import Condition
from xgen_core.tables.encoded import Encoded, Floats, Integers
from xgen_core.tables.options import MIN_COUNT
from xgen_core.tables.protection import Mask


class XGenBoostAR(Engine):
    """Draws a row one column at a time, each from XGBoost classifiers that see the columns before it.

    A lower `capacity` grows smaller trees, whose rows lie further from the training rows and are less realistic.
    """

    def __init__(
        self,
        *,
        recipe: Literal["xgen", "paper"] = "xgen",
        capacity: float = 1.0,
        repeats: float = 1.0,
        min_count: int = MIN_COUNT,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.recipe = recipe
        self.capacity = capacity
        self.repeats = repeats
        self.min_count = min_count
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, table: Encoded, seed: int, share: Share) -> Chain:
        if self.recipe == "paper":
            return fit_paper_chain(table, self.preparation_.min_count, seed, self.n_jobs)
        chains = [model.generator_ for model in share.done if isinstance(model.generator_, Chain)]
        done = {slot: link for chain in chains for slot, link in enumerate(chain.links) if link is not None}
        turns = slice(share.number, None, share.of)
        return fit_chain(table, self.preparation_.min_count, self.capacity, seed, self.n_jobs, turns, done)

    def draw_given(self, given: Floats, seed: int, conditions: Sequence[Condition]) -> tuple[Floats, Mask]:
        """The other features of rows whose leading ones are given, and whether each row found some that fit."""
        chain, preparation, construction = self.generator_, self.preparation_, self.construction_
        assert isinstance(chain, Chain)
        features = construction.features(preparation)

        def draw(keys: Keys, rows: Integers) -> Floats:
            drawn = self._in_blocks(lambda part: chain.draw(features, keys[part], given[:, rows[part]]), len(keys))
            return construction.build(preparation, drawn)

        keys = row_keys(np.uint64(seed), 0, given.shape[1])
        values, fitted = first_that_fit(draw, keys, len(features), conditions)
        return values[len(given) :], fitted
