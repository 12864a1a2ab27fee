"""SDV 2's side of benchmarks.related, run in its own interpreter. It prints HMA's CPU time, or why it refused."""

import json
import resource
import sys
from pathlib import Path
from time import process_time

import pandas as pd
from sdv.errors import SynthesizerInputError
from sdv.metadata import Metadata
from sdv.multi_table import HMASynthesizer


def main() -> None:
    folder, seconds = Path(sys.argv[1]), int(sys.argv[2])
    described = json.loads((folder / "metadata.json").read_text())
    tables = {name: pd.read_parquet(folder / f"{name}.real") for name in described["tables"]}
    start = process_time()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (int(start) + 1 + seconds, resource.RLIM_INFINITY))
    try:
        model = HMASynthesizer(Metadata.load_from_dict(described), verbose=False)
    except SynthesizerInputError as error:
        print(json.dumps({"status": f"refused: {str(error).splitlines()[0]}"}))
        return
    model.fit(tables)
    made = model.sample_scale()
    print(json.dumps({"status": "finished", "CPU s": process_time() - start}))
    for name, frame in made.items():
        frame.to_parquet(folder / f"{name}.made")


if __name__ == "__main__":
    main()
