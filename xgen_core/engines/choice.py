"""Fits the engine that a spec asks for."""

from collections.abc import Mapping
from typing import Any

from xgen_core.engines.autoregressive.model import XGenBoostAR
from xgen_core.engines.base import Engine
from xgen_core.settings import validated
from xgen_core.tables.encoded import Encoded
from xgen_core.tables.preparation import Preparation


def fit_engine(
    engine: str,
    parameters: Mapping[str, Any],
    preparation: Preparation,
    train: Encoded,
    *,
    seed: int,
    n_jobs: int | None = None,
) -> Engine:
    given = {"n_jobs": n_jobs, **parameters, "min_count": preparation.min_count, "random_state": seed}
    validated(XGenBoostAR.settings, given, "parameters")
    model = XGenBoostAR(**given)
    return model.fit_prepared(preparation, train)
