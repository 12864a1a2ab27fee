"""Removing confidential files that no run needs any more."""

from datetime import timedelta

from xgen_core.release.candidate import PUBLIC, Candidate
from xgen_core.release.files import remove
from xgen_core.release.history import history
from xgen_core.release.ledger import now
from xgen_core.release.spec import Spec
from xgen_core.release.store import Store

RETENTION = timedelta(days=7)


def sweep(spec: Spec) -> None:
    """Removes idle runs, and the data of candidates that were never published. Reports and ledgers stay."""
    store, cutoff = Store(spec.project), now() - RETENTION
    # All releases' runs, so that the extracts of one that was renamed or retired go too.
    for runs in store.root.glob("releases/*/runs"):
        with store.lock(runs.parent.name):
            for folder in runs.iterdir():
                if folder.stat().st_mtime < cutoff.timestamp():
                    remove(folder)
    with store.lock(spec.name):
        for entry in history(spec):
            if entry.state not in ("published", "approved") and entry.expires < cutoff:
                remove(Candidate.of(spec, entry.digest).folder / PUBLIC)
