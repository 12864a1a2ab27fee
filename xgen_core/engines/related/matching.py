"""Gives each row a second parent like the one that it asked for, and each such parent its number of children."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from xgen_core.kernels import kernel
from xgen_core.tables.encoded import Floats, Integers
from xgen_core.tables.protection import Mask

_WITNESS_ROWS = 64


def match_within(
    groups: tuple[Integers, Integers],
    wanted: Floats,
    offered: Floats,
    labels: Mask,
    counts: Integers,
    once: bool,
    rng: np.random.Generator,
) -> Integers:
    """As `match`, where `groups` of the rows and of the parents must agree. A row in group -1 takes any parent."""
    askers, members = (pd.Series(it).groupby(it).indices for it in groups)
    parents = np.full(wanted.shape[1], -1)
    for group in sorted(askers, reverse=True):
        rows, own = askers[group], members.get(group)
        if group == -1:
            own = np.setdiff1d(np.arange(len(counts)), parents if once else [])
        if own is None:
            continue
        if len(own) == 1 and not once:
            parents[rows] = own[0]
            continue
        room = np.ones_like(own) if once and group != -1 and counts[own].sum() < len(rows) else counts[own]
        parents[rows] = np.append(own, -1)[match(wanted[:, rows], offered[:, own], labels, room, once, rng)]
    return parents


def kept_apart(parents: Integers, others: Integers) -> Integers:
    """Rows that got one parent twice trade among themselves. Those that still have it get -1."""
    parents, twice = parents.copy(), np.flatnonzero((parents == others) & (parents >= 0))
    parents[twice] = np.roll(parents[twice], len(twice) // 2)
    return np.where(parents == others, -1, parents)


def match(
    wanted: Floats, offered: Floats, labels: Mask, counts: Integers, once: bool, rng: np.random.Generator
) -> Integers:
    """A parent for each row of `wanted`, or -1 where parents that take one child each have run out."""
    rows, places = np.arange(wanted.shape[1]), np.repeat(np.arange(len(counts)), counts)
    places = places if len(places) else np.arange(len(counts))
    if len(places) >= len(rows):
        places = rng.permutation(places)[: len(rows)]
    elif once or not len(places):
        rows = rng.permutation(rows)[: len(places)]
    else:
        places = np.concatenate([places, rng.choice(places, len(rows) - len(places))])
    both = np.nan_to_num(np.hstack([wanted[:, rows], offered[:, places]]), nan=-np.inf)
    ranks = rankdata(both, axis=1) / max(both.shape[1], 1)
    parents, order, other_order = np.full(wanted.shape[1], -1), rng.permutation(len(rows)), rng.permutation(len(rows))
    if len(ranks) and len(rows):
        _sort_alike(ranks[:, : len(rows)].copy(), ranks[:, len(rows) :].copy(), labels, order, other_order)
    parents[rows[order]] = places[other_order]
    return parents


@kernel
def _sort_alike(one: Floats, other: Floats, labels: Mask, order: Integers, other_order: Integers) -> None:
    """Halves both sets again and again by the trait that varies most, until the orders pair like with like."""
    pending = [(0, len(order))]
    while pending:
        start, stop = pending.pop()
        spreads = np.zeros(len(one))
        for row in range(start, min(stop - 1, start + _WITNESS_ROWS)):
            partner = order[start + (row - start + (stop - start) // 2) % (stop - start)]
            for trait in range(len(one)):
                gap = abs(one[trait, order[row]] - one[trait, partner])
                spreads[trait] += (gap > 0) if labels[trait] else gap
        if spreads.max() == 0:
            continue
        trait, own, theirs = int(spreads.argmax()), order[start:stop], other_order[start:stop]
        own[:] = own[np.argsort(one[trait][own], kind="mergesort")]
        theirs[:] = theirs[np.argsort(other[trait][theirs], kind="mergesort")]
        if labels[trait]:
            _pair_equal_labels(one[trait], other[trait], own, theirs)
        values = one[trait][own]
        # A number is cut once, between two values near the middle. Labels are cut at each change.
        changes = np.flatnonzero(values[1:] != values[:-1]) + 1
        cuts = changes if labels[trait] else changes[np.abs(2 * changes - len(values)).argmin() :][:1]
        first = start
        for cut in cuts:
            pending.append((first, start + int(cut)))
            first = start + int(cut)
        pending.append((first, stop))


@kernel
def _pair_equal_labels(one: Floats, other: Floats, own: Integers, theirs: Integers) -> None:
    """Moves to the end of two sorted lists the rows that have no partner, which then count as having one label."""
    paired, other_paired = np.zeros(len(own), np.bool_), np.zeros(len(own), np.bool_)
    at = other_at = 0
    while at < len(own) and other_at < len(own):
        label, other_label = one[own[at]], other[theirs[other_at]]
        paired[at] = other_paired[other_at] = label == other_label
        at, other_at = at + (label <= other_label), other_at + (other_label <= label)
    one[own[~paired]] = -1
    own[:] = np.concatenate((own[paired], own[~paired]))
    theirs[:] = np.concatenate((theirs[other_paired], theirs[~other_paired]))
