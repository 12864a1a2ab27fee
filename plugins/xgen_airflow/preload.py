"""Imported once by a Celery worker, so that the tasks it forks don't each spend seconds on the same imports.

Nothing may be computed here: a child forked after XGBoost has started its threads hangs.
"""

from importlib import import_module

for _stage in ("extract", "prepare", "shards", "train", "sample", "check", "publish"):
    import_module(f"xgen_core.release.stages.{_stage}")
for _module in ("great_expectations", "xgboost", "xgen_airflow.discovery"):
    import_module(_module)
