"""MOSTLY AI's side of benchmarks.neural, run in its own interpreter. It prints the times to fit and to sample.

This is the SDK's engine at its defaults. The SDK's local server and quality report would only add to its time.
"""

import json
import sys
from pathlib import Path
from time import perf_counter, process_time

import pandas as pd
from mostlyai.engine import TabularARGN


def main() -> None:
    folder = Path(sys.argv[1])
    train = pd.read_parquet(folder / "train.parquet")
    TabularARGN(max_epochs=1, workspace_dir=folder / "warm").fit(train[:200]).sample(10)
    model = TabularARGN(random_state=0, workspace_dir=folder / "workspace")
    start, cpu_start = perf_counter(), process_time()
    model.fit(train)
    fitted, cpu_fitted = perf_counter(), process_time()
    made = model.sample(len(train))
    times = {"fit s": fitted - start, "fit CPU s": cpu_fitted - cpu_start, "sample s": perf_counter() - fitted}
    print(json.dumps(times))
    made.to_parquet(folder / "mostly.parquet", index=False)


if __name__ == "__main__":
    main()
