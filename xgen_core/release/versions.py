"""Version folders at the destination: built out of sight, then shown in one rename."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from xgen_core.errors import InputError, Refused
from xgen_core.release.candidate import PUBLIC, Candidate
from xgen_core.release.files import flush, remove, scratch
from xgen_core.release.ledger import Ledger, Published
from xgen_core.release.manifest import MANIFEST, Manifest
from xgen_core.release.spec import Spec
from xgen_core.release.verify import verify


@dataclass(frozen=True)
class Version:
    name: str
    path: Path
    digest: str


@contextmanager
def writing_to(spec: Spec) -> Iterator[None]:
    try:
        spec.destination.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"{spec.path.name}: publish.to: can't write to {spec.destination} ({error.strerror}). "
            "Make it a writable folder with room to spare, then run again."
        ) from None


def install(spec: Spec, ledger: Ledger, manifest: Manifest) -> Version:
    """Records the version and puts it in place, doing only what is not yet done. The caller holds the lock.

    The ledger is written after the folder is whole and before it is visible. So a version is never visible without
    its record, and a retry after a crash finishes the same version.
    """
    version = Version(manifest.version, spec.destination / manifest.version, manifest.digest)
    with writing_to(spec):
        for abandoned in spec.destination.glob(".unfinished-*"):
            remove(abandoned)
        if version.path.exists():
            _require_match(version.path, manifest, f"{version.path} was altered. Move it away and run again.")
        else:
            with scratch(spec.destination) as draft:
                _fill(draft, Candidate.of(spec, manifest.digest), manifest)
                if not ledger.of(Published, manifest.digest):
                    ledger.append(Published(digest=manifest.digest, manifest=manifest))
                draft.rename(version.path)
        version.path.chmod(0o555)
        if ledger.of(Published)[-1].digest == manifest.digest:
            _point_latest_at(version.path)
    return version


def _fill(draft: Path, candidate: Candidate, manifest: Manifest) -> None:
    for path in (candidate.folder / PUBLIC).glob("*"):
        shutil.copyfile(path, draft / path.name)
    (draft / MANIFEST).write_bytes(manifest.to_bytes())
    for path in draft.iterdir():
        path.chmod(0o444)
        flush(path)
    flush(draft)
    _require_match(draft, manifest, f"candidate {manifest.digest[:12]}: its files changed in the store. Restore them.")


def _require_match(folder: Path, manifest: Manifest, refusal: str) -> None:
    found = verify(folder)
    if not (found.ok and found.manifest and found.manifest.checksum == manifest.checksum):
        raise Refused(refusal)


def _point_latest_at(path: Path) -> None:
    with scratch(path.parent) as draft:
        (draft / "latest").symlink_to(path.name)
        (draft / "latest").replace(path.parent / "latest")
    flush(path.parent)
