"""Mean embeddings of labels, and the merging of a column's many labels into fewer groups."""

from collections.abc import Iterable

import kmedoids
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin

from xgen_core.tables.encoded import Encoded, Floats, Integers

_LABELS_EMBEDDED = 32
_MOST_CLUSTERED = 1024
_ROWS_A_LABEL = 500


def mean_embeddings(table: Encoded, codes: Integers, labels: int, others: Iterable[int]) -> Floats:
    """For each label, the mean of its rows in `others`, with numbers scaled to [0, 1] and one-hot labels halved.

    L1 distances between such rows are Gower distances.
    """
    rows = _some_rows_of_each(codes, labels)
    codes = codes[rows]
    sums: list[Floats] = [np.zeros((labels, 1))]
    for other in others:
        feature, values = table.features[other], table.values[other, rows]
        if feature.categorical:
            # Folding keeps the width bounded, and so the cost linear, beside a column with many labels.
            width = min(feature.labels, _LABELS_EMBEDDED, max(2, len(table) // labels))
            pairs = codes * width + values.astype(np.int64) % width
            sums.append(np.bincount(pairs, minlength=labels * width).reshape(labels, width) / 2)
        else:
            scaled = (values - feature.low) / (feature.high - feature.low or 1)
            sums.append(np.bincount(codes, np.nan_to_num(scaled, nan=-0.5), labels)[:, None].astype(np.float64))
    means: Floats = np.hstack(sums) / np.bincount(codes, minlength=labels).clip(1)[:, None]
    return means


def _some_rows_of_each(codes: Integers, labels: int) -> Integers:
    keep = _ROWS_A_LABEL / np.bincount(codes, minlength=labels).clip(1)
    return np.flatnonzero(np.random.default_rng(0).random(len(codes)) < keep[codes])


def merged_labels(table: Encoded, index: int, most: int) -> tuple[Integers, Integers]:
    """The rows that hold each label, and its group out of at most `most`."""
    codes = table.values[index].astype(np.int64)
    counts = np.bincount(codes, minlength=table.features[index].labels)
    if np.count_nonzero(counts) <= most:
        return counts, (np.cumsum(counts > 0) - 1).clip(0)
    others = [other for other in range(len(table.features)) if other != index]
    return counts, merge_labels(counts, mean_embeddings(table, codes, len(counts), others), most)


def merge_labels(counts: Integers, embeddings: Floats, most: int) -> Integers:
    """The group of each label, out of at most `most`. The commonest keep their own, and k-medoids clusters the rest."""
    by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    groups = np.zeros(len(counts), np.int64)
    kept = len(by_count) if len(by_count) <= most else most - most // 4
    groups[by_count[:kept]] = np.arange(kept)
    if len(rest := by_count[kept:]):
        clustered = embeddings[rest[:: -(-len(rest) // _MOST_CLUSTERED)]]
        distances = cdist(clustered, clustered, "cityblock")
        medoids = kmedoids.fasterpam(distances, most - kept, random_state=0, n_cpu=1).medoids
        nearest = pairwise_distances_argmin(embeddings[rest], clustered[medoids], metric="manhattan")
        groups[rest] = kept + np.unique(nearest, return_inverse=True)[1]
    return groups
