"""How a release's tables refer to each other. Specs import this, so it stays free of pandas."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from xgen_core.errors import InputError, suggest
from xgen_core.settings import Settings

Columns = Annotated[tuple[str, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)]


class ForeignKey(Settings):
    columns: Columns = Field(min_length=1)
    references: str


class Relations(Settings):
    """The first foreign key to a confidential table names the main parent, whose rows the others are generated for."""

    key: Columns = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    public: bool = False
    order: str | None = None


class Link(NamedTuple):
    child: str
    columns: tuple[str, ...]
    parent: str
    key: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.child} ({', '.join(self.columns)}) to {self.parent}"


@dataclass(frozen=True)
class Graph:
    tables: Mapping[str, Relations]

    def __post_init__(self) -> None:
        for name, table in self.tables.items():
            for foreign in table.foreign_keys:
                if problem := self._problem(name, foreign):
                    raise InputError(f"tables.{name}.foreign_keys: {problem}")
        _ = self.order

    def _problem(self, name: str, foreign: ForeignKey) -> str | None:
        parent = self.tables.get(foreign.references)
        if parent is None:
            return f'there is no table "{foreign.references}". {suggest(foreign.references, self.tables)}'
        if foreign.references == name and not parent.public:
            return "a confidential table can't refer to itself. Remove the foreign key, and declare its column `text`."
        if len(parent.key) != len(foreign.columns):
            return f"its columns don't match the `key` of {foreign.references}. Give both as many."
        if self.tables[name].public and not parent.public:
            return f"a public table would expose the keys of {foreign.references}. Make both public, or neither."
        return None

    @cached_property
    def links(self) -> list[Link]:
        return [
            Link(name, foreign.columns, foreign.references, self.tables[foreign.references].key)
            for name, table in self.tables.items()
            for foreign in table.foreign_keys
        ]

    @cached_property
    def order(self) -> list[str]:
        """Parents first."""
        needs = {
            name: [it.parent for it in self.links if it.child == name != it.parent] for name in sorted(self.tables)
        }
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = " > ".join(error.args[1])
            raise InputError(f"tables: their foreign keys form a cycle ({cycle}). Remove one of them.") from None

    @property
    def private(self) -> list[str]:
        return [name for name in self.order if not self.tables[name].public]

    def parents(self, table: str, *, public: bool = False) -> list[Link]:
        return [link for link in self.links if link.child == table and self.tables[link.parent].public == public]

    def children(self, table: str) -> list[Link]:
        return sorted(link for link in self.links if link.parent == table)

    def is_linked(self, table: str) -> bool:
        """To another confidential table."""
        return bool(self.parents(table) or self.children(table))

    def ancestors(self, table: str) -> list[str]:
        """The confidential ones."""
        found = {name for link in self.parents(table) for name in (link.parent, *self.ancestors(link.parent))}
        return [name for name in self.order if name in found]

    @cached_property
    def families(self) -> list[list[str]]:
        """The confidential tables, in groups that are linked however indirectly."""
        groups: list[set[str]] = []
        for table in self.private:
            parents = {link.parent for link in self.parents(table)}
            joined = {table}.union(*(group for group in groups if group & parents))
            groups = [*(group for group in groups if not group & parents), joined]
        return [[name for name in self.order if name in group] for group in groups]
