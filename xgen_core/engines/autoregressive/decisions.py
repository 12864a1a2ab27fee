"""Fits the boosters behind a meta-tree's decisions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xgen_core.engines.autoregressive.meta_tree import CUT, GAP, GUESS, WIDTH, MetaTree, gather
from xgen_core.engines.autoregressive.screening import evidence
from xgen_core.engines.boosting import bin_matrix, compile_booster, new_booster
from xgen_core.engines.forest import Bins, Forest
from xgen_core.tables.encoded import Floats, Integers

P = dict(
    own=3000,
    feats=10,
    rel=0.003,
    minev=8,
    eta=0.4,
    gamma=6,
    depth=6,
    lam=1,
    mcw=1,
    rounds=30,
    tol=5e-4,
    ratio=6,
    rows=60000,
    onehot=4,
    thr=64,
    mds=3,
    leaf=1,
    guess=1,
    order="src",
    bins=254,
    colsample=1.0,
)


@dataclass(frozen=True)
class Lesson:
    """The training rows as one column sees them."""

    tree: MetaTree
    leaves: Integers
    bins: Bins
    predictors: int
    categorical: NDArray[np.bool_]
    guessed: bool


@dataclass(frozen=True)
class Team:
    """Nodes that share one booster, and the slots that it reads."""

    nodes: Integers
    slots: Integers


def form_teams(lesson: Lesson) -> list[Team]:
    """A booster for each large node, and one for all the small ones; none where no slot tells anything."""
    tree, width = lesson.tree, lesson.bins.shape[1]
    below = np.concatenate([[0], np.cumsum(np.bincount(lesson.leaves, minlength=tree.stop[0]))])
    sizes = below[tree.stop] - below[tree.start]
    large = sizes >= P["own"]
    team = np.where(large, np.cumsum(large) - 1, large.sum() + tree.level)
    slots = np.array([*range(lesson.predictors), *([width + GUESS] if lesson.guessed else [])])
    scores = np.array(
        [
            evidence(tree, team, lesson.leaves, lesson.bins[:, slot].copy(), not lesson.categorical[slot])
            for slot in slots
        ]
    ).T
    rows = np.bincount(team, sizes)
    useful = scores.max(axis=1) > P["minev"] + P["tol"] * rows
    teams = [Team(np.flatnonzero(team == at), _best(slots, scores[at])) for at in np.flatnonzero(useful[: large.sum()])]
    if len(shared := np.flatnonzero(useful[team] & ~large)):
        best = _best(slots, scores[np.unique(team[shared])].clip(0).sum(axis=0))
        about_node = [CUT, WIDTH, GAP] if width + GUESS in best else [CUT, WIDTH]
        teams.append(Team(shared, np.concatenate([best, width + np.array(about_node)]) if len(shared) > 1 else best))
    return teams


def _best(slots: Integers, scores: Floats) -> Integers:
    ranked = np.argsort(-scores, kind="stable")[: P["feats"]]
    return np.sort(slots[ranked[scores[ranked] > P["rel"] * scores.max()]])


def fit_team(lesson: Lesson, team: Team, rng: np.random.Generator) -> Forest:
    tree = lesson.tree
    rows, nodes, right, weights = _examples(lesson, team, rng)
    bins = gather(tree, lesson.bins, rows, nodes, team.slots)
    matrix = bin_matrix(bins, lesson.categorical[team.slots].tolist())
    matrix.set_info(label=right, weight=weights, base_margin=tree.prior[nodes])
    booster = new_booster(
        matrix,
        dict(
            objective="binary:logistic",
            base_score=0.5,
            eta=P["eta"],
            gamma=P["gamma"],
            max_depth=P["depth"],
            reg_lambda=P["lam"],
            min_child_weight=P["mcw"],
            max_cat_to_onehot=P["onehot"],
            max_cat_threshold=P["thr"],
            max_delta_step=P["mds"],
            colsample_bylevel=P["colsample"],
        ),
    )
    loss = np.inf
    for done in range(P["rounds"]):
        booster.update(matrix, done)
        if done % 3 == 2:
            before, loss = loss, float(booster.eval(matrix).rpartition(":")[2])
            if (before - loss) * weights.mean() < 3 * P["tol"]:
                break
    forest = compile_booster(booster)
    return forest._replace(feature=team.slots[forest.feature].astype(np.uint32))


def _examples(lesson: Lesson, team: Team, rng: np.random.Generator) -> tuple[Integers, Integers, Floats, Floats]:
    """Each row at each of the team's nodes on its way. The commoner answer is thinned, and weighted to make up for it."""
    tree = lesson.tree
    order = np.argsort(lesson.leaves.astype(np.uint8), kind="stable")
    below = np.concatenate([[0], np.cumsum(np.bincount(lesson.leaves, minlength=tree.stop[0]))])
    bounds = below[np.array([tree.start, tree.cut, tree.stop])[:, team.nodes]]
    counts = np.diff(bounds, axis=0)
    wanted = np.minimum(counts, np.maximum(P["ratio"] * counts[::-1], 2000)).astype(float)
    wanted = np.minimum(wanted, np.maximum(wanted * P["rows"] / wanted.sum(), 100))
    counts, wanted, firsts = counts.ravel(), np.ceil(wanted).astype(np.int64).ravel(), bounds[:2].ravel()
    side = np.repeat(np.arange(len(counts)), wanted)
    stride = counts / wanted.clip(1)
    rank = np.arange(len(side)) - (np.cumsum(wanted) - wanted)[side]
    places = firsts[side] + ((rank + rng.random(len(counts))[side]) * stride[side]).astype(np.int64)
    right, member = np.divmod(side, len(team.nodes))
    weights = stride[side]
    return order[places], team.nodes[member], right.astype(np.float32), (weights / weights.min()).astype(np.float32)
