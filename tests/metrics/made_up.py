"""Encoded tables for the metrics' tests."""

from dataclasses import replace

import numpy as np

from xgen_core.tables.encoded import Encoded, Feature


def encoded(columns, labels=(), subjects=None):
    """`labels` names the categorical columns."""
    values = np.array(list(columns.values()), dtype=float)
    features = tuple(Feature(name, name, int(max(columns[name])) + 1 if name in labels else 0) for name in columns)
    return Encoded(features, values, np.arange(values.shape[1]) if subjects is None else np.asarray(subjects))


def people(count, seed, visits=1):
    """With several `visits`, a person's rows are nearly the same."""
    rng = np.random.default_rng(seed)
    level = rng.normal(size=count)
    columns = {f"x{index}": level + rng.normal(size=count) for index in range(5)}
    columns = {name: x.repeat(visits) + rng.normal(0, 0.01, count * visits) for name, x in columns.items()}
    columns["group"] = (rng.integers(3, size=count) + (level > 0)).repeat(visits)
    return encoded(columns, ["group"], np.arange(count).repeat(visits))


def duplicates(count, seed):
    """Most rows have twins, by chance alone."""
    rng = np.random.default_rng(seed)
    return encoded({name: rng.geometric(0.5, count) for name in "abcd"}, ["a", "b"])


def planted(synthetic, real, rows, noise=0.0):
    """`synthetic`, with its first rows replaced by those of `real`."""
    values = synthetic.values.copy()
    values[:, : len(rows)] = real.values[:, rows]
    numbers = [index for index, feature in enumerate(real.features) if not feature.categorical]
    values[numbers, : len(rows)] += np.random.default_rng(0).normal(0, noise, (len(numbers), len(rows)))
    return replace(synthetic, values=values)
