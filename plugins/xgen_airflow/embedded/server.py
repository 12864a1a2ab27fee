"""Starts and stops the embedded server."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from xgen_airflow.embedded.client import Client, is_healthy, wait_for
from xgen_airflow.embedded.home import ADMIN, HOST, Home
from xgen_core.errors import InputError, XgenError

START_SECONDS = 300
STOP_SECONDS = 20


@dataclass(frozen=True)
class Server:
    """A running Airflow."""

    home: Home
    url: str
    passwords: dict[str, str] = field(repr=False)
    process: "subprocess.Popen[bytes]"

    def client(self, user: str = ADMIN) -> Client:
        return Client(self.url, user, self.passwords[user], watch=self.check_running)

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise XgenError(f"Airflow stopped by itself. The cause is at the end of {self.home.server_log}.")

    def serve_forever(self) -> None:
        while True:
            self.check_running()
            time.sleep(1)


@contextmanager
def embedded_airflow(project: Path, *, port: int = 0, approvers: Iterable[str] = ()) -> Iterator[Server]:
    """Serve PROJECT/dags on loopback, with a login for the admin and each approver. Port 0 takes a free one."""
    home = Home(project.resolve())
    with ExitStack() as stack:
        _claim(home, stack)
        port = _available(port)
        passwords = home.configure(port, approvers)
        server = Server(home, f"http://{HOST}:{port}", passwords, _start(home))
        stack.callback(_stop, server.process)
        wait_for(lambda: is_healthy(server.url), "Airflow to start", START_SECONDS, server.check_running)
        yield server


def _claim(home: Home, stack: ExitStack) -> None:
    """Two schedulers on one SQLite file would run every task twice."""
    try:
        home.create()
        stack.enter_context(FileLock(home.folder / "server.lock", timeout=0))
    except Timeout:
        raise InputError(f"{home.project}: Airflow is already running for this folder. Stop it first.") from None
    except OSError as error:
        raise InputError(f"{home.folder}: {error.strerror}. Choose a folder that you can write to.") from None


def _available(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Port {port} on {HOST}: {cause}. Choose another with --port.") from None


def _start(home: Home) -> "subprocess.Popen[bytes]":
    home.server_log.touch(mode=0o600)
    with home.server_log.open("wb") as log:
        return subprocess.Popen(
            # -P keeps the project's own files off the import path.
            [sys.executable, "-P", "-m", "xgen_airflow.embedded.supervisor"],
            cwd=home.project,
            env=home.environment(),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C reaches us alone, and we stop the rest in order.
        )


def _stop(process: "subprocess.Popen[bytes]") -> None:
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
    finally:
        # Whatever is left in the group: the workers of a scheduler that crashed, or all of it after a second Ctrl-C.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
