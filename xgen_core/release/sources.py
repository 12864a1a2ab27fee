"""Reading the table that a spec's `source` names."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from pandas import DataFrame
from sqlalchemy import Engine

from xgen_core.errors import InputError, suggest
from xgen_core.release.interval import Interval
from xgen_core.release.spec import Source
from xgen_core.tables.options import IDENTIFIER_KINDS, ColumnOptions
from xgen_core.tables.sources.files import read_file
from xgen_core.tables.sources.notices import notify
from xgen_core.tables.sources.sql import connect, connect_sqlite, is_sqlite, read_sql, table_names

Fallback = Callable[[str], Engine]


def read_source(
    source: Source,
    project: Path,
    *,
    columns: Mapping[str, ColumnOptions] | None = None,
    untyped: Collection[str] = (),
    interval: Interval | None = None,
    fallback: Fallback | None = None,
) -> DataFrame:
    """Without an `interval`, as when drafting, a query that asks for one gets all time until now."""
    interval = interval or Interval.before()
    if ":data_interval_" in (source.query or ""):
        notify(interval.describe())
    if source.connection:
        with connect(source.connection, fallback) as connection:
            return read_sql(connection, table=source.table, query=source.query, parameters=interval.parameters)
    path = project / Path(source.path or "").expanduser()
    if path.is_file() and is_sqlite(path):
        return _read_sqlite(path, source, interval)
    if path.is_file() and (source.table or source.query):
        raise InputError(f"{path.name} is not a SQLite database. Remove `table` and `query`.")
    codes = [name for name, declared in (columns or {}).items() if _is_code(declared)]
    return read_file(path, sheet=source.sheet, as_text=untyped, codes=codes, decimal=source.decimal)


def _is_code(declared: ColumnOptions) -> bool:
    return declared.kind in ("category", *IDENTIFIER_KINDS) or bool(declared.public) or declared.rare == "redraw"


def _read_sqlite(path: Path, source: Source, interval: Interval) -> DataFrame:
    with connect_sqlite(path) as connection:
        if source.table or source.query:
            return read_sql(connection, table=source.table, query=source.query, parameters=interval.parameters)
        names = table_names(connection)
        if len(names) != 1:
            raise InputError(f"{path.name} holds {len(names)} tables, so `table` must name one. {suggest('', names)}")
        return read_sql(connection, table=names[0])
