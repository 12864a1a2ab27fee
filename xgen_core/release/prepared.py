"""What `prepare` hands to the later stages. The rows have passed through the protection."""

import numpy as np

from xgen_core.release.files import Record, private_file
from xgen_core.release.run import Run
from xgen_core.tables.encoded import Encoded
from xgen_core.tables.preparation import Preparation


class Prepared(Record):
    preparation: Preparation
    rows: int
    weakened: list[str]
    notes: list[str]


def save_prepared(run: Run, table: str, prepared: Prepared, train: Encoded, holdout: Encoded) -> None:
    for part, rows in (("train", train), ("holdout", holdout)):
        with private_file(run.table(table).rows(part)) as file:
            np.savez(file, values=rows.values, subjects=rows.subjects)
    prepared.save(run.table(table).prepared)


def load_prepared(run: Run, table: str) -> Prepared:
    return Prepared.load(run.needs(run.table(table).prepared, "prepare"))


def load_rows(run: Run, table: str, part: str, preparation: Preparation) -> Encoded:
    with np.load(run.needs(run.table(table).rows(part), "prepare"), allow_pickle=False) as arrays:
        return Encoded(preparation.features, arrays["values"], arrays["subjects"])
