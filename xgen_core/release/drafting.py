"""Draft a project that runs unedited: a spec, its suite and the DAG file. None of them holds a protected value."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pandas as pd
import yaml
from pydantic import TypeAdapter, ValidationError

from xgen_core.errors import InputError
from xgen_core.gate.limits import MIN_HOLDOUT_SUBJECTS
from xgen_core.gate.suites import draft_suite
from xgen_core.release.holdout import HOLDOUT_SHARE, split_holdout
from xgen_core.release.named_source import name_source
from xgen_core.release.sources import read_source
from xgen_core.release.spec import Name, Source, load_spec
from xgen_core.release.store import Store
from xgen_core.settings import explain
from xgen_core.tables.notes import identifier_notes
from xgen_core.tables.options import IDENTIFIER_KINDS, ColumnOptions, TableOptions
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.schema import ColumnSchema, Schema, infer_schema

DAG_FILE = '''"""One Airflow DAG for each spec in releases/."""

from xgen_airflow import release_dags

release_dags(__file__, globals())
'''

GITIGNORE = """# xgen's store holds a secret and, during a run, confidential rows. Back it up, but never commit it.
.xgen/
"""

_LONGEST_KEY = 1000  # YAML allows no more on one line.

_SETTINGS_TO_KNOW = """
# With no approvers named, anyone who can run the release can approve it.
# approval: {approvers: [privacy-officer], required: 1, timeout: 7d}
# schedule: "0 3 1 * *"
publish: {to: published, formats: [parquet]}  # add csv for a CSV copy
"""


def draft_release(
    source: str,
    name: str,
    folder: Path,
    *,
    table: str | None = None,
    query: str | None = None,
    subject: str | None = None,
    sheet: str | None = None,
    columns: Mapping[str, ColumnOptions] | None = None,
    tell: Callable[[str], None] = lambda line: None,
) -> Path:
    """Write the release's files under `folder` and return the spec's path. `tell` gets what the user should know."""
    folder = folder.resolve()
    spec_path, suite_path = _free_paths(folder, name)
    where = name_source(source, folder, table=table, query=query, sheet=sheet)
    options = TableOptions(subject=subject, columns=dict(columns or {}))
    frame = read_source(where, folder, columns=options.columns)
    schema = infer_schema(frame, options)
    train, holdout = split_holdout(frame, schema, Store(folder).secret())
    preparation = Preparation.fit(train, schema)
    suite = draft_suite(name, preparation, preparation.encode(train))

    spec = _spec(name, where, frame, preparation, options)
    _create_release({suite_path: json.dumps(suite, indent=2) + "\n", spec_path: spec})
    for path, text in ((folder / "dags" / "releases.py", DAG_FILE), (folder / ".gitignore", GITIGNORE)):
        if not path.exists():
            _create(path, text)
    for finding in _findings(schema, holdout):
        tell(finding)
    return spec_path


def default_name(source: str, table: str | None) -> str:
    """A release's name, from its table's or its file's.

    >>> default_name("exports/Ward visits (2024).csv", None), default_name("warehouse", "clinic.patients")
    ('Ward_visits_2024', 'patients')
    """
    stem = table.rpartition(".")[2] if table else Path(source).name.partition(".")[0]
    return re.sub(r"[^\w-]+", "_", stem).strip("_-")[:48] or "release"


def _describe_subject(schema: Schema) -> str:
    if schema.subject is None:
        return "Subject: none, so each row counts as one person. If a person can have several rows, give --subject."
    others = ", ".join(map(json.dumps, schema.other_subjects))
    doubt = f" Other keys repeat too: {others}. If one of them names the person, give --subject." if others else ""
    return f"Subject: {json.dumps(schema.subject)}. Rows that share it are protected as one person's.{doubt}"


def _findings(schema: Schema, holdout: pd.DataFrame) -> Iterator[str]:
    yield _describe_subject(schema)
    yield from identifier_notes(schema)
    people = holdout[schema.subject] if schema.subject else pd.Series(holdout.index)
    if people.nunique() + people.isna().sum() < MIN_HOLDOUT_SUBJECTS:
        yield (
            f"Warning: this table is too small for the gate, which needs {MIN_HOLDOUT_SUBJECTS} held-out subjects "
            f"(about {MIN_HOLDOUT_SUBJECTS / HOLDOUT_SHARE:.0f} in all). `xgen run` will refuse it until it grows."
        )


def _free_paths(folder: Path, name: str) -> tuple[Path, Path]:
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError as error:
        raise InputError(f"--name: {explain(error)}") from None
    spec_path, suite_path = folder / "dags" / "releases" / f"{name}.yaml", folder / "expectations" / f"{name}.json"
    for path in (spec_path, spec_path.with_suffix(".yml"), suite_path):
        if path.exists():
            raise InputError(f"{path}: already exists, and xgen never overwrites it. Choose another --name.")
    return spec_path, suite_path


def _create_release(texts: Mapping[Path, str]) -> None:
    """The spec, which comes last, and its suite: both or, if the spec isn't accepted, neither."""
    created = []
    try:
        for path, text in texts.items():
            _create(path, text)
            created.append(path)
        load_spec(created[-1])
    except BaseException:
        for path in created:
            path.unlink()
        raise


def _create(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)


def _spec(name: str, source: Source, frame: pd.DataFrame, preparation: Preparation, options: TableOptions) -> str:
    schema = preparation.table_schema
    subject = f"subject: {_inline(schema.subject)}" if schema.subject else "# subject: COLUMN"
    lines = [
        "# Drafted by `xgen init`. Each kind is a guess, with its reason beside it: correct any that is wrong.",
        f"name: {_inline(name)}",
        "tables:",
        f"  {_inline(name)}:",
        f"    source: {_inline(source.model_dump(exclude_none=True))}",
        f"    {subject}  # whose privacy is at stake, where one person has several rows",
        f"    expectations: {_inline(name)}",
        "    columns:",
    ]
    for column in schema.columns:
        settings, reason = _guess(column, options.columns.get(column.name), empty=frame[column.name].isna().all())
        reason = "".join(letter if letter.isprintable() else " " for letter in reason)
        lines.append(f"      {_inline(column.name)}: {_inline(settings)}  # {reason}")
    lines.append('    # rules: ["discharged >= admitted"]')
    if mined := preparation.rulebook.mined:
        lines.append("    mined_rules:  # found again in each run, and obeyed by every row; false turns one off")
        lines += [f"      {_inline(rule)}: true" for rule in mined if len(_inline(rule)) < _LONGEST_KEY]
    return "\n".join(lines) + "\n" + _SETTINGS_TO_KNOW


def _guess(column: ColumnSchema, declared: ColumnOptions | None, *, empty: bool) -> tuple[str | dict[str, str], str]:
    """A column's settings and the reason for them."""
    if empty and not declared and column.kind not in IDENTIFIER_KINDS:
        # A declared kind would turn detection off for whatever the column comes to hold.
        return {}, "empty so far, so each run guesses its kind"
    # Next month's dates may not show whether the day or the month comes first.
    order_needs_saying = re.match(r"%-?[dm]\W%-?[dm]", column.format or "")
    details = {"fake": column.fake, "format": column.format if order_needs_saying else declared and declared.format}
    given = {key: value for key, value in details.items() if isinstance(value, str)}
    return {"kind": column.kind, **given} if given else column.kind, column.reason


def _inline(value: str | Mapping[str, str]) -> str:
    r"""YAML on one line, in quotes wherever it could be read as anything else.

    >>> print(_inline({"age": "no", "a: #b": "two\nlines"}))
    {age: "no", "a: #b": "two\nlines"}
    """
    if not isinstance(value, str):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if re.fullmatch(r"[A-Za-z_/][\w./-]*", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=float("inf")).strip()
