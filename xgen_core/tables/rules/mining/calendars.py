"""Finds columns that hold a part of a date, so that they agree with it, and with the calendar."""

from itertools import product

import numpy as np

from xgen_core.tables.kinds.codes import name_words
from xgen_core.tables.rules.evaluation import value_of
from xgen_core.tables.rules.language import DATE_PARTS, parse, quoted
from xgen_core.tables.rules.mining.survey import Survey

_MOST_DATES = 20


def mine_date_parts(survey: Survey) -> list[str]:
    """Such as a month beside its timestamp. Weekdays and months may be counted from 0."""
    dates = [name for name in survey.measured if survey.sample[name].type == "instant"][:_MOST_DATES]
    numbers = [name for name in survey.measured if survey.sample[name].type == "number"]
    found: dict[str, str] = {}
    for date, part in product(dates, DATE_PARTS):
        call = f"{part}({quoted(date)})"
        values = value_of(parse(call), survey.sample).values
        for name, (shift, spelling) in product(numbers, {0: "", 1: " - 1"}.items()):
            miss, rule = values - shift - survey.sample[name].values, f"{quoted(name)} == {call}{spelling}"
            if (
                name not in found
                and not (np.abs(miss) > 0).any()
                and survey.witnessed(miss == 0)
                and survey.holds(rule)
            ):
                found[name] = rule
    return list(found.values())


def mine_month_lengths(survey: Survey) -> list[str]:
    """Where a date is spread over columns whose names differ only in `year`, `month` and `day`."""
    named: dict[tuple[str, ...], dict[str, str]] = {}
    for name in survey.names:
        words = name_words(name)
        for part in {"year", "month", "day"}.intersection(words) if survey.sample[name].type == "number" else ():
            named.setdefault(tuple(word for word in words if word != part), {})[part] = quoted(name)
    rules = []
    for parts in (parts for parts in named.values() if {"month", "day"} <= set(parts)):
        month, day = parts["month"], parts["day"]
        rules += [f"if {month} in [4, 6, 9, 11] then {day} <= 30", f"if {month} == 2 then {day} <= 29"]
        if year := parts.get("year"):
            rules.append(f"if {month} == 2 and {year} != 4 * floor({year} / 4) then {day} <= 28")
    return [rule for rule in rules if survey.holds(rule)]
