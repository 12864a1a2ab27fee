import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from xgen_core.errors import InputError
from xgen_core.tables.options import ColumnOptions, TableOptions
from xgen_core.tables.schema import infer_schema

DAYS = pd.Series(pd.date_range("2024-01-01", periods=200))
AMBIGUOUS = ["01/02/2024", "03/04/2024"] * 10


def column(values, name="x", **declared):
    options = TableOptions(columns={name: declared} if declared else {})
    return infer_schema(pd.DataFrame({name: values}), options).columns[0]


@pytest.mark.parametrize(
    ("name", "values", "kind", "format_"),
    [
        ("x", DAYS.dt.strftime("%d.%m.%Y"), "date", "%d.%m.%Y"),
        ("x", DAYS.dt.strftime("%m/%d/%Y 08:30"), "timestamp", "%m/%d/%Y %H:%M"),
        ("x", DAYS.dt.strftime("%Y%m%d").astype(int), "date", "%Y%m%d"),
        ("x", ["9:05", "17:30"] * 10, "time", "%-H:%M"),
        ("x", ["01:05:00", "47:30:10"] * 10, "duration", "%H:%M:%S"),
        ("x", ["3 days 01:05:00", "0 days 07:30:10"] * 10, "duration", "%D days %H:%M:%S"),
        ("created_at", DAYS.astype("M8[ms]").astype("int64"), "timestamp", "epoch_ms"),
        ("x", [f"{k * 1.5:.1f}%" for k in range(50)] * 3, "float", "1234.5%"),
        ("air_time", list(range(20, 1500, 7)) * 3, "integer", None),
        ("x", [f"{k:05}" for k in range(700, 740)] * 10, "category", None),
        ("x", ["2019-20", "2020-21", "2011-12"] * 10, "category", None),
        ("zip", [10001, 94110, 60601] * 10, "category", None),
        ("x", [1] * 50 + [2] * 50 + [5] + [9] * 50, "category", None),
        ("x", ["$10", "$25", "$1,000"] * 10, "integer", "$1,234"),
        ("promo_code_discount", ["5%", "7.5%", "none"] * 10, "float", "1234%"),
        ("x", ["$0-10", "$10-20", "$20"] * 10, "category", None),
        ("x", ["1", "2", "3"] * 10, "category", None),
        *(("x", np.random.default_rng(0).uniform(size, 3 * size, 300), "float", None) for size in (1e17, 1e30)),
        ("x", np.random.default_rng(0).uniform(1e9, 3e9, 300).astype("float32"), "float", None),
        ("order_id", np.random.default_rng(0).uniform(1e17, 3e17, 300), "id", None),
        ("x", np.random.default_rng(0).integers(4e15, 5e15, 300).astype(float), "pii", None),
        *((name, [1, 2, 9] * 50 + [5], "integer", None) for name in ("n_cars", "zip_population", "hours_per_week")),
        *((name, [1, 2, 9] * 50 + [5], "category", None) for name in ("income_group", "rate_code")),
        ("x", [6, 12, 24, 36, 48] * 30 + [18, 42], "integer", None),
        ("x", [199, 200, 249, 299, 499, 999] * 30, "integer", None),
        ("x", [200, 201, 301, 302, 404, 500] * 30, "category", None),
        ("x", [0] * 90 + [1] * 50 + [2] * 20 + [3] * 6 + [7], "integer", None),
    ],
)
def test_kinds_and_formats(name, values, kind, format_):
    found = column(values, name)
    assert (found.kind, found.format) == (kind, format_)


def test_an_ambiguous_date_needs_a_format():
    with pytest.raises(InputError, match=r'columns\.x: .*`format: "%d/%m/%Y"` or `format: "%m/%d/%Y"`'):
        column(AMBIGUOUS)
    assert column(AMBIGUOUS, format="%m/%d/%Y").kind == "date"
    assert column([*AMBIGUOUS * 500, "13/04/2024"]).format == "%d/%m/%Y"


@pytest.mark.parametrize(
    ("values", "declared", "message"),
    [
        (["2024-01-05", "2024-13-45"], {"kind": "date"}, "row 2 doesn't match"),
        ([*DAYS.dt.strftime("%d/%m/%Y"), *DAYS[12:50].dt.strftime("%m/%d/%Y")], {}, "row 201 doesn't match"),
        ([*DAYS.dt.strftime("%Y-%m-%d"), *AMBIGUOUS], {}, r'"%Y-%m-%d \| %d/%m/%Y"` or .*"%Y-%m-%d \| %m/%d/%Y"'),
        ([*DAYS.dt.strftime("%Y-%m-%d 09:00Z"), *DAYS.dt.strftime("%Y-%m-%d 09:00")], {"kind": "timestamp"}, "match"),
        (["12", "secret7"], {"kind": "integer"}, "row 2 is not a number"),
        (["2024-01-05"], {"format": "YYYY-MM-DD"}, "format is not understood"),
        (["secret", "b", "c"], {"kind": "boolean"}, "more than two values"),
        ([True, False], {"kind": "date"}, "stored as boolean"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused_without_quoting_a_cell(values, declared, message):
    with pytest.raises(InputError, match=message) as error:
        column(values, **declared)
    assert not any(str(value) in str(error.value) for value in values if len(str(value)) > 2)


def test_unknown_and_repeated_names_are_refused():
    frame = pd.DataFrame({"zip": [1], "age": [2]})
    with pytest.raises(InputError, match=r'columns\.zip_code: the source has no such column\. Did you mean "zip"'):
        infer_schema(frame, TableOptions(columns={"zip_code": "category"}))
    with pytest.raises(InputError, match=r"subject: .*no such column"):
        infer_schema(frame, TableOptions(subject="who"))
    with pytest.raises(InputError, match="two columns"):
        infer_schema(frame.set_axis([1, "1"], axis=1))
    with pytest.raises(InputError, match="no rows"):
        infer_schema(frame.head(0))


def test_a_repeating_key_is_the_subject_unless_declared_otherwise():
    frame = pd.DataFrame({"visit_id": np.arange(600), "patient_id": np.arange(600) // 3})
    schema = infer_schema(frame)
    assert (schema.subject, schema.key) == ("patient_id", "visit_id")
    assert infer_schema(frame, TableOptions(columns={"patient_id": "category"})).subject is None


@pytest.mark.parametrize("given", [{"kind": "float", "public": True}, {"fake": "name", "format": "%Y"}])
def test_settings_of_another_kind_are_refused(given):
    with pytest.raises(ValidationError, match="kind"):
        ColumnOptions(**given)


def test_a_person_number_with_a_neutral_name_is_the_subject():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(800), 6)
    frame = pd.DataFrame({"pnr": person, "sex": rng.choice(["F", "M"], 800)[person], "x": rng.normal(size=4800)})
    assert infer_schema(frame).subject == "pnr"
    assert infer_schema(frame.assign(sex=person // 10)).subject is None
