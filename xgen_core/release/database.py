"""A version's Parquet files as PostgreSQL tables, all swapped in one transaction."""

import io
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow.parquet as pq
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGDialect

from xgen_core.errors import InputError, Refused
from xgen_core.release.column_types import as_csv, sql_type
from xgen_core.release.spec import Database
from xgen_core.tables.sources.connections import find_engine

MAX_NAME_BYTES = 63
WAIT_SECONDS = 60

# No statement here has parameters, so a "%" in a name must not be doubled.
_quote = PGDialect(paramstyle="named").identifier_preparer.quote_identifier  # type: ignore[no-untyped-call]
_CAUSES = {
    "2BP01": "a view or a foreign key depends on a table that must be replaced. Drop it",
    "42501": "the user may not create or drop tables in this schema. Grant that",
    "55P03": f"a reader kept a table locked for {WAIT_SECONDS} seconds. Let it finish",
    "53100": "the server's disk is full. Make room",
    "23": "the rows don't satisfy a key or a foreign key. Correct the spec's keys",
    "22": "a value doesn't fit PostgreSQL's types, such as text with a NUL character. Correct the source",
    "28": "the login was refused. Check the user and password",
}
_RELATIONS = sa.text(
    "SELECT c.relname, obj_description(c.oid, 'pg_class') FROM pg_catalog.pg_class c "
    "JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = :schema"
)


class ForeignKey(NamedTuple):
    columns: Sequence[str]
    references: str  # A table, whose key is meant.


class TableFile(NamedTuple):
    path: Path
    key: Sequence[str] = ()
    foreign_keys: Sequence[ForeignKey] = ()


def swap_tables(
    database: Database,
    release: str,
    version: str | None,
    tables: Mapping[str, TableFile],
    withdrawn: Collection[str] = (),
) -> None:
    """Replaces the release's tables with these. With no version, removes its tables of withdrawn versions."""
    schema = database.schema
    _check_names([schema, *tables, *(name for table in tables.values() for name in pq.read_schema(table.path).names)])
    with _transaction(database.connection) as connection:
        connection.execute(sa.text("SELECT pg_advisory_xact_lock(hashtext(:name))"), {"name": f"xgen {schema}"})
        _run(connection, f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'")
        comments = {row[0]: row[1] for row in connection.execute(_RELATIONS, {"schema": schema})}
        ours = {name: found for name, comment in comments.items() if (found := _version_in(comment, release, name))}
        if version is None:
            _drop(connection, schema, [name for name in ours if ours[name] in withdrawn])
            return
        if ours == dict.fromkeys(tables, version):
            return
        if taken := [name for name in tables if name in comments and name not in ours]:
            raise InputError(
                f'"{taken[0]}" is already in the schema "{schema}", and this release didn\'t make it. '
                "Rename it, or publish to another schema."
            )
        if newer := [it for it in {*ours.values()} - {version, *withdrawn} if _number(it) >= _number(version)]:
            raise Refused(f'the schema "{schema}" holds {newer[0]}, which {version} may not replace. Check the store.')
        if not sa.inspect(connection).has_schema(schema):
            _run(connection, f"CREATE SCHEMA {_quote(schema)}")
        # Readers keep the old tables while the new ones fill, and wait only for the renaming.
        drafts = _build(connection, schema, tables)
        _drop(connection, schema, ours)
        for name, draft in drafts.items():
            _run(connection, f"ALTER TABLE {draft} RENAME TO {_quote(name)}")
            mark = json.dumps({"xgen": 1, "release": release, "table": name, "version": version})
            tag = f"$x{uuid4().hex}$"
            _run(connection, f"COMMENT ON TABLE {_quote(schema)}.{_quote(name)} IS {tag}{mark}{tag}")


def _build(connection: sa.Connection, schema: str, tables: Mapping[str, TableFile]) -> dict[str, str]:
    drafts = {name: f"{_quote(schema)}.xgen_{uuid4().hex[:16]}" for name in tables}
    for name, table in tables.items():
        with pq.ParquetFile(table.path) as file:
            columns = ", ".join(f"{_quote(field.name)} {sql_type(field)}" for field in file.schema_arrow)
            _run(connection, f"CREATE TABLE {drafts[name]} ({columns})")
            for batch in file.iter_batches():
                _copy(connection, f"COPY {drafts[name]} FROM STDIN (FORMAT csv, ENCODING 'UTF8')", as_csv(batch))
        if table.key:
            _run(connection, f"ALTER TABLE {drafts[name]} ADD PRIMARY KEY ({_listed(table.key)})")
    for name, table in tables.items():
        for link in table.foreign_keys:
            constraint = f"FOREIGN KEY ({_listed(link.columns)}) REFERENCES {drafts[link.references]}"
            _run(connection, f"ALTER TABLE {drafts[name]} ADD {constraint}")
    return drafts


def _copy(connection: sa.Connection, statement: str, rows: bytes) -> None:
    cursor: Any = connection.connection.cursor()
    with cursor:
        if connection.dialect.driver == "psycopg2":  # What an Airflow connection may bring.
            cursor.copy_expert(statement, io.BytesIO(rows))
        else:
            with cursor.copy(statement) as copy:
                copy.write(rows)


def _drop(connection: sa.Connection, schema: str, names: Collection[str]) -> None:
    if names:
        _run(connection, "DROP TABLE " + ", ".join(f"{_quote(schema)}.{_quote(name)}" for name in names))


def _run(connection: sa.Connection, statement: str) -> None:
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(_quote, names))


def _version_in(comment: str | None, release: str, table: str) -> str | None:
    """The mark names its table, so one that somebody renamed is theirs from then on."""
    with suppress(ValueError, TypeError, KeyError):
        mark = json.loads(comment or "")
        if (mark["xgen"], mark["release"], mark["table"]) == (1, release, table):
            return mark["version"] if re.fullmatch(r"v\d+-\w+", mark["version"]) else None
    return None


def _number(version: str) -> int:
    return int(version[1:].partition("-")[0])


def _check_names(names: Sequence[str]) -> None:
    for name in names:  # PostgreSQL would cut a long one short without an error.
        if not 0 < len(name.encode()) <= MAX_NAME_BYTES or "\0" in name:
            raise InputError(f'"{name}" can\'t be a name in PostgreSQL. Use one of 1 to {MAX_NAME_BYTES} bytes.')


@contextmanager
def _transaction(name: str) -> Iterator[sa.Connection]:
    engine = find_engine(name, None)
    try:
        if engine.dialect.name != "postgresql" or engine.dialect.driver not in ("psycopg", "psycopg2"):
            raise InputError(f'connection "{name}": isn\'t PostgreSQL through psycopg. Name a connection that is.')
        try:
            with engine.execution_options(isolation_level="READ COMMITTED").begin() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            raise InputError(f'connection "{name}": {_cause(error)}, then run again.') from None
    finally:
        engine.dispose()


def _cause(error: BaseException) -> str:
    """From the code alone: a driver's text may quote the host, the user or a row."""
    original = getattr(error, "orig", error)
    code = getattr(original, "sqlstate", None) or getattr(original, "pgcode", None) or "08"
    if code.startswith(("08", "57P")):
        return "the database can't be reached, or the connection dropped. Check the server and the login"
    return _CAUSES.get(code) or _CAUSES.get(code[:2]) or f"PostgreSQL refused (SQLSTATE {code}). See its log"
