"""Sorts a feature's values into a few named groups, each made up of enough real subjects."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from xgen_core.tables.encoded import Feature, Floats, Integers
from xgen_core.tables.protection import People

MOST_GROUPS, LABEL_WIDTH = 10, 20
EMPTY, OTHERS = "(empty)", "(all others)"
_CLOCK_GRAINS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 10800)

Describe = Callable[[Floats], list[str]]


@dataclass(frozen=True)
class Groups:
    """`assign` gives each value's place in `labels`."""

    labels: list[str]
    assign: Callable[[Floats], Integers]


def group(feature: Feature, real: Floats, people: People, describe: Describe, *, seconds: bool) -> Groups:
    present = ~feature.is_null(real)
    values, people = real[present], people.take(present)
    distinct, codes, rows = np.unique(values, return_inverse=True, return_counts=True)
    if feature.categorical or len(distinct) <= MOST_GROUPS:
        common = np.flatnonzero(people.holders(codes, len(distinct)) >= people.min_count)
        largest = common[np.argsort(-rows[common], kind="stable")[:MOST_GROUPS]]
        return _by_value(feature, distinct[np.sort(largest)], describe)
    return _by_range(_edges(feature, values, people, seconds), feature, describe)


def _by_value(feature: Feature, shown: Floats, describe: Describe) -> Groups:
    labels = describe(shown) if len(shown) else []
    # A scale of numbers gets open ends, as ranges do. Flags and weekdays have no extreme to give away.
    open_ended = not feature.categorical and len(shown) > 2 and feature.name != f"{feature.column} (weekday)"
    if open_ended:
        labels = [f"< {labels[1]}", *labels[1:-1], f"> {labels[-2]}"]

    def assign(values: Floats) -> Integers:
        places = np.where(np.isin(values, shown), np.searchsorted(shown, values), len(shown))
        if open_ended:
            places = np.select([values < shown[1], values > shown[-2]], [0, len(shown) - 1], places)
        return np.where(feature.is_null(values), len(shown) + 1, places)

    return Groups([*labels, OTHERS, EMPTY], assign)


def _by_range(edges: Floats, feature: Feature, describe: Describe) -> Groups:
    """The outer ranges are open, so that no label gives away where the values end."""

    def assign(values: Floats) -> Integers:
        return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))

    if not len(edges):
        return Groups(["(any value)", EMPTY], assign)
    names = describe(edges)
    between = [f"{low} to <{high}" for low, high in pairwise(names)]
    if feature.name == feature.column and (np.diff(edges) == feature.step).all():
        between = names[:-1]
    elif any(len(label) > LABEL_WIDTH for label in between):
        between = [f"from {low}" for low in names[:-1]]
    return Groups([f"< {names[0]}", *between, f"≥ {names[-1]}", EMPTY], assign)


def _edges(feature: Feature, values: Floats, people: People, seconds: bool) -> Floats:
    """Round numbers inside the bulk of the values. A range that holds too few subjects joins the next."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest").tolist()
    if low == high:
        low, high = float(values.min()), float(values.max())
    grain = _grain(feature, high / MOST_GROUPS - low / MOST_GROUPS, seconds)
    edges = (math.floor(low / grain) + np.arange(1.0, MOST_GROUPS + 1)) * grain
    edges = np.array([float(f"{edge:.15g}") for edge in edges])
    kept: list[float] = []
    for edge in edges[(edges > low) & (edges < high)]:
        below = values < edge
        if people.enough(below & (values >= (kept[-1] if kept else -np.inf))) and people.enough(~below):
            kept.append(edge)
    return np.array(kept)


def _grain(feature: Feature, least: float, seconds: bool) -> float:
    least = max(least, feature.step, 1e-300)
    power = 10.0 ** math.floor(math.log10(least))
    clock = _CLOCK_GRAINS if seconds and least >= 1 else ()
    grain = next(grain for grain in (*clock, power, 2 * power, 5 * power, 10 * power, least) if grain >= least)
    return math.ceil(grain / feature.step - 1e-9) * feature.step if feature.step else grain
