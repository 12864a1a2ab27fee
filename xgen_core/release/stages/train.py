"""Train: fit the engine on the protected training rows."""

from xgen_core.release.choosing import Chooser
from xgen_core.release.prepared import load_prepared, load_rows
from xgen_core.release.run import Run
from xgen_core.release.spec import Spec


def train(spec: Spec, run: Run, table: str) -> None:
    run.hold(spec)
    files, options = run.table(table), spec.tables[table]
    if run.digest() or files.model.exists() or files.sample.exists():
        return
    preparation = load_prepared(run, table).preparation
    rows = load_rows(run, table, "train", preparation)
    with spec.placing_errors(table, "engine"):
        model, choice = Chooser(preparation, rows, spec.gate, options.target, run.seed(table, "train")).fit(
            options.engine
        )
    choice.save(files.choice)
    model.save(files.model)
