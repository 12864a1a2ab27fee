"""What the miners share. They look for candidates in a sample, and prove them on every training row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from xgen_core.errors import InputError
from xgen_core.tables.encoded import Floats, Integers
from xgen_core.tables.kinds.measured import Measured
from xgen_core.tables.protection import Mask, People
from xgen_core.tables.rules.evaluation import obeyed
from xgen_core.tables.rules.language import parse
from xgen_core.tables.rules.terms import Terms

SAMPLE_ROWS = 4096
FEWEST_WITNESSES = 20


@dataclass(frozen=True)
class Survey:
    """`names` are the modelled columns that vary among enough people for a rule about them to expose no one."""

    terms: Terms
    people: People
    sample: Terms
    sampled_people: People
    names: list[str]

    @classmethod
    def of(cls, terms: Terms, people: People) -> Self:
        witnesses = People(people.subjects, max(people.min_count, FEWEST_WITNESSES), people.repeated)
        count = len(people.subjects)
        rows = np.sort(np.random.default_rng(0).choice(count, min(count, SAMPLE_ROWS), replace=False))
        sample, sampled = terms.take(rows), People(people.subjects[rows], witnesses.min_count, people.repeated)

        def varies(name: str) -> bool:
            codes = codes_of(sample[name].values)
            return sampled.enough(codes != np.bincount(codes).argmax())

        return cls(terms, people, sample, sampled, [name for name in terms.modelled if varies(name)])

    @cached_property
    def measured(self) -> list[str]:
        return [name for name in self.names if isinstance(it := self.sample[name].column, Measured) and not it.empty]

    def witnessed(self, sampled_rows: Mask) -> bool:
        return self.sampled_people.enough(sampled_rows)

    def holds(self, rule: str) -> bool:
        try:
            return all(obeyed(parse(rule), terms).all() for terms in (self.sample, self.terms))
        except InputError:
            return False


def codes_of(values: Floats) -> Integers:
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0], np.int64)
