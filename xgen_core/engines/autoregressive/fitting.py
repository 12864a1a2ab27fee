"""Fits the default chain."""

import numpy as np

from xgen_core.engines.autoregressive.chain import Chain, Link, Rows
from xgen_core.engines.autoregressive.decisions import Lesson, P, fit_team, form_teams
from xgen_core.engines.autoregressive.guess import Regressions
from xgen_core.engines.autoregressive.meta_tree import EXTRA_SLOTS, GUESS, grow
from xgen_core.engines.bins import MOST_BINS, LabelBins, NumberBins, label_bins, number_bins
from xgen_core.engines.forest import join
from xgen_core.engines.marginal import tally
from xgen_core.tables.encoded import Encoded, Floats, Integers
from xgen_core.tables.merging import mean_embeddings, merge_labels
from xgen_core.threads import map_in_threads


def fit_chain(table: Encoded, min_count: int, seed: int, n_jobs: int | None) -> Chain:
    d = len(table.features)
    distinct = np.array([len(np.unique(v[:5000])) for v in table.values])
    cat = np.array([f.categorical for f in table.features], bool)
    order = dict(
        src=np.arange(d),
        most=np.argsort(-distinct, kind="stable"),
        least=np.argsort(distinct, kind="stable"),
        catfirst=np.argsort(~cat, kind="stable"),
        wide=np.argsort(~(cat & (distinct > 32)), kind="stable"),
    )[P["order"]].tolist()
    features = [table.features[index] for index in order]
    people = np.unique(table.subjects, return_inverse=True)[1]
    subjects = None if people.max() + 1 == len(table) else people
    rows = Rows(features, len(table))

    def bin_feature(slot: int) -> NumberBins | LabelBins:
        feature, values = features[slot], table.values[order[slot]]
        bins: NumberBins | LabelBins
        if feature.categorical:
            bins = _label_bins(table, order, slot)
        else:
            bins = number_bins(tally(values, subjects, min_count), feature, min_count, P["bins"], P["leaf"])
        rows.put(slot, values, bins)
        return bins

    binnings = map_in_threads(bin_feature, range(len(order)), n_jobs)
    regressions = Regressions(features, (rows.values, rows.logs), rows.bins)
    categorical = np.array([f.categorical and b.size > 2 for f, b in zip(features, binnings)] + [False] * EXTRA_SLOTS)

    def fit_link(slot: int) -> Link:
        binning, bins = binnings[slot], rows.bins.copy()
        leaves = np.minimum(bins[:, slot], binning.size).astype(np.int64)
        counts = np.bincount(leaves, minlength=binning.size).astype(np.float64)
        tree = grow(counts, len(counts) - binning.size)
        guess = regressions.guess(slot, binning.edges) if isinstance(binning, NumberBins) and P["guess"] else None
        if guess is not None:
            bins[:, GUESS] = rows.guessed_bins(guess)
        lesson = Lesson(tree, leaves, bins, slot, categorical, guess is not None)
        teams = form_teams(lesson) if slot and len(tree.cut) else []
        rng = np.random.default_rng([seed, slot])
        for output, team in enumerate(teams):
            tree.output[team.nodes] = output
        return Link(order[slot], binning, binning, tree, join([fit_team(lesson, team, rng) for team in teams]), guess)

    costliest_first = sorted(range(len(order)), key=lambda slot: -np.log(binnings[slot].size) * min(slot, 10))
    links = dict(zip(costliest_first, map_in_threads(fit_link, costliest_first, n_jobs), strict=True))
    return Chain([links[slot] for slot in range(len(order))])


def _label_bins(table: Encoded, order: list[int], slot: int) -> LabelBins:
    counts = np.bincount(table.values[order[slot]].astype(np.int64), minlength=table.features[order[slot]].labels)
    if np.count_nonzero(counts) <= 2:
        return label_bins(counts, (np.cumsum(counts > 0) - 1).clip(0))
    others = order[:slot] if len(counts) <= MOST_BINS else order[:slot] + order[slot + 1 :]
    embeddings = mean_embeddings(table, order[slot], others)
    groups = merge_labels(counts, embeddings, MOST_BINS)
    weights = np.bincount(groups, counts)
    centres = np.zeros((len(weights), embeddings.shape[1]))
    np.add.at(centres, groups, embeddings * counts[:, None])
    return label_bins(counts, np.argsort(_alike_together(centres / weights[:, None], weights))[groups])


def _alike_together(points: Floats, weights: Floats) -> Integers:
    """An order in which each of the meta-tree's cuts falls across the first principal component of what it cuts."""
    from xgen_core.engines.bins import balanced_cut

    def axes(p, w, k):
        centred = p - w @ p / w.sum()
        return centred @ np.linalg.svd(centred * np.sqrt(w)[:, None], full_matrices=False)[2][:k].T

    points = axes(points, weights, 8)

    def arrange(members):
        if len(members) <= 2:
            return members
        members = members[np.argsort(axes(points[members], weights[members], 1)[:, 0], kind="stable")]
        cut = balanced_cut(np.concatenate([[0], np.cumsum(weights[members])]), 0, len(members))
        return np.concatenate([arrange(members[:cut]), arrange(members[cut:])])

    return arrange(np.arange(len(weights)))
