"""A fitted chain of columns, each drawn given those before it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xgen_core.engines.autoregressive.guess import Guess, log_scale, predict_guess
from xgen_core.engines.autoregressive.meta_tree import EXTRA_SLOTS, GUESS, MetaTree, descend
from xgen_core.engines.bins import LabelBins, NumberBins, locate
from xgen_core.engines.forest import MISSING, Bins, Forest, predict
from xgen_core.engines.noise import Keys, choose, uniforms
from xgen_core.tables.encoded import Feature, Floats, Integers


class Link(NamedTuple):
    """One feature's place in the chain."""

    index: int
    bins: NumberBins | LabelBins  # as later links read it
    leaves: NumberBins | LabelBins  # as it is drawn; one leaf more stands for null
    tree: MetaTree | None  # without one, the forest has an output for each leaf
    forest: Forest
    guess: Guess | None = None


class Rows:
    """Rows under way, in the chain's order, in each form that the links read."""

    def __init__(self, features: Sequence[Feature], count: int) -> None:
        self.features = features
        self.values = np.zeros((len(features), count))
        self.logs = np.zeros((len(features), count))
        self.bins: Bins = np.zeros((count, len(features) + EXTRA_SLOTS), np.uint8)

    def put(self, slot: int, values: Floats, bins: NumberBins | LabelBins) -> None:
        self.values[slot], self.bins[:, slot] = values, bins.apply(values)
        if not self.features[slot].categorical:
            self.logs[slot] = log_scale(values, self.features[slot])

    def guessed_bins(self, guess: Guess) -> Bins:
        return locate(guess.edges, predict_guess(guess, self.logs if guess.logarithmic else self.values, self.bins))


class Chain(NamedTuple):
    links: list[Link]

    def draw(self, features: Sequence[Feature], keys: Keys) -> Floats:
        rows = Rows([features[link.index] for link in self.links], len(keys))
        for slot, link in enumerate(self.links):
            leaves = _draw_leaves(link, rows, keys, 2 * slot)
            bins = np.where(leaves == link.leaves.size, MISSING, leaves).astype(np.uint8)
            rows.put(slot, link.leaves.draw(bins, uniforms(keys, 2 * slot + 1), rows.features[slot]), link.bins)
        return rows.values[np.argsort([link.index for link in self.links])]


def _draw_leaves(link: Link, rows: Rows, keys: Keys, stream: int) -> Integers:
    if link.tree is None:
        margins = predict(link.forest, rows.bins)
        return choose(np.exp(margins - margins.max(axis=0)), uniforms(keys, stream))
    if link.guess is not None:
        rows.bins[:, GUESS] = rows.guessed_bins(link.guess)
    leaves = np.full(len(keys), -1)
    descend(link.tree, link.forest, rows.bins, keys, stream, leaves)
    return leaves
