"""Taking a version back from every place that it was published to."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from xgen_core.errors import InputError, XgenError
from xgen_core.release.candidate import PUBLIC, Candidate
from xgen_core.release.destinations import Destination, opened
from xgen_core.release.files import Record, hash_file, hash_files, private_folder
from xgen_core.release.history import find_version
from xgen_core.release.ledger import Ledger, Offered, Published, Withdrawn
from xgen_core.release.manifest import Manifest
from xgen_core.release.s3 import S3Url
from xgen_core.release.spec import Database, Publish, Spec
from xgen_core.release.store import Store
from xgen_core.release.versions import load_database, put_in_place


class _Unfinished(Record):
    """So that repeating "withdraw the latest" after a crash doesn't take the version before it."""

    version: str


def withdraw(spec: Spec, version: str | None, *, by: str, reason: str) -> list[Withdrawn]:
    """Withdraws that version, or else the latest, and after it any other with the same rows.

    Repeating it finishes what a crash left, and records nothing new.
    """
    if not by.strip() or not reason.strip():
        raise InputError("a withdrawal needs the name of the person who makes it, and a reason. Give both.")
    store = Store(spec.project)
    with store.lock(spec.name):
        ledger, note = Ledger(spec), _note_path(spec)
        named = _version_to_withdraw(spec, version)
        manifests = [named, *_with_the_same_rows(ledger, named)]
        if new := [it for it in manifests if not ledger.of(Withdrawn, it.digest)]:
            _Unfinished(version=named.version).save(note)
            ledger.append(*(Withdrawn(digest=it.digest, by=by, reason=reason, version=it.version) for it in new))
            store.commit(spec.name)
        if failures := [failure for manifest in manifests for failure in _take_back(spec, ledger, manifest)]:
            heading = f"The withdrawal of {named.version} is recorded but unfinished. Repeat it, naming that version:"
            raise InputError("\n  - ".join([heading, *dict.fromkeys(failures)]))
        if note.exists() and _Unfinished.load(note).version in [it.version for it in manifests]:
            note.unlink()
        return [ledger.of(Withdrawn, manifest.digest)[0] for manifest in manifests]


def tables_still_published(ledger: Ledger, digest: str) -> dict[str, list[str]]:
    """For each table of a withdrawn version, the standing versions that hold that same file among other ones."""
    withdrawn, standing = ledger.of(Published, digest)[0].manifest, [it.manifest for it in ledger.not_withdrawn()]
    found = {
        table: [it.version for it in standing if sha in it.tables.values()] for table, sha in withdrawn.tables.items()
    }
    return {table: versions for table, versions in found.items() if versions}


def _with_the_same_rows(ledger: Ledger, manifest: Manifest) -> list[Manifest]:
    """The same input counts too, because a newer library writes the same rows as other bytes."""
    inputs = {offer.digest: offer.inputs for offer in ledger.of(Offered)}
    others = [event.manifest for event in ledger.ever_published() if event.digest != manifest.digest]
    return [it for it in others if it.has_rows_of(manifest) or inputs[it.digest] == inputs[manifest.digest]]


def _version_to_withdraw(spec: Spec, version: str | None) -> Manifest:
    """The one named, or else one whose withdrawal was cut short, or else the latest."""
    if version is None and (note := _note_path(spec)).exists():
        unfinished = find_version(spec, _Unfinished.load(note).version)
        if Ledger(spec).of(Withdrawn, unfinished.digest):
            return unfinished
    return find_version(spec, version)


def _note_path(spec: Spec) -> Path:
    return Store(spec.project).folder(spec.name) / "withdrawing.json"


def _take_back(spec: Spec, ledger: Ledger, manifest: Manifest) -> list[str]:
    """Goes by where each version was approved to go, which the spec may no longer say. Returns what failed."""
    standing = [(event.manifest, _settings(spec, event.manifest)) for event in reversed(ledger.not_withdrawn())]
    settings = _settings(spec, manifest)
    place = settings.place(spec.project)
    previous = next((it for it, its in standing if its.place(spec.project) == place), None)
    steps: list[Callable[[], None]] = [partial(_take_from, spec, place / spec.name, manifest, previous)]
    if spec.destination != place / spec.name:  # The versions may have been moved along with the setting.
        steps.append(partial(_take_if_there, spec, ledger, manifest))
    if database := settings.database:
        loaded = next((it for it, its in standing if its.database == database), None)
        steps.append(partial(_take_from_database, spec, ledger, database, loaded))
    failures = []
    for step in steps:  # One place that can't be reached must not keep the data in another.
        try:
            step()
        except XgenError as error:
            failures.append(str(error))
    return failures


def _settings(spec: Spec, manifest: Manifest) -> Publish:
    return Publish.model_validate(Candidate.of(spec, manifest.digest).terms.spec["publish"])


def _take_from(spec: Spec, place: Path | S3Url, manifest: Manifest, previous: Manifest | None) -> None:
    with opened(spec, place) as destination:
        _keep_in_store(spec, destination, manifest)
        latest = None
        try:
            if previous:
                put_in_place(spec, destination, previous)
                latest = previous.version
        finally:
            try:
                destination.point_latest_at(latest)
            finally:
                destination.take_down(manifest.version)


def _take_if_there(spec: Spec, ledger: Ledger, manifest: Manifest) -> None:
    if not list(spec.destination.glob(f"{manifest.version}/*")):
        return
    with opened(spec, spec.destination) as destination:
        there = [event.manifest for event in ledger.not_withdrawn() if destination.has(event.manifest.version)]
    _take_from(spec, spec.destination, manifest, there[-1] if there else None)


def _keep_in_store(spec: Spec, destination: Destination, manifest: Manifest) -> None:
    """The approved files are kept once, in the candidate. Anything else that was there goes under `withdrawn`."""
    store, public = Store(spec.project), Candidate.of(spec, manifest.digest).folder / PUBLIC
    kept = store.folder(spec.name) / "withdrawn" / manifest.version
    destination.copy_out(manifest.version, kept)
    for name, sha in hash_files(kept).items():
        if manifest.files.get(name) != sha:
            continue
        if (public / name).exists() and hash_file(public / name) == sha:
            (kept / name).unlink()
        else:
            (kept / name).replace(private_folder(public) / name)
    store.commit(spec.name)


def _take_from_database(spec: Spec, ledger: Ledger, database: Database, previous: Manifest | None) -> None:
    try:
        load_database(spec, ledger, database, previous)
    except XgenError:
        if previous:  # Better no tables than withdrawn ones.
            load_database(spec, ledger, database, None)
        raise
