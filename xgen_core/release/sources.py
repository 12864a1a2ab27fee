"""Reading the table that a spec's `source` names."""

from collections.abc import Callable
from pathlib import Path

from pandas import DataFrame
from sqlalchemy import Engine

from xgen_core.errors import InputError, suggest
from xgen_core.release.spec import Source
from xgen_core.tables.sources.files import read_file
from xgen_core.tables.sources.sql import connect, connect_sqlite, is_sqlite, read_sql, table_names

Fallback = Callable[[str], Engine]


def read_source(source: Source, project: Path, *, fallback: Fallback | None = None) -> DataFrame:
    if source.connection:
        with connect(source.connection, fallback) as connection:
            return read_sql(connection, table=source.table, query=source.query)
    path = project / Path(source.path or "").expanduser()
    if path.is_file() and is_sqlite(path):
        return _read_sqlite(path, source)
    if path.is_file() and (source.table or source.query):
        raise InputError(f"{path.name} is not a SQLite database. Remove `table` and `query`.")
    return read_file(path, sheet=source.sheet)


def _read_sqlite(path: Path, source: Source) -> DataFrame:
    with connect_sqlite(path) as connection:
        if source.table or source.query:
            return read_sql(connection, table=source.table, query=source.query)
        names = table_names(connection)
        if len(names) != 1:
            raise InputError(f"{path.name} holds {len(names)} tables, so `table` must name one. {suggest('', names)}")
        return read_sql(connection, table=names[0])
