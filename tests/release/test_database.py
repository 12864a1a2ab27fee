import datetime as dt
import secrets
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from xgen_core.errors import InputError, Refused
from xgen_core.release import database
from xgen_core.release.database import ForeignKey, TableFile, swap_tables
from xgen_core.release.spec import Database


class Warehouse:
    def __init__(self, url, folder):
        self.engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
        self.folder, self.schema = folder, f"s{secrets.token_hex(4)}"

    def file(self, columns, *constraints):
        pq.write_table(pa.table(columns), path := self.folder / secrets.token_hex(4))
        return TableFile(path, *constraints)

    def swap(self, version, tables, release="people", **options):
        swap_tables(Database(connection="out", schema=self.schema), release, version, tables, **options)

    def family(self, *ids):
        visits = self.file({"person": list(ids), "n": [1] * len(ids)}, ("person", "n"), [ForeignKey(["person"], "a")])
        return {"b": visits, "a": self.file({"id": list(ids)}, ("id",))}

    def sql(self, statement):
        with self.engine.connect() as connection:
            connection.exec_driver_sql(f"SET search_path = {self.schema}")
            result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            return [tuple(row) for row in result] if result.returns_rows else None

    def tables(self):
        return sorted(sa.inspect(self.engine).get_table_names(self.schema))


@pytest.fixture
def warehouse(postgres_url, tmp_path, monkeypatch):
    monkeypatch.setenv("XGEN_CONNECTION_OUT", postgres_url)
    return Warehouse(postgres_url, tmp_path)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_types_values_and_names_arrive_as_they_are(warehouse, driver, postgres_url, monkeypatch):
    monkeypatch.setenv("XGEN_CONNECTION_OUT", postgres_url.replace("psycopg", driver))
    moment = dt.datetime(2024, 3, 31, 1, 30, 0, 123456)
    cells = [
        (True, pa.bool_()),
        (-(2**63), pa.int64()),
        (2**64 - 1, pa.uint64()),
        (0.1 + 0.2, pa.float64()),
        (float("inf"), pa.float32()),
        (Decimal("12345678901234567890.10"), pa.decimal128(30, 2)),
        *((text, pa.large_string()) for text in ("", "007", 'é,"\r\n\\.\n\\N')),
        ("north", pa.dictionary(pa.int8(), pa.string())),
        (moment.date(), pa.date32()),
        (moment.time(), pa.time64("us")),
        (moment, pa.timestamp("ns")),
        (moment.replace(tzinfo=dt.UTC), pa.timestamp("us", "Europe/Paris")),
        (dt.timedelta(days=-400, microseconds=1), pa.duration("ns")),
    ]
    columns = {f'{place} %s :x "); --': pa.array([cell, None], kind) for place, (cell, kind) in enumerate(cells)}
    warehouse.swap("v0001-a", {'Or"der %': warehouse.file(columns)})
    rows = warehouse.sql('SELECT * FROM "Or""der %"')
    assert rows == [tuple(cell for cell, _ in cells), (None,) * len(cells)]
    assert [column["name"] for column in sa.inspect(warehouse.engine).get_columns('Or"der %', warehouse.schema)] == [
        *columns
    ]
    with pytest.raises(InputError, match="1 to 63 bytes"):
        warehouse.swap("v0002-a", {"t": warehouse.file({"é" * 32: [1]})})


def test_keys_hold_a_retry_changes_nothing_and_only_a_withdrawal_goes_back(warehouse):
    warehouse.swap("v0001-a", warehouse.family(1) | {"retired": warehouse.file({"x": [1]})})
    warehouse.swap("v0002-b", warehouse.family(2, 3))
    assert warehouse.tables() == ["a", "b"]
    for statement in ("INSERT INTO a VALUES (2)", "INSERT INTO b VALUES (2, 1)", "INSERT INTO b VALUES (9, 1)"):
        with pytest.raises(sa.exc.IntegrityError):
            warehouse.sql(statement)
    identity = warehouse.sql("SELECT 'a'::regclass::oid")
    warehouse.swap("v0002-b", warehouse.family(2, 3))
    with pytest.raises(Refused, match="holds v0002-b"):
        warehouse.swap("v0001-a", warehouse.family(1))
    with pytest.raises(InputError, match="don't satisfy a key"):
        warehouse.swap("v0003-c", warehouse.family(4, 4))
    assert warehouse.sql("SELECT 'a'::regclass::oid") == identity
    warehouse.swap("v0001-a", warehouse.family(1), withdrawn=["v0002-b"])
    assert warehouse.sql("SELECT * FROM a") == [(1,)]
    warehouse.swap(None, {}, withdrawn=["v0001-a"])
    assert warehouse.tables() == []


def test_what_others_made_is_never_replaced(warehouse):
    warehouse.swap("v0001-a", warehouse.family(1))
    with pytest.raises(InputError, match="didn't make it"):
        warehouse.swap("v0002-b", warehouse.family(2), release="another")
    warehouse.sql("CREATE TABLE mine (id bigint REFERENCES a ON DELETE CASCADE); INSERT INTO mine VALUES (1)")
    for also in ("SELECT", "CREATE VIEW seen AS SELECT * FROM a"):
        warehouse.sql(also)
        with pytest.raises(InputError, match="foreign key"):
            warehouse.swap("v0002-b", warehouse.family(2))
    assert warehouse.sql("SELECT * FROM mine") == [(1,)]
    warehouse.sql("DROP VIEW seen; DROP TABLE mine, b; CREATE TABLE b AS SELECT 7")
    with pytest.raises(InputError, match="didn't make it"):
        warehouse.swap("v0002-b", warehouse.family(2))
    warehouse.swap(None, {}, withdrawn=["v0001-a"])
    assert (warehouse.tables(), warehouse.sql("SELECT * FROM b")) == (["b"], [(7,)])


@pytest.mark.parametrize("step", ["_copy", "_drop"])
def test_a_dropped_connection_leaves_the_old_tables(warehouse, monkeypatch, step):
    warehouse.swap("v0001-a", warehouse.family(1))
    original = getattr(database, step)

    def then_drop(connection, *arguments):
        original(connection, *arguments)
        warehouse.sql(f"SELECT pg_terminate_backend({connection.connection.driver_connection.info.backend_pid}, 5000)")

    with monkeypatch.context() as patch:
        patch.setattr(database, step, then_drop)
        with pytest.raises(InputError, match="connection dropped"):
            warehouse.swap("v0002-b", warehouse.family(2))
    assert (warehouse.tables(), warehouse.sql("SELECT * FROM a, b")) == (["a", "b"], [(1, 1, 1)])
    warehouse.swap("v0002-b", warehouse.family(2))
    assert warehouse.sql("SELECT * FROM a, b") == [(2, 2, 1)]


def test_a_view_follows_the_versions_and_keeps_no_withdrawn_row(warehouse):
    warehouse.swap("v0001-a", warehouse.family(1))
    warehouse.sql("CREATE VIEW mine AS SELECT id FROM a JOIN b ON id = person")
    warehouse.swap("v0002-b", warehouse.family(2))
    assert (warehouse.sql("SELECT * FROM mine"), warehouse.tables()) == ([(2,)], ["a", "b"])
    with pytest.raises(InputError, match="other tables, columns or keys"):
        warehouse.swap("v0003-c", warehouse.family(3) | {"a": warehouse.file({"id": [3], "new": [0]}, ("id",))})
    warehouse.swap(None, {}, withdrawn=["v0001-a", "v0002-b"])
    assert warehouse.sql("SELECT * FROM a") == warehouse.sql("SELECT * FROM b") == []
    warehouse.swap("v0003-c", warehouse.family(3), withdrawn=["v0001-a", "v0002-b"])
    assert warehouse.sql("SELECT * FROM mine") == [(3,)]


def test_a_new_version_changes_nobodys_access(warehouse):
    reader = f"R %{warehouse.schema}"
    warehouse.swap("v0001-a", warehouse.family(1))
    warehouse.sql(
        f'CREATE ROLE "{reader}"; GRANT SELECT ON a TO "{reader}"; GRANT SELECT (n) ON b TO "{reader}"; '
        f"ALTER DEFAULT PRIVILEGES IN SCHEMA {warehouse.schema} GRANT SELECT ON TABLES TO PUBLIC"
    )
    warehouse.swap("v0002-b", warehouse.family(2))
    asked = (f"has_column_privilege('{reader}', {it}, 'SELECT')" for it in ("'a', 'id'", "'b', 'n'", "'b', 'person'"))
    assert warehouse.sql(f"SELECT {', '.join(asked)}") == [(True, True, False)]
    warehouse.sql("ALTER TABLE a ENABLE ROW LEVEL SECURITY")
    warehouse.swap("v0003-c", warehouse.family(3))
    assert warehouse.sql("SELECT relrowsecurity, id FROM pg_class, a WHERE oid = 'a'::regclass") == [(True, 3)]
