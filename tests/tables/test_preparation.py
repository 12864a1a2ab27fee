import datetime as dt
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xgen_core.errors import InputError
from xgen_core.tables.options import TableOptions
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.schema import infer_schema


def prepare(frame, **options):
    fitted = Preparation.fit(frame, infer_schema(frame, TableOptions(**options)))
    return Preparation.model_validate_json(fitted.model_dump_json())


def protected(values, **options):
    frame = values if isinstance(values, pd.DataFrame) else pd.DataFrame({"x": values})
    preparation = prepare(frame, **options)
    output = preparation.decode(preparation.encode(frame).values)
    return output if isinstance(values, pd.DataFrame) else output["x"]


def anything(preparation, rows=2000):
    """Features as a careless engine might draw them: each on its own, anywhere in its range."""
    random = np.random.default_rng(0)
    draws = [
        random.integers(feature.labels, size=rows)
        if feature.labels
        else random.uniform(feature.low, feature.high, rows)
        for feature in preparation.features
    ]
    return preparation.decode(np.array(draws, float).reshape(-1, rows))


def moments(n):
    return pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(n * 25_380, unit="s"))


def objects(values):
    return pd.Series(list(values), dtype=object)


def arrow(values, type_):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values).cast(type_)))


def cents(n):
    return [decimal.Decimal(int(k) * 37).scaleb(-2) for k in n]


def spelled(pattern):
    return lambda n: moments(n * 3).dt.strftime(pattern)


# Each makes a column from whole numbers in 0..999.
COLUMNS = {
    "int8": lambda n: pd.Series(n % 100 - 50, dtype="int8"),
    "Int16": lambda n: pd.Series(n, dtype="Int16"),
    "uint64": lambda n: pd.Series(n.astype("uint64") + np.uint64(2**64 - 5000)),
    "huge": lambda n: pd.Series(n - 2**62),
    "cents": lambda n: pd.Series(n * 37 / 100),
    "full": lambda n: pd.Series(np.sqrt(n + 0.5)),
    "float32": lambda n: pd.Series(n / 10, dtype="float32"),
    "sparse": lambda n: pd.Series(pd.arrays.SparseArray(n % 3 / 2)),
    "Float64": lambda n: pd.Series(n / 4, dtype="Float64"),
    "object ints": lambda n: objects(int(k) for k in n),
    "Decimal": lambda n: objects(cents(n)),
    "arrow decimal": lambda n: arrow(cents(n), pa.decimal128(38, 18)),
    "arrow int": lambda n: arrow(n, pa.int32()),
    "bool": lambda n: pd.Series(n % 2 == 0),
    "boolean": lambda n: pd.Series(n % 2 == 0, dtype="boolean"),
    "object bool": lambda n: objects(bool(k % 2) for k in n),
    "str": lambda n: pd.Series(np.array(["NA", "None", "=1", "é"])[n % 4]),
    "string": lambda n: pd.Series(np.array(["a", "b"])[n % 2], dtype="string"),
    "object str": lambda n: objects("abc"[k % 3] for k in n),
    "arrow str": lambda n: arrow(["abc"[k % 3] for k in n], pa.string()),
    "dictionary": lambda n: arrow(["abc"[k % 3] for k in n], pa.dictionary(pa.int32(), pa.string())),
    "ordered": lambda n: pd.Series(pd.Categorical.from_codes(n % 3, ["low", "mid", "high"], ordered=True)),
    "int labels": lambda n: pd.Series(n % 3).astype("category"),
    "bins": lambda n: pd.cut(pd.Series(n % 2), [-0.5, 0.5, 1.5]),
    "period": lambda n: moments(n % 2 * 200).dt.to_period("M"),
    "naive": lambda n: moments(n).astype("M8[ns]"),
    "seconds": lambda n: moments(n).astype("M8[s]"),
    "zoned": lambda n: moments(n).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "offset": lambda n: moments(n).dt.tz_localize(dt.timezone(dt.timedelta(hours=2))),
    "dates": lambda n: objects(moments(n).dt.date),
    "arrow date": lambda n: arrow(moments(n).dt.date, pa.date32()),
    "month ends": lambda n: pd.Series(pd.date_range("2001-01-31", periods=50, freq="ME")[n % 50]),
    "times": lambda n: objects(moments(n).dt.time),
    "arrow time": lambda n: arrow(moments(n).dt.time, pa.time32("s")),
    "timedelta": lambda n: pd.Series(pd.to_timedelta(n * 1500 - 9000, unit="ms")),
    "iso": spelled("%Y-%m-%dT%H:%M:%SZ"),
    "iso offset": spelled("%Y-%m-%d %H:%M:%S.250+05:30"),
    "day first": spelled("%d/%m/%Y"),
    "american": spelled("%-m/%-d/%y %-I:%M %p"),
    "worded": spelled("%b %-d, %Y"),
    "oracle": lambda n: spelled("%d-%b-%Y")(n).str.upper(),
    "month": spelled("%Y-%m"),
    "clock": spelled("%H:%M"),
    "stopwatch": lambda n: pd.Series([f"{k // 10}:{k % 60:02}:00" for k in n]),
    "order_date": lambda n: spelled("%Y%m%d")(n).astype("int64"),
    "dep_time": lambda n: spelled("%H%M")(n).astype("float64"),
    "created_at": lambda n: moments(n).astype("M8[s]").astype("int64"),
    "price": lambda n: pd.Series([f"${k * 12.25:,.2f}" for k in n]),
    "comma": lambda n: pd.Series([f"{k / 10:.1f}".replace(".", ",") for k in n]),
}
SHARED = np.repeat(np.random.default_rng(0).choice(1000, 80, replace=False), 6)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("nulls", [False, True])
def test_values_that_enough_subjects_share_come_back_exactly(name, nulls):
    values = COLUMNS[name](SHARED)
    if nulls:
        values = values.convert_dtypes() if str(values.dtype) in ("bool", "int64", "uint64") else values
        values = values.where(np.arange(len(values)) % 6 > 0, None)
    frame = pd.DataFrame({name: values})
    columns = {name: "integer"} if name in ("huge", "uint64") else {}  # Left to detection, these are keys.
    pd.testing.assert_frame_equal(protected(frame, columns=columns), frame, check_exact=True)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5, unique=True),
    st.integers(40, 300),
    st.sampled_from([0, 0.3, 0.97, 1]),
    st.integers(0, 1000),
)
def test_the_schema_survives_and_encoding_is_stable(names, rows, null_share, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: COLUMNS[name](random.integers(1000, size=rows)) for name in names})
    for name in names:
        if not (isinstance(frame[name].dtype, np.dtype) and frame[name].dtype.kind in "iub"):
            frame[name] = frame[name].where(random.random(rows) >= null_share, None)
    formats = {"day first": {"format": "%d/%m/%Y"}, "american": {"format": "%-m/%-d/%y %-I:%M %p"}}
    declared = formats | {"huge": "integer", "uint64": "integer"}
    preparation = prepare(frame, columns={name: declared[name] for name in names if name in declared})
    values = preparation.encode(frame).values
    output = preparation.decode(values)
    for table in (output, anything(preparation, 50), preparation.decode(values[:, :0])):
        assert table.dtypes.astype(str).to_dict() == frame.dtypes.astype(str).to_dict()
    np.testing.assert_array_equal(preparation.encode(output).values, values)
    order = random.permutation(rows)[: rows // 2]
    np.testing.assert_array_equal(preparation.encode(frame.iloc[order]).values, values[:, order])
    for index in range(len(values)):
        assert len(preparation.describe(index, values[index, :5])) == 5


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.sampled_from([1, 40]), st.integers(0, 1000))
def test_no_protected_value_is_stored_or_decoded(holders, rows_each, seed):
    random = np.random.default_rng(seed)
    n = random.integers(1000, size=400)
    usual = pd.DataFrame({"who": np.arange(400), "job": np.array(["a", "b"])[n % 2], "pay": n * 1.25})
    usual = usual.assign(zip=10_001 + n % 3 * 2000, seen=spelled("%Y-%m-%d")(n), grade=usual["job"])
    secret = {"job": "astronaut", "pay": 7654321.987, "zip": 11_777, "seen": "1931-07-19", "grade": "zeta"}
    planted = pd.DataFrame({"who": np.repeat(1000 + np.arange(holders), rows_each), **secret})
    frame = pd.concat([usual, planted], ignore_index=True)
    frame["grade"] = pd.Categorical(frame["grade"], ["a", "zeta", "unused", "b"])
    preparation = prepare(frame, subject="who")
    output = pd.concat([preparation.decode(preparation.encode(frame).values), anything(preparation, 500)])
    everything = (
        preparation.model_dump_json() + output.drop(columns="who").to_csv(index=False) + repr(output["grade"].dtype)
    )
    for value in ["astronaut", "7654321", "11777", "1931", "zeta", "unused"]:
        assert value not in everything
    assert output["pay"].max() <= usual["pay"].max()
    assert (output["pay"] % 1.25 == 0).all()


def test_rare_labels_are_pooled_only_if_the_pool_hides_them():
    common = ["a"] * 50 + ["(rare)"] * 10
    assert set(protected([*common, *"bcde"])) == {"a", "(rare)"}
    assert protected([*common, *"bcdef"]).value_counts().to_dict() == {"a": 50, "(rare)": 10, "(rare 2)": 5}
    assert set(protected([*common, *"bcdef"], columns={"x": {"rare": "redraw"}})) == {"a", "(rare)"}


def test_public_labels_are_kept():
    labels = ["a"] * 50 + ["b", "c"]
    assert set(protected(labels, columns={"x": {"public": True}})) == {"a", "b", "c"}
    assert set(protected(labels, columns={"x": {"public": ["b", "z"]}})) == {"a", "b"}
    assert set(protected([1] * 50 + [2, 3], columns={"x": {"public": [3]}})) == {1, 3}


def test_rare_codes_are_redrawn_in_proportion():
    codes = protected([7] * 900 + [9] * 100 + list(range(100, 1100)), columns={"x": "category"})
    assert set(codes) == {7, 9}
    assert (codes == 9).mean() == pytest.approx(0.1, abs=0.02)


def test_changes_are_counted_by_column():
    frame = pd.DataFrame({"sick": [False] * 98 + [True] * 2, "n": [1] * 50 + [2] * 49 + [900], "same": 1})
    changes = [(one.column, one.rare_labels, one.rare_rows, one.capped_rows) for one in prepare(frame).changes]
    assert changes == [("sick", 1, 2, 0), ("n", 0, 0, 1)]


def test_min_count_of_one_turns_protection_off():
    n = np.random.default_rng(1).integers(1000, size=60)
    frame = pd.DataFrame({name: COLUMNS[name](n) for name in ("cents", "full", "naive", "dates", "timedelta")})
    frame["label"] = ["a"] * 59 + ["b"]
    pd.testing.assert_frame_equal(protected(frame, min_count=1), frame, check_exact=True)


@pytest.mark.parametrize("step", [1000, 0.25, 0.01, 15])
def test_a_few_odd_values_do_not_set_the_precision(step):
    values = np.round(np.random.default_rng(0).integers(500, size=1000) * float(step), 2)
    values[:3] = np.array([200.123, 250.777, 300.5]) * step
    preparation = prepare(pd.DataFrame({"x": values}))
    steps = anything(preparation)["x"] / step
    assert preparation.features[0].step == step
    np.testing.assert_allclose(steps, steps.round(), rtol=1e-12)


def test_infinities_are_capped_unless_shared():
    output = protected([*np.arange(100) / 2, -np.inf, *[np.inf] * 5])
    assert np.isposinf(output).sum() == 5
    assert output[100] == output[:100].min() > 0


def test_the_largest_integer_is_kept_when_shared():
    values = [*range(100), *[2**63 - 1] * 10]
    assert protected(values, columns={"x": "integer"}).max() == 2**63 - 1


@pytest.mark.parametrize("values", [[1.5, 2.5], ["a", "b"], [dt.datetime(2020, 1, 1), dt.datetime(2021, 1, 1)]])
def test_a_column_that_few_subjects_fill_comes_out_null(values):
    assert protected(pd.Series(values).reindex(range(50))).isna().all()


def test_weekdays_hours_and_caps_hold_for_any_features():
    random = np.random.default_rng(0)
    days = pd.bdate_range("2024-01-03", "2024-09-12")
    times = pd.Series(days[random.integers(len(days), size=800)])
    times = (times + pd.to_timedelta(random.integers(36, 68, 800) * 15, unit="min")).dt.tz_localize("Europe/Paris")
    output = anything(prepare(pd.DataFrame({"x": times})), 20_000)["x"]
    assert set(output.dt.day_of_week) == set(range(5))
    assert set(output.dt.hour) == set(range(9, 17))
    assert set(output.dt.minute) == {0, 15, 30, 45}
    assert times.nsmallest(5).max() < output.min() < output.max() < times.nlargest(5).min()


def test_mixed_offsets_go_to_utc():
    output = protected(["2024-01-15T12:00:00+01:00", "2024-07-15T12:00:00-0430"] * 10)
    assert set(output) == {"2024-01-15T11:00:00+00:00", "2024-07-15T16:30:00+00:00"}
    stamps = [dt.datetime.fromisoformat(f"2024-01-15T12:00+0{hours}:00") for hours in (1, 2)]
    assert {stamp.isoformat()[11:] for stamp in protected(objects(stamps * 10))} == {"11:00:00+00:00", "10:00:00+00:00"}


def test_shared_words_among_dates_stay_and_rare_ones_go():
    output = protected([*spelled("%Y-%m-%d")(SHARED), *["unknown"] * 20, "ask Dr Who"])
    assert (output == "unknown").sum() == 20
    assert pd.isna(output.iloc[-1])


def test_another_generators_types_encode_alike():
    frame = pd.DataFrame({name: COLUMNS[name](SHARED) for name in ("int labels", "Int16", "zoned", "bool", "dates")})
    other = frame.astype({"int labels": float, "Int16": float, "zoned": str, "bool": str, "dates": str})
    preparation = prepare(frame)
    np.testing.assert_array_equal(preparation.encode(other).values, preparation.encode(frame).values)
    with pytest.raises(InputError, match=r"columns\.bool: this table lacks"):
        preparation.encode(frame.drop(columns="bool"))


@pytest.mark.parametrize("labels", [[0, 1], [("a", 1), ("a", 2)], [2.5, "b"]])
def test_column_names_need_not_be_text(labels):
    frame = pd.DataFrame([[1, "a"]] * 10, columns=pd.Index(labels))
    pd.testing.assert_frame_equal(protected(frame), frame)


def test_identifiers_are_replaced_in_their_own_type():
    rows = np.arange(300)
    frame = pd.DataFrame(
        {
            "order_id": (rows + 1).astype("int32"),
            "token": [uuid.uuid5(uuid.NAMESPACE_DNS, str(row)) for row in rows],
            "email": [f"person{row}@clinic.test" if row % 3 else None for row in rows],
            "blob": [{f"key{row}": 1} for row in rows],
        }
    )
    output = protected(frame)
    assert output.dtypes.equals(frame.dtypes)
    assert output["order_id"].is_unique
    assert isinstance(output["token"][0], uuid.UUID)
    assert output["email"].isna().equals(frame["email"].isna())
    assert output["blob"].isna().all()
    for name in ("order_id", "token", "email"):
        assert not set(output[name].dropna()) & set(frame[name])
