"""The confidential store: the secret, and each release's ledger, runs and candidates."""

import hmac
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock

from xgen_core.errors import InputError
from xgen_core.release.files import canonical, private_folder, write_private
from xgen_core.release.spec import Spec

_SECRET_BYTES = 32


class Store:
    def __init__(self, project: Path) -> None:
        self.root = Path(os.environ.get("XGEN_STORE") or Path(project) / ".xgen" / "store").expanduser().resolve()

    def folder(self, release: str) -> Path:
        return self.root / "releases" / release

    def lock(self, release: str) -> BaseFileLock:
        """Held for every change to a release's state. A thread may take it again while holding it."""
        self.secret()
        return _lock_on(private_folder(self.folder(release)))

    def secret(self) -> bytes:
        """Made once. It decides who is held out, so it is never replaced silently."""
        path = self.root / "secret.v1"
        try:
            if not path.exists():
                self._create(path)
            secret = path.read_bytes()
        except OSError as error:
            raise InputError(
                f"{self.root}: the store can't be used ({error.strerror}). Set XGEN_STORE to a folder that you own."
            ) from None
        if len(secret) != _SECRET_BYTES:
            raise InputError(f"{path}: the store's secret is damaged. Restore it from a backup.")
        return secret

    def derive(self, purpose: str, *parts: object) -> bytes:
        """A value that only the secret's holder can compute, and that says nothing of those for other purposes."""
        return hmac.digest(self.secret(), canonical([purpose, *parts]), "sha256")

    def _create(self, path: Path) -> None:
        with _lock_on(private_folder(self.root)):
            if path.exists():
                return
            if (self.root / "releases").exists():
                raise InputError(f"{path}: the store has releases but has lost its secret. Restore it from a backup.")
            write_private(self.root / ".gitignore", b"*\n")
            write_private(path, secrets.token_bytes(_SECRET_BYTES))


@contextmanager
def synced(spec: Spec, run_id: str | None = None) -> Iterator[None]:
    """Wraps a stage (give its run's id) or a read of a release. A local store needs nothing done."""
    yield


def _lock_on(folder: Path) -> BaseFileLock:
    return FileLock(folder / ".lock", mode=0o600, is_singleton=True)
