"""Labels that a rule names and that no output row can have."""

from collections.abc import Iterator, Mapping

from xgen_core.tables.kinds.labels import Category
from xgen_core.tables.rules.language import COMPARISONS, Node
from xgen_core.tables.rules.terms import Term


def uncommon_labels(rule: Node, terms: Mapping[str, Term]) -> Iterator[tuple[str, str | float]]:
    """Each with its column's name. Only the labels that protection kept are consulted, never the rows."""
    if rule.operation == "in" or rule.operation in ("==", "!="):
        for choice in rule.parts[1:]:
            yield from _uncommon(rule.parts[0], choice, terms)
    elif rule.operation not in COMPARISONS:
        for part in rule.parts:
            yield from uncommon_labels(part, terms)


def _uncommon(left: Node, right: Node, terms: Mapping[str, Term]) -> Iterator[tuple[str, str | float]]:
    if left.operation == right.operation == "tuple":
        for one, other in zip(left.parts, right.parts, strict=True):
            yield from _uncommon(one, other, terms)
    elif (left.operation, right.operation) == ("constant", "column"):
        yield from _uncommon(right, left, terms)
    elif (left.operation, right.operation) == ("column", "constant") and not isinstance(right.value, bool):
        column, label = terms[left.value].column, right.value
        if (
            isinstance(column, Category)
            and column.code_of(label if isinstance(label, str) else f"{label:.15g}") is None
        ):
            yield left.value, label
