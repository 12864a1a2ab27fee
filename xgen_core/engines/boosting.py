"""Fits one-thread XGBoost boosters on binned rows, and compiles them for the walker."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import xgboost
from numpy.typing import NDArray

from xgen_core.engines.forest import MISSING, Bins, Forest
from xgen_core.kernels import kernel


def bin_matrix(bins: Bins, categorical: Sequence[bool]) -> xgboost.DMatrix:
    """A reference that lists the bins spares XGBoost its quantile sketch, which costs as much as many rounds."""
    types = ["c" if flag else "q" for flag in categorical]
    options: dict[str, Any] = {"missing": MISSING, "nthread": 1, "feature_types": types, "enable_categorical": True}
    highest = _highest_bins(bins)
    every_bin = np.minimum(np.arange(highest.max() + 1)[:, None], highest).astype(np.uint8)
    return xgboost.QuantileDMatrix(bins, ref=xgboost.QuantileDMatrix(every_bin, **options), **options)


@kernel
def _highest_bins(bins: Bins) -> NDArray[np.int64]:
    highest = np.zeros(bins.shape[1], np.int64)
    for row in bins:
        for slot, cell in enumerate(row):
            highest[slot] = max(highest[slot], cell * (cell != MISSING))
    return highest


def boost(matrix: xgboost.DMatrix, parameters: Mapping[str, Any], rounds: int) -> Forest:
    booster = new_booster(matrix, parameters)
    for done in range(rounds):
        booster.update(matrix, done)
    return compile_booster(booster, parameters.get("num_class", 1))


def fit_forest(
    bins: Bins, categorical: Sequence[bool], labels: NDArray[Any], parameters: Mapping[str, Any], rounds: int
) -> Forest:
    matrix = bin_matrix(np.ascontiguousarray(bins), categorical)
    matrix.set_label(labels)
    return boost(matrix, parameters, rounds)


def softmax_objective(classes: int) -> dict[str, Any]:
    # Every class starts level, so that the trees alone give the probabilities.
    return {"objective": "multi:softprob", "num_class": classes, "base_score": 0.5}


def new_booster(matrix: xgboost.DMatrix, parameters: Mapping[str, Any]) -> xgboost.Booster:
    fixed = {"nthread": 1, "tree_method": "hist", "validate_parameters": False}
    return xgboost.Booster({**parameters, **fixed}, [matrix])


class _Tree(msgspec.Struct):
    left_children: list[int]
    split_indices: list[int]
    split_conditions: list[float]
    default_left: list[int]
    categories: list[int]
    categories_nodes: list[int]
    categories_sizes: list[int]


class _Model(msgspec.Struct):
    trees: list[_Tree]
    tree_info: list[int]


class _GradientBooster(msgspec.Struct):
    model: _Model


class _Learner(msgspec.Struct):
    gradient_booster: _GradientBooster


class _Saved(msgspec.Struct):
    learner: _Learner


def compile_booster(booster: xgboost.Booster, outputs: int = 1) -> Forest:
    """The booster's trees, without its base score or any count of rows."""
    model = msgspec.json.decode(booster.save_raw("json"), type=_Saved).learner.gradient_booster.model
    trees = [model.trees[index] for index in np.argsort(model.tree_info, kind="stable")]

    def gather(field: str, dtype: type) -> NDArray[Any]:
        return np.fromiter(chain.from_iterable(getattr(tree, field) for tree in trees), dtype)

    starts = np.cumsum([0, *(len(tree.left_children) for tree in trees)])
    children, conditions = gather("left_children", np.int64), gather("split_conditions", np.float32)
    leaf = children < 0
    left = np.where(leaf, np.arange(len(leaf)), children + np.repeat(starts[:-1], np.diff(starts)))

    goes_right = (
        np.arange(256, dtype=np.int16) >= np.ceil(np.nan_to_num(conditions)).clip(0, 256).astype(np.int16)[:, None]
    )
    by_category = gather("categories_nodes", np.int64) + np.repeat(
        starts[:-1], [len(t.categories_nodes) for t in trees]
    )
    goes_right[by_category] = False
    goes_right[np.repeat(by_category, gather("categories_sizes", np.int64)), gather("categories", np.int64)] = True
    goes_right[:, MISSING] = gather("default_left", np.int64) == 0
    goes_right[leaf] = False

    return Forest(
        first_tree=np.cumsum([0, *np.bincount(model.tree_info, minlength=outputs)]).astype(np.uint32),
        root=starts[:-1].astype(np.uint32),
        depth=np.maximum.reduceat(_depths(left), starts[:-1]),
        feature=np.where(leaf, 0, gather("split_indices", np.int64)).astype(np.uint32),
        left=left.astype(np.uint32),
        goes_right=np.packbits(goes_right, axis=1, bitorder="little").view("<u8").ravel(),
        value=np.where(leaf, conditions, np.float32(0)),
    )


@kernel
def _depths(left: NDArray[np.int64]) -> NDArray[np.uint32]:
    depths = np.zeros(len(left), np.uint32)
    for node, child in enumerate(left):
        if child != node:
            depths[child : child + 2] = depths[node] + 1
    return depths
