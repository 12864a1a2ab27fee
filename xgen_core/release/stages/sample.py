"""Sample: write a table's final files, in every format."""

from xgen_core.engines.loading import load
from xgen_core.release.files import scratch
from xgen_core.release.prepared import load_prepared
from xgen_core.release.run import Run
from xgen_core.release.spec import Spec
from xgen_core.release.stages.shards import drawn_ahead
from xgen_core.tables.writers import write_table


def sample(spec: Spec, run: Run, table: str) -> None:
    run.hold(spec)
    files = run.table(table)
    if not run.digest() and not files.sample.exists():
        model = load(run.needs(files.model, "train"))
        rows, seed = load_prepared(run, table).rows, run.seed(table, "sample")
        with spec.placing_errors(table), scratch(files.folder) as draft:
            batches = model.sample_batches(
                rows, seed, shares=spec.tables[table].shares, ahead=drawn_ahead(spec, run, table)
            )
            write_table(batches, [draft / f"{table}.{suffix}" for suffix in spec.publish.formats])
            for path in draft.iterdir():
                path.chmod(0o600)
            draft.rename(files.sample)
    files.model.unlink(missing_ok=True)
    for shard in files.folder.glob("shard-*"):
        shard.unlink()
