"""What the store knows of a table's earlier versions, withdrawn ones too."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from xgen_core.gate.exposure import PREFIX
from xgen_core.gate.verdict import Verdict
from xgen_core.release.candidate import PUBLIC, Candidate
from xgen_core.release.files import Record
from xgen_core.release.ledger import Ledger, Published
from xgen_core.release.spec import Spec
from xgen_core.report.context import Exposure
from xgen_core.tables.encoded import Integers
from xgen_core.tables.writers import read_parquet

SUBJECTS = "subjects.json"
_KEPT_DRAWS = 2_000


class Subjects(Record):
    """For each table, the lowest of its training subjects' keyed hashes: a fair sample that names no one."""

    draws: dict[str, list[int]]


def save_subjects(draws: dict[str, Integers], candidate_folder: Path) -> None:
    Subjects(draws={table: own[:_KEPT_DRAWS].tolist() for table, own in draws.items()}).save(
        candidate_folder / SUBJECTS
    )


@dataclass(frozen=True)
class Past:
    spec: Spec

    @cached_property
    def _candidates(self) -> list[Candidate]:
        candidates = [Candidate.of(self.spec, event.digest) for event in Ledger(self.spec).of(Published)]
        for candidate in candidates:
            candidate.contents()  # A version that has gone missing must not lower the exposure.
        return candidates

    def _earlier(self, table: str, columns: Collection[str]) -> list[tuple[Candidate, str]]:
        """Each version's table of this name, and any that has left the spec but has most of these columns."""
        found = []
        for candidate in self._candidates:
            for path in sorted((candidate.folder / PUBLIC).glob("*.parquet")):
                alike = 2 * len(set(pq.read_schema(path).names) & set(columns)) > len(columns)
                if path.stem == table or (alike and path.stem not in self.spec.tables):
                    found.append((candidate, path.stem))
        return found

    def frames(self, table: str, columns: Collection[str]) -> Iterator[pd.DataFrame]:
        return (read_parquet(it.folder / PUBLIC / f"{name}.parquet") for it, name in self._earlier(table, columns))

    def exposure(self, table: str, columns: Collection[str], verdict: Verdict, draws: Integers) -> Exposure | None:
        """`draws` are today's training subjects'."""
        earlier = self._earlier(table, columns)
        if not earlier:
            return None
        known = {draw for it, name in earlier for draw in Subjects.load(it.folder / SUBJECTS).draws.get(name, ())}
        sample = sorted(known)[:_KEPT_DRAWS]
        return Exposure(
            membership=[*(_membership(it.verdict, name) for it, name in earlier), _membership(verdict, table)],
            limit=self.spec.gate.membership.max,
            coverage=float(np.isin(sample, draws).mean()) if sample else 0.0,
        )


def _membership(verdict: Verdict, table: str) -> float | None:
    values = {check.name: check.value for check in verdict.checks if check.table == table}
    return values.get(PREFIX + "membership", values.get("membership"))
