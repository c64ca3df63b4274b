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
    assert events.times("hours").tolist() == [0, 2]
    assert not events.follows_gap("2h").any()
    assert events.follows_gap(dt.timedelta(minutes=119)).tolist() == [False, True]


@frames
def test_dates(frame):
    table = {"id": [1, 1], "t": [dt.date(2024, 3, 1), dt.date(2024, 2, 1)], "s": [1, 2]}
    assert read(frame(table)).times().tolist() == [0, 29]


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
