"""Fixtures that several test folders share."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest


def _postgres_programs() -> Path:
    candidates = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if initdb := next(filter(None, candidates), None):
        return Path(initdb).resolve().parent
    if os.environ.get("CI"):
        pytest.fail("PostgreSQL isn't installed, and CI must test against it")
    pytest.skip("PostgreSQL isn't installed")


@pytest.fixture(scope="session")
def postgres_url() -> Iterator[str]:
    """The URL, with a password, of a PostgreSQL server that lives as long as the test session."""
    programs = _postgres_programs()
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    password = secrets.token_hex(12)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="xgen-postgres-") as folder:

        def run(program: str, *arguments: str) -> None:
            command = [programs / program, "-D", "data", *arguments]
            done = subprocess.run(command, user=user, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run("initdb", "-U", "xgen", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''", "start")
        try:
            yield f"postgresql+psycopg://xgen:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
