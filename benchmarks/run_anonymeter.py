"""Anonymeter's side of benchmarks.attacks, run in its own interpreter. It prints each risk, interval and CPU time."""

import json
import sys
from pathlib import Path
from time import process_time

import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator


def main() -> None:
    folder, secret = sys.argv[1:3]
    targets, descriptions, conditions = map(int, sys.argv[3:])
    tables = {name: pd.read_parquet(Path(folder, name)) for name in ("ori", "syn", "control")}
    columns = list(tables["ori"].columns)
    known, halves = [name for name in columns if name != secret], (columns[::2], columns[1::2])

    def inference(count: int) -> InferenceEvaluator:
        return InferenceEvaluator(**tables, aux_cols=known, secret=secret, n_attacks=count).evaluate(n_jobs=1)

    runs = {
        "inference": lambda: inference(targets),
        "singling out": lambda: SinglingOutEvaluator(**tables, n_attacks=descriptions, n_cols=conditions).evaluate(),
        "linkability": lambda: LinkabilityEvaluator(**tables, aux_cols=halves, n_attacks=targets).evaluate(n_jobs=1),
    }
    inference(10)  # Compiles its search.
    results = {}
    for name, run in runs.items():
        start, risk = process_time(), run().risk()
        results[name] = [risk.value, *risk.ci, process_time() - start]
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
