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
    "2BP01": "a foreign key or another object depends on a table that must be replaced. Drop it",
    "0A000": "another table's foreign key refers to a table that must be emptied. Drop that key",
    "42501": "the user may not create tables in this schema, or doesn't own the release's. Grant that",
    "55P03": f"a reader kept a table locked for {WAIT_SECONDS} seconds. Let it finish",
    "53100": "the server's disk is full. Make room",
    "23": "the rows don't satisfy a key or a foreign key. Correct the spec's keys",
    "22": "a value doesn't fit PostgreSQL's types, such as text with a NUL character. Correct the source",
    "28": "the login was refused. Check the user and password",
}
_RELATIONS = sa.text("""
    SELECT c.relname AS name, obj_description(c.oid, 'pg_class') AS comment,
        c.relrowsecurity OR EXISTS (
            SELECT FROM pg_catalog.pg_depend d
            WHERE (d.classid, d.refclassid, d.refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, c.oid)
        ) AS built_on,
        ARRAY(
            SELECT a.attname || ' ' || format_type(a.atttypid, a.atttypmod) FROM pg_catalog.pg_attribute a
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
        ) || ARRAY(
            SELECT k.contype::text || k.conkey::text FROM pg_catalog.pg_constraint k
            WHERE k.conrelid = c.oid AND k.contype IN ('p', 'f') ORDER BY 1
        ) AS shape
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = :schema
""")
# Others' rights on a table, and on each of its columns.
_GRANTS = sa.text("""
    SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, privilege_type, attname, is_grantable
    FROM (
        SELECT relacl AS acl, NULL AS attname FROM pg_catalog.pg_class WHERE oid = CAST(:table AS regclass)
        UNION ALL SELECT attacl, attname::text FROM pg_catalog.pg_attribute WHERE attrelid = CAST(:table AS regclass)
    ) AS lists, aclexplode(acl)
    WHERE grantee <> (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = current_user)
""")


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
        found = _relations(connection, schema)
        ours = {name: held for name, row in found.items() if (held := _version_in(row.comment, release, name))}
        if version is None:
            gone = [name for name in ours if ours[name] in withdrawn]
            if any(found[name].built_on for name in gone):
                _run(connection, f"TRUNCATE {_listed(gone, schema)}")
            else:
                _drop(connection, schema, gone)
            return
        if ours == dict.fromkeys(tables, version):
            return
        if taken := [name for name in tables if name in found and name not in ours]:
            raise InputError(
                f'"{taken[0]}" is already in the schema "{schema}", and this release didn\'t make it. '
                "Rename it, or publish to another schema."
            )
        if newer := [it for it in {*ours.values()} - {version, *withdrawn} if _number(it) >= _number(version)]:
            raise Refused(f'the schema "{schema}" holds {newer[0]}, which {version} may not replace. Check the store.')
        if not sa.inspect(connection).has_schema(schema):
            _run(connection, f"CREATE SCHEMA {_quote(schema)}")
        # Readers keep the old tables while the new ones fill.
        drafts = _build(connection, schema, tables)
        if any(found[name].built_on for name in ours):
            _refill(connection, schema, ours, drafts)
        else:
            for name in ours.keys() & tables.keys():
                columns = pq.read_schema(tables[name].path).names
                _copy_grants(connection, _listed([name], schema), _listed([drafts[name]], schema), columns)
            _drop(connection, schema, ours)
            for name, draft in drafts.items():
                _run(connection, f"ALTER TABLE {_listed([draft], schema)} RENAME TO {_quote(name)}")
        for name in tables:
            mark = json.dumps({"xgen": 1, "release": release, "table": name, "version": version})
            tag = f"$x{uuid4().hex}$"
            _run(connection, f"COMMENT ON TABLE {_listed([name], schema)} IS {tag}{mark}{tag}")


def _relations(connection: sa.Connection, schema: str) -> dict[str, sa.Row[Any]]:
    return {row.name: row for row in connection.execute(_RELATIONS, {"schema": schema})}


def _refill(connection: sa.Connection, schema: str, ours: Collection[str], drafts: Mapping[str, str]) -> None:
    """A view or row security would not outlive its table, so the tables stay and only their rows change."""
    found = _relations(connection, schema)
    if {name: found[name].shape for name in ours} != {name: found[draft].shape for name, draft in drafts.items()}:
        raise InputError(
            f'"{next(name for name in ours if found[name].built_on)}" in the schema "{schema}" has a view or row '
            "security on it, and this version has other tables, columns or keys. Remove that, run again and remake it."
        )
    _run(connection, f"TRUNCATE {_listed(ours, schema)}")
    # In one statement, because foreign keys are checked at its end.
    inserts = (
        f"t{number} AS (INSERT INTO {_listed([name], schema)} TABLE {_listed([draft], schema)})"
        for number, (name, draft) in enumerate(drafts.items())
    )
    _run(connection, f"WITH {', '.join(inserts)} SELECT 1")
    _drop(connection, schema, drafts.values())


def _copy_grants(connection: sa.Connection, old: str, new: str, columns: Collection[str]) -> None:
    """Default privileges are taken off first, or they would give back what was revoked."""
    for grantee in {row[0] for row in connection.execute(_GRANTS, {"table": new})}:
        _run(connection, f"REVOKE ALL ON {new} FROM {grantee}")
    for grantee, privilege, column, onward in connection.execute(_GRANTS, {"table": old}).all():
        if column is None or column in columns:
            right = f"{privilege} ({_quote(column)})" if column else privilege
            _run(connection, f"GRANT {right} ON {new} TO {grantee}{' WITH GRANT OPTION' if onward else ''}")


def _build(connection: sa.Connection, schema: str, tables: Mapping[str, TableFile]) -> dict[str, str]:
    """Returns the name of each table's draft."""
    names = {name: f"xgen_{uuid4().hex[:16]}" for name in tables}
    drafts = {name: _listed([draft], schema) for name, draft in names.items()}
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
    return names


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
        _run(connection, f"DROP TABLE {_listed(names, schema)}")


def _run(connection: sa.Connection, statement: str) -> None:
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _listed(names: Collection[str], schema: str | None = None) -> str:
    return ", ".join(f"{_quote(schema)}.{_quote(name)}" if schema else _quote(name) for name in names)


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
