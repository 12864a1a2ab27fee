"""Which tables publish with a drafted spec: python -m benchmarks.releases DATA_FOLDER {small,big}"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measuring import measured, show
from benchmarks.tables import paper_tables
from xgen_core.release.drafting import draft_release
from xgen_core.release.pipeline import run_release
from xgen_core.release.spec import load_spec

FEWEST_ROWS = 1000


def release(name: str, frame: pd.DataFrame) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        return release_in(Path(folder), name, frame)


def release_in(folder: Path, name: str, frame: pd.DataFrame) -> dict[str, object]:
    """Each store makes its own secret, so the holdout differs from one run to the next."""
    frame.to_csv(source := folder / f"{name}.csv", index=False)
    spec = load_spec(draft_release(str(source), name, folder))
    with measured() as cost:
        outcome = run_release(spec, approve=lambda candidate: True)
    verdict = outcome.candidate.verdict
    scores = {check.name: check.value for check in verdict.checks if check.name in ("dcr", "detection", "membership")}
    failed = ", ".join(check.name for check in verdict.failures)
    return {"status": outcome.status, **scores, "seconds": cost.seconds, "failed": failed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("size", choices=["small", "big"])
    given = parser.parse_args()
    tables = [table for table in paper_tables(given.data, given.size) if len(table.frame) >= FEWEST_ROWS]
    results = [release(table.name, table.frame) for table in tables]
    show("xgen init, then xgen run", pd.DataFrame(results, [table.name for table in tables]))


if __name__ == "__main__":
    main()
