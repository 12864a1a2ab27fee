"""The places that hold a release's versions, a folder or a prefix on S3, behind the same few steps."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from xgen_core.errors import InputError
from xgen_core.release.files import flush, private_file, remove, scratch
from xgen_core.release.manifest import MANIFEST
from xgen_core.release.s3 import S3Url
from xgen_core.release.spec import Spec
from xgen_core.release.store import Store

LATEST = "latest"


@dataclass(frozen=True)
class Folder:
    """A version is built out of sight, and appears or goes in one rename."""

    place: Path
    workspace: Path

    def has(self, version: str) -> bool:
        return (self.place / version).exists()

    @contextmanager
    def reading(self, version: str) -> Iterator[Path]:
        yield self.place / version

    def show(self, draft: Path, version: str) -> None:
        draft.rename(self.place / version)
        (self.place / version).chmod(0o555)

    def copy_out(self, version: str, folder: Path) -> None:
        for path in (self.place / version).rglob("*"):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file, private_file(folder / path.relative_to(self.place / version)) as copy:
                    shutil.copyfileobj(file, copy)

    def take_down(self, version: str) -> None:
        if self.has(version):
            hidden = self.place / f".unfinished-{version}"
            (self.place / version).chmod(0o700)
            (self.place / version).rename(hidden)
            flush(self.place)
            shutil.rmtree(hidden)

    def point_latest_at(self, version: str | None) -> None:
        if version is None:
            (self.place / LATEST).unlink(missing_ok=True)
        else:
            (self.place / version).chmod(0o555)
            with scratch(self.place) as draft:
                (draft / LATEST).symlink_to(version)
                (draft / LATEST).replace(self.place / LATEST)
        flush(self.place)


@dataclass(frozen=True)
class Bucket:
    """S3 has no rename, so a version is there only while its manifest is: it comes last and goes first."""

    place: S3Url
    workspace: Path

    def has(self, version: str) -> bool:
        return (self.place / version / MANIFEST).read() is not None

    @contextmanager
    def reading(self, version: str) -> Iterator[Path]:
        with scratch(self.workspace) as folder:
            self.copy_out(version, folder)
            yield folder

    def show(self, draft: Path, version: str) -> None:
        for path in sorted(draft.iterdir(), key=lambda path: path.name == MANIFEST):
            (self.place / version / path.name).upload(path)

    def copy_out(self, version: str, folder: Path) -> None:
        for name in (self.place / version).listing():
            (self.place / version / name).download(folder / name)

    def take_down(self, version: str) -> None:
        (self.place / version / MANIFEST).delete()
        (self.place / version).delete_all()

    def point_latest_at(self, version: str | None) -> None:
        if version is None:
            (self.place / LATEST).delete()
        else:
            (self.place / LATEST).write(f"{version}\n".encode())


Destination = Folder | Bucket


@contextmanager
def opened(spec: Spec, place: Path | S3Url) -> Iterator[Destination]:
    """The caller holds the release's lock, so whatever is unfinished here was abandoned."""
    destination = (
        Folder(place, place) if isinstance(place, Path) else Bucket(place, Store(spec.project).folder(spec.name))
    )
    try:
        destination.workspace.mkdir(parents=True, exist_ok=True)
        for abandoned in destination.workspace.glob(".unfinished-*"):
            remove(abandoned)
        yield destination
    except OSError as error:
        raise InputError(
            f"{spec.path.name}: publish.to: can't write to {destination.workspace} ({error.strerror}). "
            "Make it a writable folder with room to spare, then run again."
        ) from None
