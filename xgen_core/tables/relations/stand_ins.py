"""A key to a public table is a label. Where most are rare, protection would leave it a few values or none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from xgen_core.tables.encoded import Integers
from xgen_core.tables.kinds.base import column_error
from xgen_core.tables.kinds.storage import ARROW_FAILURES, cells_of
from xgen_core.tables.protection import Mask, People
from xgen_core.tables.relations.database import Database
from xgen_core.tables.relations.graph import Link
from xgen_core.tables.schema import Schema

# Each stand-in gets about this many times `min_count` subjects, so that chance leaves none rare.
_MARGIN = 4


def with_stand_ins(database: Database, link: Link, schema: Schema, train: Mask, draws: Integers) -> Database | None:
    """The rare keys replaced by others of the public table, if most rows have one. `draws` tell subjects apart.

    Which keys stand in, and for whom, owes nothing to the real keys.
    """
    frame, parent, rows = database.frames[link.child], database.frames[link.parent], database.parent_rows[link]
    sources = {it.name: it for it in schema.columns if it.name in link.columns}
    subjects = database.subjects[link.child]
    people, rare = People(subjects[train], schema.min_count, repeated=True), np.zeros(len(frame), np.bool_)
    for source in (it for it in sources.values() if it.kind == "category" and not it.public):
        codes, found = pd.factorize(frame[source.name], use_na_sentinel=False)
        rare |= (people.holders(codes[train], len(found)) < schema.min_count)[codes] & (rows >= 0)
    if 2 * np.count_nonzero(rare & train) <= np.count_nonzero((rows >= 0) & train):
        return None
    # A subject's different keys stay different, as a composite key may need.
    pairs = pd.DataFrame({"subject": subjects[rare], "row": rows[rare]})
    turns = pairs.groupby("subject")["row"].rank("dense").to_numpy(np.int64)
    count = max(len(pairs[train[rare]].drop_duplicates()) // (_MARGIN * schema.min_count), 1)
    chosen = np.argsort(pd.util.hash_pandas_object(parent[list(link.key)], index=False).to_numpy())[:count]
    picked = pa.array(chosen[(draws[rare] + turns) % len(chosen)])
    frame = frame.copy()
    for name, key in zip(link.columns, link.key, strict=True):
        cells = cells_of(frame[name])
        try:
            others = cells_of(parent[key]).take(picked).cast(cells.type)
        except ARROW_FAILURES:
            raise column_error(name, f"its type can't hold the keys of {link.parent}. Give both one type.") from None
        frame[name] = sources[name].storage.series(pc.replace_with_mask(cells, pa.array(rare), others))
    return replace(database, frames={**database.frames, link.child: frame})
