import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cmarkov.chain.events import read_events
from cmarkov.chain.labels import States, encode_labels

frames = pytest.mark.parametrize(
    "frame", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table]
)


def read(table, **options):
    return read_events(table, id="id", time="t", state="s", **options)


@frames
def test_rows_are_sorted_and_repeats_dropped(frame):
    columns = {"id": [*"babab"], "t": [3, 2, 1, 1, 3], "s": [*"zyxxz"], "age": [7, 6, 5, 4, 7]}
    events = read(frame(columns), extra=["age"])
    assert (events.ids, events.states) == (["a", "b"], ["x", "y", "z"])
    assert events.lengths.tolist() == [2, 2]
    assert events.codes.tolist() == [0, 1, 0, 2]
    assert events.gaps().tolist() == [0, 1, 0, 2]
    assert events.extra["age"].tolist() == [4, 6, 5, 7]
    assert events.place(2) == "id 'b', row 2"


@frames
@pytest.mark.parametrize("spell", [lambda time: time, dt.datetime.isoformat])
def test_a_clock_change_does_not_change_durations(frame, spell):
    times = [dt.datetime(2024, 3, 31, hour, tzinfo=ZoneInfo("Europe/Paris")) for hour in (4, 1)]
    events = read(frame({"id": [1, 1], "t": [*map(spell, times)], "s": [1, 2]}))
    assert events.gaps("hours").tolist() == [0, 2]
    assert not events.follows_gap("2h").any()
    assert events.follows_gap(dt.timedelta(minutes=119)).tolist() == [False, True]


@frames
def test_dates(frame):
    table = {"id": [1, 1], "t": [dt.date(2024, 3, 1), dt.date(2024, 2, 1)], "s": [1, 2]}
    assert read(frame(table)).gaps().tolist() == [0, 29]


def test_times_are_compared_exactly():
    events = read({"id": [1, 1], "t": [2**62 + 1, 2**62], "s": [1, 2]})
    assert events.gaps().tolist() == [0, 1]
    assert not read({"id": [1, 1], "t": [0.7, 0.8], "s": [1, 2]}).follows_gap(0.1).any()


@frames
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": ["a", None, "a"]}, "row 1.*'id' is missing"),
        ({"t": [1, 2, None]}, "row 2.*'t' is missing"),
        ({"s": [1.0, float("nan"), 2.0]}, "row 1.*'s' is missing"),
        ({"s": [1, None, 2]}, "row 1.*'s' is missing"),
        ({"t": [1, 2, 1]}, "id 'a', row 0 and row 2 have the same time 1.*'x' and 'z'"),
        ({"t": ["2024-01-01", "3/4/2024", "2024-01-02"]}, "row 1.*ISO 8601"),
        ({"t": ["2024-01-01", "2024-01-02T00:00Z", "2024-01-03"]}, "row 1.*with a zone"),
    ],
)
def test_bad_rows_are_named(frame, change, message):
    with pytest.raises(ValueError, match=message):
        read(frame({"id": [*"aaa"], "t": [1, 2, 3], "s": [*"xyz"], **change}))


@frames
def test_a_missing_column_is_named(frame):
    with pytest.raises(ValueError, match="no column 't'; it has 'id', 's'"):
        read(frame({"id": [1], "s": [1]}))


def test_ties_can_keep_table_order():
    table = {"id": [1] * 40, "t": [2, 1] * 20, "s": list(range(40))}
    assert read(table, ties="keep").codes.tolist() == [*range(1, 40, 2), *range(0, 40, 2)]


@pytest.mark.parametrize(
    "column",
    [
        ["b", None, "a", "b"],
        np.ma.array(["b", "c", "a", "b"], mask=[0, 1, 0, 0]),
        pd.Series(pd.Categorical(["b", None, "a", "b"], ["c", "b", "a"])),
        pd.Series(["b", pd.NA, "a", "b"], dtype="string"),
        pl.Series(["b", None, "a", "b"], dtype=pl.Categorical),
        pl.Series(["b", None, "a", "b"], dtype=pl.Enum(["c", "b", "a"])),
        pa.chunked_array([["b", None], ["a", "b"]]),
        pa.array(["b", None, "a", "b"]).dictionary_encode(),
    ],
)
def test_columns_of_labels(column):
    labels, codes = encode_labels(column)
    assert (labels, codes.tolist()) == (["a", "b"], [1, -1, 0, 1])


@pytest.mark.parametrize(
    "values",
    [np.array([127, -128, 127], np.int8), np.array([2**64 - 1, 2**64 - 2], np.uint64), [10**12, 0]],
)
def test_extreme_integers(values):
    labels, codes = encode_labels(np.asarray(values))
    assert [labels[code] for code in codes] == list(values)
    assert labels == sorted(set(labels))


def test_mixed_labels_have_one_order():
    labels = [2, 10.5, "a", (1, "x"), ("x", 1), frozenset({1}), frozenset({2})]
    assert encode_labels(labels[::-1])[0] == labels


def test_states():
    states = States(["a", ("a", "b"), "b"])
    assert states.mask(("a", "b")).tolist() == [False, True, False]
    assert states.mask(["a", "b"]).tolist() == [True, False, True]
    for start in ("b", {"b": 1}, [0, 0, 1], pd.Series({"b": 1.0, "a": 0.0}), pd.Series([0, 0, 1])):
        assert states.distribution(start).tolist() == [0, 0, 1]
    for start, message in [("c", "unknown"), ([1, 1, 0], "sums to 2"), ([2, -1, 0], "-1")]:
        with pytest.raises(ValueError, match=message):
            states.distribution(start)
    with pytest.raises(ValueError, match="'a' is listed twice"):
        States("aba")


FINE = [f"2025-01-01T00:00:00.00000{digits}" for digits in ("0003", "0001", "01", "1")]


@pytest.mark.parametrize(
    "times",
    [
        FINE,
        [text.replace(".", ",") + "+02:00" for text in FINE],
        [pd.Timestamp(text, tz="Europe/Berlin") for text in FINE],
        [np.datetime64(text) for text in FINE],
        [pd.Timedelta(ticks, "ns") for ticks in (3, 1, 100, 1000)],
    ],
)
def test_nanoseconds_keep_rows_apart(times):
    events = read({"id": [0] * 4, "t": times, "s": [*"xxxx"]})
    assert events.rows.tolist() == [1, 0, 2, 3]
    assert events.follows_gap(pd.Timedelta(97, "ns")).tolist() == [False, False, False, True]


def test_placeholder_dates_do_not_wrap():
    text = ["0001-01-01T00:00:00+01:00", "2025-01-01T00:00Z", "9999-12-31T23:59:59.9999999Z"]
    ticks = np.array(["1700", "2200", "2250"], "M8[ns]")
    for times in (text, ticks):
        events = read({"id": [0] * 3, "t": times, "s": [*"xyz"]})
        assert events.codes.tolist() == [0, 1, 2]
        assert events.follows_gap("1 y").tolist() == [False, True, True]
        assert not events.follows_gap(dt.timedelta.max).any()
    with pytest.raises(ValueError, match=r"rows 0 and 2 .* over 292 years"):
        read({"id": [0] * 3, "t": ticks + np.timedelta64(1, "ns"), "s": [*"xyz"]})


@pytest.mark.parametrize(
    ("times", "max_gap"), [([0.1, 0.2, 0.3, 0.41], 0.1), (1e7 + np.r_[0, 60, 120, 181], 60)]
)
def test_gaps_allow_for_the_rounding_of_float32(times, max_gap):
    events = read({"id": [0] * 4, "t": np.array(times, np.float32), "s": [*"wxyz"]})
    assert events.follows_gap(max_gap).tolist() == [False, False, False, True]


@pytest.mark.parametrize("gap", [np.timedelta64(5), np.timedelta64(1, "M"), dt.timedelta.min, "3m"])
def test_a_duration_needs_a_fixed_length(gap):
    with pytest.raises(ValueError, match="must be a positive duration"):
        read({"id": [0], "t": ["2025-01-01"], "s": ["x"]}).follows_gap(gap)


COLUMNS = {"id": [7, 7, 3], "t": [2, 1, 5], "s": [*"xyz"]}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(COLUMNS).set_index("t"),
        pd.DataFrame(COLUMNS).set_index(["id", "t"]),
        pd.DataFrame({**COLUMNS, "a": 0, "b": 0}).set_axis([*COLUMNS, "a", "a"], axis=1),
        pa.record_batch(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"id": pl.Int128}),
    ],
)
def test_less_usual_tables(table):
    events = read(table)
    assert (events.ids, events.codes.tolist()) == ([3, 7], [2, 1, 0])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame(COLUMNS).to_dict(), r"column 's' .* not dict; .*to_dict\('list'\)"),
        ({**COLUMNS, "id": {1, 2, 3}}, "column 'id' .* not set"),
        (pd.DataFrame(COLUMNS)[["id", "t", "t", "s"]], "more than one column 't'"),
        (pl.DataFrame({**COLUMNS, "s": [[1]] * 3}), "column 's': labels must be hashable"),
        (pa.table({**COLUMNS, "s": [[1]] * 3}), "column 's': labels must be hashable"),
        ({**COLUMNS, "t": ["1", " ", "2"]}, "row 1: the time in column 't' is missing"),
    ],
)
def test_malformed_tables_name_the_column(table, message):
    with pytest.raises(ValueError, match=message):
        read(table)
