"""Imported once by a worker, so that the tasks it forks don't each spend seconds on the same imports.

Nothing may start a thread here: a child forked after XGBoost has started its threads hangs.
"""

from importlib import import_module

import numpy as np

from xgen_core.engines.noise import row_keys

for _stage in ("extract", "prepare", "shards", "train", "sample", "check", "publish"):
    import_module(f"xgen_core.release.stages.{_stage}")
for _module in ("great_expectations", "xgboost", "xgen_airflow.discovery"):
    import_module(_module)
row_keys(np.uint64(0), 0, 0)  # numba sets itself up on the first call of any kernel.
