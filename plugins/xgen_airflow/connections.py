"""Turns the id of an Airflow connection into a SQLAlchemy engine."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from xgen_core.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import Engine


def engine_for(name: str) -> "Engine":
    """In a task, Airflow finds the connection. Elsewhere it looks only in AIRFLOW_CONN_* and secrets backends."""
    if "airflow" in sys.modules:
        return _look_up(name)
    if not any(re.match(r"AIRFLOW_(HOME$|CONFIG$|CONN_|_)", variable) for variable in os.environ):
        raise LookupError(name)  # No need to spend seconds importing Airflow to learn that.
    # Airflow logs to standard output, which belongs to `--json`.
    with _outside_the_home_folder(), redirect_stdout(sys.stderr):
        os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "CRITICAL")
        return _look_up(name)


@contextmanager
def _outside_the_home_folder() -> Iterator[None]:
    """Importing Airflow creates ~/airflow, unless AIRFLOW_HOME is set."""
    if "AIRFLOW_HOME" in os.environ:
        yield
        return
    with TemporaryDirectory(prefix="xgen-airflow-") as folder:
        os.environ["AIRFLOW_HOME"] = folder
        try:
            yield
        finally:
            del os.environ["AIRFLOW_HOME"]


def _look_up(name: str) -> "Engine":
    from airflow.providers.common.sql.hooks.sql import DbApiHook
    from airflow.sdk import Connection

    connection = Connection.get(name)
    try:
        hook = connection.get_hook()
        if isinstance(hook, DbApiHook):
            return hook.get_sqlalchemy_engine()
        cause = "is not a SQL database"
    except Exception as error:  # Its message may hold the password.
        cause = f"could not be set up ({type(error).__name__})"
    raise InputError(
        f'connection "{name}": this Airflow connection, of type "{connection.conn_type}", {cause}. '
        "Check its fields, and that the database's Airflow provider is installed (xgen[postgres] for PostgreSQL)."
    )
