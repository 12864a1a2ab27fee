"""XGBoost's trees as flat arrays, and the compiled walker that both engines sample with.

Boosters only ever see bin numbers, one byte a cell. So no threshold in a saved tree is a real value, and every kind of
split (ordered, categorical, missing) becomes the same thing: a 256-bit mask of the bins that go right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xgen_core.kernels import kernel

Bins = NDArray[np.uint8]
Margins = NDArray[np.float32]

MISSING = 255
_CHUNK = 128


class Forest(NamedTuple):
    """Any number of outputs, each the sum of the trees from `first_tree[output]` up to the next output's."""

    first_tree: NDArray[np.uint32]
    root: NDArray[np.uint32]
    depth: NDArray[np.uint32]
    feature: NDArray[np.uint32]
    left: NDArray[np.uint32]  # the right child comes next; a leaf points to itself
    goes_right: NDArray[np.uint64]  # four words a node
    value: Margins

    @property
    def outputs(self) -> int:
        return len(self.first_tree) - 1


def join(forests: Sequence[Forest]) -> Forest:
    """One forest with the outputs of all, in order."""
    first_tree, root, left = [np.zeros(1, np.uint32)], [np.zeros(0, np.uint32)], [np.zeros(0, np.uint32)]
    trees = nodes = 0
    for forest in forests:
        first_tree.append(forest.first_tree[1:] + trees)
        root.append(forest.root + nodes)
        left.append(forest.left + nodes)
        trees, nodes = trees + len(forest.root), nodes + len(forest.left)
    return Forest(
        first_tree=np.concatenate(first_tree),
        root=np.concatenate(root),
        depth=np.concatenate([np.zeros(0, np.uint32), *(forest.depth for forest in forests)]),
        feature=np.concatenate([np.zeros(0, np.uint32), *(forest.feature for forest in forests)]),
        left=np.concatenate(left),
        goes_right=np.concatenate([np.zeros(0, np.uint64), *(forest.goes_right for forest in forests)]),
        value=np.concatenate([np.zeros(0, np.float32), *(forest.value for forest in forests)]),
    )


@kernel
def add_margins(forest: Forest, output: int, bins: Bins, margins: Margins) -> None:
    """Adds one output's trees to `margins`, for each row of `bins`.

    A chunk of rows goes down a tree in step, with no branch, so the processor overlaps their memory reads. Indices are
    unsigned to spare numba's test for negative ones.
    """
    feature, left, goes_right, value = forest.feature, forest.left, forest.goes_right, forest.value
    nodes = np.empty(_CHUNK, np.uint64)
    for start in range(0, len(bins), _CHUNK):
        chunk, sums = bins[start : start + _CHUNK], margins[start : start + _CHUNK]
        count = np.uint64(len(chunk))
        for tree in range(forest.first_tree[output], forest.first_tree[output + 1]):
            nodes[:] = forest.root[tree]
            for _ in range(forest.depth[tree]):
                for row in range(count):
                    node = nodes[row]
                    cell = np.uint64(chunk[row, feature[node]])
                    word = goes_right[node * np.uint64(4) + (cell >> np.uint64(6))]
                    nodes[row] = left[node] + ((word >> (cell & np.uint64(63))) & np.uint64(1))
            for row in range(count):
                sums[row] += value[nodes[row]]


def predict(forest: Forest, bins: Bins) -> Margins:
    """The margins of every output, with a row for each output."""
    margins = np.zeros((forest.outputs, len(bins)), np.float32)
    for output in range(forest.outputs):
        add_margins(forest, output, bins, margins[output])
    return margins
