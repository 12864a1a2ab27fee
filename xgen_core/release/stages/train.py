"""Train: fit the engine on the protected training rows."""

from xgen_core.engines.choice import fit_engine
from xgen_core.release.prepared import load_prepared, load_rows
from xgen_core.release.run import Run
from xgen_core.release.spec import Spec


def train(spec: Spec, run: Run, table: str) -> None:
    run.hold(spec)
    files, engine = run.table(table), spec.tables[table].engine
    if run.digest() or files.model.exists() or files.sample.exists():
        return
    preparation = load_prepared(run, table).preparation
    rows = load_rows(run, table, "train", preparation)
    with spec.placing_errors(table, "engine"):
        model = fit_engine(engine.name, engine.parameters, preparation, rows, seed=run.seed(table, "train"))
    model.save(files.model)
