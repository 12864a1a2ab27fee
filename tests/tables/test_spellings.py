"""Columns whose cells are spelt in more than one way."""

import pandas as pd
import pytest

from tests.tables.test_preparation import protected

DAYS = pd.Series(pd.date_range("2024-08-01", periods=60)).repeat(12).reset_index(drop=True)


@pytest.mark.parametrize(
    "spellings",
    [
        ["%Y-%m-%d", "%Y-%m-%d", "%d.%m.%Y"],
        ["%Y-%m-%d", "%Y-%m-%d", "%m/%d/%Y", "%d %B %Y", "%b %d, %Y", "%Y/%m/%d"],
        ["%d/%m/%Y", "%d/%m/%y", "%d/%m/%y"],
        ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d", "%Y-%m-%d", "%Y-%m-%dT%H:%M"],
        ["%d %B %Y", "%d %B %Y", "%d %b %Y"],
        ["%Y-%m-%d %H:%M+02:00", "%Y-%m-%d %H:%M+02:00", "%d.%m.%Y %H:%M+02:00"],
    ],
    ids=" | ".join,
)
def test_mixed_spellings_come_out_as_the_same_dates_in_one(spellings):
    mixed = [day.strftime(spellings[row % len(spellings)]) for row, day in enumerate(DAYS)]
    assert protected(mixed).tolist() == DAYS.dt.strftime(spellings[0]).tolist()


def test_one_stray_spelling_is_read_and_sets_no_precision():
    days = DAYS.dt.strftime("%Y-%m-%d").tolist()
    assert protected([*days, "Sept 3rd, 2024 09:30"]).tolist() == [*days, "2024-09-03"]


def test_one_spelling_settles_the_order_of_another_with_its_separator():
    days = DAYS.dt.strftime("%m/%d/%Y").tolist()
    assert protected([*days, *["09/08/24"] * 20]).tolist() == [*days, *["09/08/2024"] * 20]


@pytest.mark.parametrize("amounts", [["$5", "$7.50", "$1,200"], ["5%", "7.5%", "none"], ["9,99 €", "20,00 €"]])
def test_a_few_amounts_keep_their_spelling(amounts):
    assert protected(amounts * 10).tolist() == amounts * 10


@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_fakes_take_the_letter_case_of_the_source(case):
    names = protected(pd.DataFrame({"first_name": [case(name) for name in ("ann", "bob", "cy")] * 20}))["first_name"]
    assert names.map(case).equals(names)
