"""Columns on their way through PyArrow: across blocks, in every type, and out again."""

import csv
import datetime
import io
import json
import random
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import parquet

from cmarkov.cli import build_parser
from cmarkov.cli.tables import arrow, source
from cmarkov.cli.tables.columns import distinct
from cmarkov.cli.tables.figures import as_json
from cmarkov.cli.tables.labels import read_labels
from cmarkov.cli.tables.numbers import read_numbers
from cmarkov.cli.tables.reading import read_table
from cmarkov.cli.tables.sequences import Sequences
from cmarkov.cli.tables.times import read_times

OPTIONS = build_parser().parse_args(["chain", "t", "--state", "x", "--all-rows", "-j", "2"])
CELLS = st.sampled_from(["a", "é", "", "a,b", "a\nb", '5"', "\n\n", " a", "long " * 9 + "text"])
# As written; with a mark inside a bare cell; with spaces outside the marks.
QUOTING = st.sampled_from([("^", ""), ('"5"""', '5"'), (r'"([^"]|"")*"', r" \g<0>  ")])
ROWS = st.lists(st.one_of(st.none(), st.tuples(CELLS, CELLS)), min_size=1, max_size=25)


def read(path, names, **given):
    options = type(OPTIONS)(**vars(OPTIONS) | {"file": str(path), "notes": []} | given)
    return read_table(options, names)


@settings(max_examples=60)
@given(ROWS, st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 90), QUOTING)
def test_rows_and_lines_do_not_depend_on_the_blocks(tmp_path, rows, end, size, quoting):
    text, expected, places = io.StringIO(), [], []
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["n", "x", "y"])
    for row in [*rows, ("last", "")]:
        if row:
            expected.append(row)
            places.append(f"line {text.getvalue().count(chr(10)) + 1}")
        writer.writerow([len(expected), *row] if row else [" "] * (len(expected) % 4))
    content = re.sub(*quoting, text.getvalue())
    (tmp_path / "t").write_bytes(content.rstrip("\n").replace("\n", end).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BLOCK_BYTES", size)
        patch.setattr(source, "MAX_ROW_BYTES", 150)  # which is read before any is split
        table = read(tmp_path / "t", ["x", "y"])
    columns = (table.columns[column].texts(0, table.n_rows).to_pylist() for column in (1, 2))
    assert list(zip(*columns, strict=True)) == expected
    assert table.places(range(table.n_rows)) == places


def outcome(path, size):
    """Everything that a user can learn from reading a file in blocks of this size."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BLOCK_BYTES", size)
        patch.setattr(source, "MAX_ROW_BYTES", 40)
        notes = []
        try:
            table = read(path, ["x"], notes=notes, all_rows=False)
        except ValueError as error:
            return str(error)
    cells = table.columns[table.column("x")].texts(0, table.n_rows).to_pylist()
    return cells, table.places(range(table.n_rows)), notes


@pytest.mark.parametrize("header", ["x", "x,y", "y,x,"])
def test_no_result_or_message_depends_on_the_blocks(tmp_path, header):
    choose = random.Random(0).choices
    usual = ["a", " é", "", '"a,b"', ' "a\n ""b"" ,\r\n" ', '5"', '""', "\ufeffa", '",\n,"']
    odd = ['"', '"a"b', "a,b", "\0", "\udcff", f"\n{header}\n", "\n", "Total", "z" * 30]
    for _ in range(40):
        rows = [choose(usual * 12 + odd, k=min(len(header), 2)) for _ in range(8)]
        lines = [",".join(row) + choose(["\n", "\r\n", "\r", "\n\n"])[0] for row in rows]
        content = "".join([header, "\n", "p,q\n"[-2 * len(rows[0]) :] * 20, *lines])
        (tmp_path / "t").write_bytes(content.encode(errors="surrogateescape"))
        expected = outcome(tmp_path / "t", 999)
        for size in 1, 7, 23:
            assert outcome(tmp_path / "t", size) == expected, content


def test_a_padded_cell_of_several_lines_anywhere_in_a_large_file(tmp_path):
    cell = "a\n" * 2000 + '"'
    row = '1, "{}" ,2\n'.format(cell.replace('"', '""'))
    (tmp_path / "t").write_text("n,x,y\n" + row * 1200)
    assert read(tmp_path / "t", ["x"]).columns[1].texts(0, 2000).to_pylist() == [cell] * 1200


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (b'"1,2', "a quotation mark is not closed"),
        (b'"1"2,2', "a quotation mark is not closed"),
        (b"1", "this row has fewer cells"),
        (b"1,2,3", "this row has more cells"),
        (b"N,x", "the header is repeated"),
        (b"\xe9,2", "the text is not utf-8"),
        (b"\0\0\0a,2", "a NUL character"),
        (b"1," + b"2" * 400, "a row may have at most"),
    ],
)
def test_a_fault_in_a_later_block(tmp_path, monkeypatch, fault, message):
    monkeypatch.setattr(source, "BLOCK_BYTES", 64)
    monkeypatch.setattr(source, "MAX_ROW_BYTES", 200)
    (tmp_path / "t").write_bytes(b"n,x\n" + b'"a\nb",2\n' * 50 + fault + b'\n"c",2' * 50)
    with pytest.raises(ValueError, match=f"line 102: {message}"):
        read(tmp_path / "t", ["x"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_characters_and_line_ends_that_straddle_blocks(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setattr(source, "BLOCK_BYTES", 37)
    monkeypatch.setattr(source, "MAX_ROW_BYTES", 100)
    labels = ["上𠮷é" * (1 + n % 5) for n in range(60)]
    content = end.join(["x", *labels, ""]).encode(encoding)
    (tmp_path / "t").write_bytes(content)
    table = read(tmp_path / "t", ["x"], encoding=encoding)
    assert read_labels(table, 0).values().tolist() == labels and not table.options.notes
    (tmp_path / "t").write_bytes(content + b"\xff")
    with pytest.raises(ValueError, match=f"line 62: the text is not {encoding}"):
        read(tmp_path / "t", ["x"], encoding=encoding)


def test_kernels_need_no_private_module(monkeypatch):
    from pyarrow import compute

    monkeypatch.delattr("pyarrow._compute.TrimOptions")
    assert arrow._Kernels().TrimOptions is compute.TrimOptions
    monkeypatch.setitem(sys.modules, "pyarrow._compute", None)
    assert arrow._Kernels().call_function is compute.call_function


def test_texts_are_numbered_as_a_dictionary_would():
    random = np.random.default_rng(0)
    # Many differ in one byte, at any place, or only in how many NULs they end with.
    rows = ((random.random((20_000, 40)) < 0.15) * ord("a")).astype(np.uint8)
    texts = [row[: at % 40].tobytes().decode() for at, row in enumerate(rows)]
    cells = arrow.from_texts(texts)
    found, codes = distinct([cells[:1], cells[1:999], cells[999:]])
    assert found.to_pylist() == list(dict.fromkeys(texts)) and len(found) > 8192
    assert arrow.take(found, codes).to_pylist() == texts


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(-3, 9)), min_size=1, max_size=6),
    st.booleans(),
)
def test_rows_are_sorted_by_id_and_time(tmp_path, rows, halves):
    lines = (f"{owner},{time / 2 if halves else time}\n" for owner, time in rows)
    (tmp_path / "t").write_text("id,t\n" + "".join(lines))
    table = read(tmp_path / "t", ["id", "t"], id="id", time="t", ties="keep")
    assert Sequences(table).rows.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    if len(set(rows)) < len(rows):
        table.options.ties = None
        with pytest.raises(ValueError, match="the same time"):
            Sequences(table)


def test_dates_agree_with_the_calendar(tmp_path):
    start = datetime.datetime(1999, 12, 1)
    times = [start + datetime.timedelta(hours=31 * n) for n in range(400)]
    for form in ("%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %B %Y %H:%M:%S", "%Y%m%d%H%M"):
        for repeats in (1, 3):
            (tmp_path / "t").write_text("x\n" + "".join(f"{t:{form}}\n" for t in times * repeats))
            assert read_times(read(tmp_path / "t", ["x"]), 0).tolist() == times * repeats


DAY = datetime.datetime(2024, 1, 2)
TYPED = {
    "unused category": (pa.DictionaryArray.from_arrays([2, 0, None], ["a", "A", "b"]), ["b", "a"]),
    "large text": (pa.array(["b", "a", None], pa.large_string()), ["b", "a"]),
    "bytes": (pa.array([b"\xff", b"a", None]), ["\\xff", "a"]),
    "boolean": (pa.array([True, False, None]), ["true", "false"]),
    "float": (pa.array([1.5, 12345678901.0, None]), ["1.5", "12345678901.0"]),
    "decimal": (pa.array([Decimal("0.10"), Decimal("2.50"), None]), ["0.10", "2.50"]),
    "date": (pa.array([DAY.date()] * 2 + [None]), ["2024-01-02"] * 2),
    "timestamp": (
        pa.array([DAY, DAY.replace(microsecond=500_000), None], pa.timestamp("ns", "Asia/Tokyo")),
        ["2024-01-02 00:00:00+00", "2024-01-02 00:00:00.5+00"],
    ),
    "time": (pa.array([datetime.time(10)] * 2 + [None]), ["10:00:00"] * 2),
    "duration": (pa.array([DAY - DAY, datetime.timedelta(hours=1), None]), ["0:00:00", "1:00:00"]),
    "nanoseconds": (
        pa.array([1, 86_400_001_500_000, None], pa.duration("ns")),
        ["0:00:00.000000001", "1 day, 0:00:00.001500"],
    ),
    "list": (pa.array([[1, 2], [], None]), ["[1, 2]", "[]"]),
    "null": (pa.nulls(3), ["", ""]),
}


@pytest.mark.parametrize("name", TYPED)
def test_parquet_types_as_labels_and_in_the_output(run, name):
    cells, texts = TYPED[name]
    parquet.write_table(pa.table({"x": [1, 2, 4], "s": cells}), "t.parquet", row_group_size=2)
    labels = read_labels(read("t.parquet", ["s"]), 1).values().tolist()
    assert labels == [text or None for text in [*texts, ""]]
    run("fit t.parquet -n 1 -o m -c x")
    assert [row[1] for row in csv.reader(run("decode m t.parquet").splitlines())] == [
        "s",
        *texts,
        "",
    ]
    run("decode m t.parquet -o out.parquet")
    stored = parquet.read_table("out.parquet")["s"]
    assert stored.to_pylist() == parquet.read_table("t.parquet")["s"].to_pylist()


@pytest.mark.parametrize(
    "cells",
    [pa.array([2**62], pa.duration("s")), pa.array([[2**62]], pa.list_(pa.timestamp("us")))],
)
def test_times_that_cannot_be_spelled(run, cells):
    parquet.write_table(pa.table({"s": cells}), "t.parquet")
    assert "out of range" in run.error("chain t.parquet --state s")


def test_parquet_numbers_and_times(tmp_path):
    columns = {
        "decimal": pa.array([Decimal("0.3"), Decimal("1.1")]),
        "text": pa.array(["1,5", None]),
        "date": pa.array([DAY.date()] * 2),
        "ms": pa.array([DAY] * 2, pa.timestamp("ms")),
        "gap": pa.array([DAY, None]),
    }
    parquet.write_table(pa.table(columns), tmp_path / "t")
    table = read(tmp_path / "t", list(columns))
    assert read_numbers(table, 0).tolist() == [0.3, 1.1]
    assert_array_equal(read_numbers(table, 1), [1.5, np.nan])
    assert read_times(table, 2).tolist() == read_times(table, 3).tolist() == [DAY] * 2
    with pytest.raises(ValueError, match="row 2, column 'gap': the empty cell is not a time"):
        read_times(table, 4)


def test_decimals_are_those_of_python(tmp_path):
    choose = random.Random(0).choices
    digits = ["".join(choose("0123456789", k=1 + n % 19)) for n in range(2000)]
    texts = [f"{'-' * (n % 2)}{text[: n % 7]}.{text[n % 7 :]}" for n, text in enumerate(digits)]
    (tmp_path / "t").write_text("\n".join(["x", *texts]))
    assert_array_equal(read_numbers(read(tmp_path / "t", ["x"]), 0), list(map(float, texts)))


def test_json_keeps_every_bit():
    random = np.random.default_rng(0)
    floats = random.normal(size=(4, 10, 9)) * 10.0 ** random.integers(-300, 300, (4, 10, 9))
    floats[0, 0, :3] = 0, 3, 1e15
    floats[0, 1, :3] = floats[1, 1, :3]
    arrays = {"floats": floats, "whole": np.arange(300).reshape(3, 1, 100).T}
    arrays |= {"signed": np.arange(300) % 9 - 4, "flipped": floats.T}
    figures = {**arrays, "odd": [np.float64(0.5), np.inf, "é"], "none": {}}
    expected = {name: array.tolist() for name, array in arrays.items()}
    expected |= {"odd": [0.5, None, "é"], "none": {}}
    assert repr(json.loads("".join(as_json(figures)))) == repr(expected)


def test_commands_import_nothing_slow(run, write):
    write("id,t,x,s\n" + "".join(f"a,{n}.1.2024 9:00,{n % 3}.5,s{n % 2}\n" for n in range(1, 20)))
    commands = [
        "fit t.csv -n 1 --id id --time t -o m -c x",
        "decode m t.csv --probabilities -o t.parquet",
        "decode m t.parquet -o out.csv",
        "chain t.csv --state s --json",
    ]
    script = f"""import sys, cmarkov.cli
for command in {commands}:
    assert cmarkov.cli.main(command.split()) == 0
assert not {{"pandas", "pyarrow.compute"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
    assert len(Path("out.csv").read_text().splitlines()) == 20
