"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from xgen_core.errors import InputError, suggest

if TYPE_CHECKING:
    from xgen_core.tables.options import ColumnOptions

SpecArgument = Annotated[Path, typer.Argument(metavar="SPEC", help="The release's YAML file.")]
SourceArgument = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A CSV, Parquet, Excel or SQLite file, or a connection's name.")
]
DigestArgument = Annotated[
    str | None, typer.Argument(metavar="[DIGEST]", help="The start of a candidate's digest. Default: the newest.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output, and nothing else.")]
TableOption = Annotated[str | None, typer.Option(help="The table to read from a database.")]
QueryOption = Annotated[str | None, typer.Option(help="A SELECT to read from a database, instead of a table.")]
SheetOption = Annotated[str | None, typer.Option(help="The sheet to read from a workbook.")]
SubjectOption = Annotated[
    str | None, typer.Option(help="The column that says whose row it is, where one person has several.")
]
ColumnsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=KIND[:FORMAT]",
        help="Declare a column's kind, as in zip=category or born=date:%d/%m/%Y. May be repeated.",
    ),
]


def declared_columns(declarations: list[str] | None) -> dict[str, "ColumnOptions"]:
    """What the `--column` options declare.

    >>> declared_columns(["a=b=time:%H:%M"])["a=b"].format
    '%H:%M'
    """
    from xgen_core.settings import validated
    from xgen_core.tables.options import IDENTIFIER_KINDS, ColumnOptions, Kind

    columns = {}
    for declaration in declarations or ():
        name, _, described = declaration.rpartition("=")
        kind, _, detail = described.partition(":")
        if not name:
            raise InputError(f"--column {declaration}: this is not NAME=KIND. Write it like zip=category.")
        if kind not in get_args(Kind):
            raise InputError(f"--column {declaration}: there is no such kind. {suggest(kind, get_args(Kind))}")
        detail_key = "fake" if kind in IDENTIFIER_KINDS else "format"
        columns[name] = validated(ColumnOptions, {"kind": kind, detail_key: detail or None}, f"--column {declaration}")
    return columns


@contextmanager
def hinting_at_column() -> Iterator[None]:
    """An error about a column says what to put in a spec. Where there is none yet, add how to say it instead."""
    try:
        yield
    except InputError as error:
        if str(error).startswith("columns.") and "`" in str(error):
            raise InputError(f"{error} On the command line, write --column NAME=KIND or NAME=KIND:FORMAT.") from None
        raise
