"""Draws a related table's rows, given its parents'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from xgen_core.engines.autoregressive.model import XGenBoostAR
from xgen_core.engines.base import Engine
from xgen_core.engines.related.matching import kept_apart, match_within
from xgen_core.errors import InputError
from xgen_core.tables.conditions import Condition
from xgen_core.tables.encoded import Floats, Integers
from xgen_core.tables.kinds.base import column_error
from xgen_core.tables.kinds.storage import ARROW_FAILURES, cells_of
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.relations import layout
from xgen_core.tables.relations.blocks import Block, Piece, pieces, stacked, take
from xgen_core.tables.relations.database import ORPHAN, find_parents, key_faults
from xgen_core.tables.relations.graph import Graph, Link
from xgen_core.tables.relations.layout import Layout, Part, Tie

_FAIR_TRIAL = 100
_KEY_TRIES = 16


@dataclass(frozen=True)
class Drawn:
    """A table's encoded bodies, and each row's number in each of its confidential parents."""

    bodies: Floats
    parent_rows: Sequence[Integers]


@dataclass(frozen=True)
class Family:
    """All that has been drawn of a table's ancestors. `frames` has its parents as published, the public ones too."""

    graph: Graph
    layouts: Mapping[str, Layout]
    drawn: Mapping[str, Drawn]
    frames: Mapping[str, pd.DataFrame]

    def sample(self, table: str, models: Mapping[Part, Engine], seed: int) -> tuple[Drawn, pd.DataFrame]:
        found, links = self.layouts[table], self.graph.parents(table)
        seeds = np.random.SeedSequence(seed).generate_state(4, np.uint64).tolist()
        width = sum(len(column.features()) for column in found.body)
        groups = self._children(table, models, seeds[0]) if links else []
        if "alone" in models:
            conditions = self._conditions(table, found.parts["alone"])
            batches = models["alone"].draw_batches(found.alone_rows, np.uint64(seeds[1]), conditions)
            groups += [(values, np.full(values.shape[1], -1)) for _, values in batches]
        if not groups:
            return self._finish(table, np.zeros((width, 0)), [np.zeros(0, np.int64) for _ in links], seeds[3])
        values, parents = np.hstack([it[0] for it in groups]), np.concatenate([it[1] for it in groups])
        order = np.argsort(parents, kind="stable")
        values, rows, kept = values[:, order], [parents[order]][: len(links)], np.ones(len(order), np.bool_)
        start, rng = width, np.random.default_rng(seeds[2])
        for link, tie in zip(links[1:], found.ties, strict=True):
            offered = layout.traits(link, self._body(link.parent), np.arange(self.drawn[link.parent].bodies.shape[1]))
            features = [feature for piece in offered[1:] for feature in piece.column.features()]
            filled, wanted = values[start] == 1, values[start + 1 : (start := start + 1 + len(features))]
            labels, counts = np.array([it.categorical for it in features]), self._counts(link)
            if tie.once and (surplus := filled.sum() - np.count_nonzero(counts)) > 0:
                # Too few such parents were drawn. Younger siblings go without, so that no family is left empty.
                younger = rng.permutation(np.flatnonzero(filled & (np.diff(rows[0], prepend=-2) == 0)))[:surplus]
                filled[younger] = kept[younger] = False
            rows.append(np.full(len(order), -1))
            kin, offers = self._kin(link, tie, rows[0][filled]), stacked(offered[1:], len(counts))
            rows[-1][filled] = match_within(kin, wanted[:, filled], offers, labels, counts, tie.once, rng)
            if tie.apart:
                rows[-1] = kept_apart(rows[-1], rows[0])
            kept &= ~filled | (rows[-1] >= 0)
        return self._finish(table, values[:width, kept], [own[kept] for own in rows], seeds[3])

    def _kin(self, link: Link, tie: Tie, main_rows: Integers) -> tuple[Integers, Integers]:
        """Groups of rows and of second parents: those that lead to one ancestor, or agree on a shared key column."""
        main, parents = self.graph.parents(link.child)[0], self.frames[link.parent]
        if tie.through:
            rows = {
                it: own
                for table, drawn in self.drawn.items()
                for it, own in zip(self.graph.parents(table), drawn.parent_rows, strict=True)
            }
            return (
                layout.reached(self.graph, main.parent, main_rows, rows)[tie.through],
                layout.reached(self.graph, link.parent, np.arange(len(parents)), rows)[tie.through],
            )
        if shared := [name for name in link.columns if name in main.columns]:
            ours, theirs = (tuple(it.key[it.columns.index(name)] for name in shared) for it in (main, link))
            groups = find_parents(link._replace(columns=ours, key=theirs), self.frames[main.parent], parents)
            own = find_parents(link._replace(columns=theirs, key=theirs), parents, parents)
            return np.append(groups, -1)[main_rows], own
        return np.full(len(main_rows), -1), np.full(len(parents), -1)

    def _children(self, table: str, models: Mapping[Part, Engine], seed: int) -> list[tuple[Floats, Integers]]:
        """All parents' first children, then all their second, and so on. A child that no try fits is left out."""
        found, link = self.layouts[table], self.graph.parents(table)[0]
        counts, ancestors = self._counts(link), self._lineage(link.parent)
        most = self._count_piece(link).column.scale.high
        previous = np.zeros((len(found.own.features), len(counts)))
        numbers = len(layout.own_numbers(pieces(found.own.columns, previous)))
        sums, known = np.zeros((2, numbers, len(counts)))
        conditions = {
            part: [*self._conditions(table, model.preparation_), *model.construction_.conditions(model.preparation_)]
            for part, model in models.items()
        }
        groups = []
        for position in range(int(counts.max(initial=0))):
            part: Part = "later" if position else "first"
            parents = np.flatnonzero(counts > position)
            if not isinstance(model := models.get(part), XGenBoostAR):
                break
            given = take(ancestors, parents)
            if position:
                before, means = pieces(found.own.columns, previous[:, parents]), layout.ratio(sums, known)[:, parents]
                given += layout.sibling_context(
                    before,
                    means,
                    np.full(len(parents), position),
                    counts[parents],
                    most,
                    self.graph.tables[table].order,
                )
            values, fitted = model.draw_given(stacked(given, len(parents)), seed ^ position, conditions[part])
            if len(parents) >= _FAIR_TRIAL and fitted.mean() < 0.5:
                raise InputError("rules: few parents allow a child that meets them all. Remove the strictest.")
            counts[parents[~fitted]] *= bool(position)
            values, parents = values[:, fitted], parents[fitted]
            previous[:, parents] = values[: len(previous)]
            for place, piece in enumerate(layout.own_numbers(pieces(found.own.columns, values[: len(previous)]))):
                sums[place, parents] += np.nan_to_num(piece.values[0])
                known[place, parents] += ~np.isnan(piece.values[0])
            groups.append((values, parents))
        return groups

    def _finish(self, table: str, bodies: Floats, rows: list[Integers], seed: int) -> tuple[Drawn, pd.DataFrame]:
        own = self.layouts[table].own
        frame = own.decode(bodies[: len(own.features)], seed=seed)
        first_row = len(frame)
        for _ in range(0 if rows else _KEY_TRIES):
            # Where a key holds an identifier that repeats, such as a household's, a row that clashes gets a later one.
            if not (taken := key_faults(frame, self.graph.tables[table].key)).any():
                break
            again = own.decode(bodies[: len(own.features), taken], first_row=first_row, seed=seed)
            frame = pd.concat([frame[~taken], again.set_axis(frame.index[taken])]).sort_index()
            first_row += len(again)
        if rows and (inherited := self.layouts[table].inherited):
            eldest = np.where(rows[0] < 0, np.arange(len(frame)), np.searchsorted(rows[0], rows[0]))
            frame[inherited] = frame[inherited].take(eldest).reset_index(drop=True)
        written: dict[str, pa.Array] = {}
        for link, parents in zip(self.graph.parents(table), rows, strict=True):
            for name, key in zip(link.columns, link.key, strict=True):
                storage = own.locate(name, "foreign_keys")[0].source.storage
                keys = cells_of(self.frames[link.parent][key]).take(pa.array(parents, mask=parents < 0))
                try:
                    keys = keys.cast(storage.type)
                except ARROW_FAILURES:
                    problem = f"its type can't hold the new keys of {link.parent}. Give both columns one type."
                    raise column_error(name, problem) from None
                # A column that two foreign keys share stays filled where only one of them is.
                written[name] = pc.coalesce(written.get(name, keys), keys)
                frame[name] = storage.series(written[name])
        # Chance can give two rows one composite key, as when a link table joins the same pair twice.
        kept = ~key_faults(frame, self.graph.tables[table].key)
        return Drawn(bodies[:, kept], [parents[kept] for parents in rows]), frame[kept].reset_index(drop=True)

    def _conditions(self, table: str, preparation: Preparation) -> list[Condition]:
        """A composite key to a public table must exist there. A single one is a label, so it does already."""

        def condition(link: Link) -> Condition:
            located = [preparation.locate(name, "foreign_keys") for name in link.columns]

            def holds(values: Floats) -> np.ndarray:
                keys = pd.DataFrame({it.source.name: it.decode(values[span], 0, 0) for it, span in located})
                return np.asarray(find_parents(link, keys, self.frames[link.parent]) != ORPHAN)

            return Condition(f"foreign_keys: {link}", holds, "Remove it")

        return [condition(link) for link in self.graph.parents(table, public=True) if len(link.columns) > 1]

    def _body(self, table: str) -> Block:
        return pieces(self.layouts[table].body, self.drawn[table].bodies)

    def _lineage(self, table: str) -> Block:
        links = self.graph.parents(table)
        lineages = {link.parent: self._lineage(link.parent) for link in links}
        rows = dict(zip(links, self.drawn[table].parent_rows, strict=True))
        return layout.lineage(self.graph, table, self._body(table), lineages, rows)

    def _count_piece(self, link: Link) -> Piece:
        return next(piece for piece in self._body(link.parent) if piece.name == layout.count_name(link))

    def _counts(self, link: Link) -> Integers:
        return np.asarray(np.nan_to_num(self._count_piece(link).values[0]), np.int64)
