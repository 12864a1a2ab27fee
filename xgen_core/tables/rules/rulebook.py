"""The rules that a table's output obeys: those declared, and those that all its training rows obey."""

from collections.abc import Iterator, Set
from contextlib import contextmanager

from xgen_core.errors import InputError
from xgen_core.tables.kinds.identifiers import Identifier
from xgen_core.tables.kinds.storage import Learned
from xgen_core.tables.protection import People
from xgen_core.tables.rules.evaluation import obeyed
from xgen_core.tables.rules.language import Node, parse
from xgen_core.tables.rules.mining.calendars import mine_date_parts, mine_month_lengths
from xgen_core.tables.rules.mining.dependencies import mine_dependencies
from xgen_core.tables.rules.mining.equations import mine_equations
from xgen_core.tables.rules.mining.nulls import mine_nulls
from xgen_core.tables.rules.mining.orders import mine_orders
from xgen_core.tables.rules.mining.survey import Survey
from xgen_core.tables.rules.planning import Move, plan
from xgen_core.tables.rules.terms import Term, Terms
from xgen_core.tables.schema import Schema


class Rulebook(Learned):
    declared: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    mined: list[str] = []  # noqa: RUF012
    moves: list[Move] = []  # noqa: RUF012

    @classmethod
    def learn(cls, schema: Schema, terms: Terms, people: People, given: Set[str] = frozenset()) -> "Rulebook":
        """Columns that are `given` can't be changed to meet a rule."""
        for rule in schema.rules:
            with placing_errors(rule):
                _check(parse(rule), terms)
        mined = [rule for rule in _mine(schema, terms, people, given) if rule not in schema.rules]
        mined = [rule for rule in mined if not given >= set(parse(rule).columns())]
        moves = plan([*schema.rules, *mined], terms, given)
        made = {move.rule for move in moves}
        # Chance alone never meets an equation, so a mined one is only promised where it can be made to hold.
        mined = [rule for rule in mined if rule in made or parse(rule).operation not in ("==", "fixed")]
        return cls(declared=schema.rules, mined=mined, moves=moves)

    @property
    def rules(self) -> list[str]:
        return [*self.declared, *self.mined]

    def breaches(self, terms: Terms) -> dict[str, int]:
        """The declared rules that these rows break, and how many do."""
        checkable = [rule for rule in self.declared if parse(rule).operation != "combinations"]
        counts = {rule: int((~obeyed(parse(rule), terms)).sum()) for rule in checkable}
        return {rule: count for rule, count in counts.items() if count}


@contextmanager
def placing_errors(rule: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"rules: in `{rule[:200]}`, {error}") from None


def _check(rule: Node, terms: Terms) -> None:
    kinds = [column.source.kind for name in rule.columns() if (column := terms[name].column)]
    whole_table = rule.operation in ("unique", "fixed", "combinations")
    if whole_table and {"id", "pii", "text"} & set(kinds) and not (rule.operation == "unique" and "id" in kinds):
        raise InputError("a key, a personal detail or free text is replaced, so this can't be promised. Leave it out.")
    if rule.operation == "unique" and "id" in kinds and not any(_is_own_key(terms[name]) for name in rule.columns()):
        raise InputError("a key that repeats is dealt after sampling, so this can't be promised. Leave it out.")
    if not whole_table:
        obeyed(rule, terms.take([0]))


def _is_own_key(term: Term) -> bool:
    """Whether every output row gets a value of its own."""
    if not isinstance(term.column, Identifier) or term.column.source.kind != "id":
        return False
    return term.column.replacement is None or max(term.column.replacement.repeats) <= 1


def _mine(schema: Schema, terms: Terms, people: People, given: Set[str]) -> list[str]:
    if schema.mined_rules is False:
        return []
    wanted = schema.mined_rules if isinstance(schema.mined_rules, dict) else {}
    survey = Survey.of(terms, people, given)
    miners = mine_date_parts, mine_equations, mine_dependencies, mine_month_lengths, mine_orders, mine_nulls
    found = [rule for miner in miners for rule in miner(survey)]
    return [rule for rule in found if wanted.get(rule, True)]
