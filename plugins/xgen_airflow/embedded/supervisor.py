"""The process that runs Airflow's components, and stops them all when one dies or standard input closes.

Watching standard input means that they stop even when `xgen` is killed outright. Airflow is imported once and the
components are forked from here, which saves each of them that time and memory.
"""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

import psutil

# Without --skip-serve-logs the scheduler would serve task logs on every interface. Approvals need no triggerer.
COMPONENTS = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"])
GRACE_SECONDS = 2


def run_airflow(arguments: list[str]) -> None:
    from airflow.__main__ import main

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.argv = ["airflow", *arguments]
    main()


def migrate_if_needed() -> None:
    from airflow import __version__, settings

    home = Path(os.environ["AIRFLOW_HOME"])
    stamp = home / f"migrated-{__version__}"
    if not (stamp.exists() and (home / "airflow.db").exists()):
        run_airflow(["db", "migrate"])
        stamp.touch()
    settings.get_engine().dispose()  # A SQLite connection must not cross a fork.


def stop_descendants() -> None:
    descendants = psutil.Process().children(recursive=True)
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)
        _, descendants = psutil.wait_procs(descendants, timeout=GRACE_SECONDS)


def supervise() -> None:
    migrate_if_needed()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # System libraries on macOS do not survive a fork.
    context = multiprocessing.get_context("spawn") if sys.platform == "darwin" else multiprocessing.get_context("fork")
    components = [context.Process(target=run_airflow, args=(arguments,)) for arguments in COMPONENTS]
    try:
        for component in components:
            component.start()
        with suppress(KeyboardInterrupt):
            wait([sys.stdin.fileno(), *(component.sentinel for component in components)])
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        stop_descendants()


if __name__ == "__main__":
    supervise()
