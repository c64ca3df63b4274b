"""Files as people save them give the clean file's values, or a message with the place."""

import argparse
import bz2
import gzip
import lzma
import os
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cmarkov.cli.tables.labels import read_labels
from cmarkov.cli.tables.numbers import read_numbers
from cmarkov.cli.tables.reading import read_table
from cmarkov.cli.tables.times import read_times

CLEAN = "id,when,x\n007,2024-01-02,1.5\n7,2024-01-13,1234.5\nZoë,2024-02-01,-3\n"
SAVED = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": CLEAN.replace(",", ", "),
    "header case": CLEAN.replace("id,when,x", "ID ,When , X"),
    "title": "Report,,\n,,\n" + CLEAN,
    "title with a quote": '"Report; x\n2024"\n\n' + CLEAN,
    "metadata": "Exported,2024-03-01\nSite,x\n" + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n7", "\n\n,,\n  \n7") + ",,\n\n",
    "rows of other spaces": CLEAN.replace("\n7", "\n\xa0,\xa0,\n\u3000\n\u3000,,\n7"),
    "end-of-file mark": CLEAN + "\x1a",
    "a separator after some rows": CLEAN.replace("5\n", "5,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "row names": '"",' + CLEAN.replace("\n", "\n1,", 3),
    "line break in a cell": CLEAN.replace("\n", ',"a\n""b"""\n').replace('"a\n""b"""', "note", 1),
    "decomposed accent": CLEAN.replace("ë", "e\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
}


def opened(path, names, **given):
    defaults = {"decimal": None, "dates": None, "spelling": None, "encoding": "utf-8"}
    defaults["all_rows"] = False
    options = {**defaults, "file": str(path), "missing": [], "notes": [], "jobs": 2, **given}
    return read_table(argparse.Namespace(**options), names)


@pytest.fixture
def column(tmp_path):
    def column(reader, cells, separator=";", **options):
        rows = [f'{n}{separator}"{cell}"' for n, cell in enumerate(cells)]
        path = tmp_path / "column.csv"
        path.write_text("\n".join([f"n{separator}x", *rows]), encoding="utf-8")
        table = opened(path, ["x"], **options)
        return reader(table, 1)

    return column


@pytest.mark.parametrize("name", SAVED)
def test_ways_of_saving(name, write, tmp_path):
    table = opened(tmp_path / write(SAVED[name]), ["id", "when", "x"])
    ids, when, x = map(table.column, ["id", "when", "x"])
    assert read_labels(table, ids).values().tolist() == ["007", "7", "Zoë"]
    days = np.array(["2024-01-02", "2024-01-13", "2024-02-01"], "M8[D]")
    assert_array_equal(read_times(table, when), days)
    assert read_numbers(table, x).tolist() == [1.5, 1234.5, -3]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234,5", "2", "1.000"], {}, [1234.5, 2, 1000]),
        (["1,234.5", "1,000"], {}, [1234.5, 1000]),
        (["1\xa0234,5", "−2,25"], {}, [1234.5, -2.25]),
        (["1'234.5", "12,34,567"], {}, [1234.5, 1234567]),
        (["1,5E-3", "2"], {}, [0.0015, 2]),
        (["1.234", "0.125"], {}, [1.234, 0.125]),
        (["1.234", "2"], {"separator": ","}, [1.234, 2]),
        (["1.234", "2"], {"decimal": "comma"}, [1234, 2]),
        (["1,234", "2"], {"decimal": "comma"}, [1.234, 2]),
        (["1,234", "2"], {"decimal": "point"}, [1234, 2]),
        (["-999,00", "-999", "2,5"], {"missing": ["-999"]}, [np.nan, np.nan, 2.5]),
        (["", "NA", " nan ", "-999", "4"], {"missing": ["-999"]}, [np.nan] * 4 + [4]),
    ],
)
def test_numbers(column, cells, options, expected):
    assert_array_equal(column(read_numbers, cells, **options), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2", "1.234"], r"line 3, column 'x': '1.234' may mean 1.234 or 1234; .*--decimal"),
        (["2", "1,234"], r"line 3.* may mean 1234 or 1.234"),
        (["1,5", "2,5", "3.5"], r"line 4.*'3.5' and '1,5' have different decimal marks"),
        (["1", "12%"], r"line 3.*'12%' is not a number"),
        (["1", "1_2"], r"line 3.*is not a number"),
        (["1", "1,2,3"], r"line 3.*is not a number"),
        (["1", "1e999"], r"line 3.*is not a number"),
    ],
)
def test_doubtful_numbers(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(read_numbers, cells)


@settings(max_examples=10)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=30), st.booleans())
def test_numbers_keep_every_bit(column, values, comma):
    cells = [repr(value).replace(".", "," if comma else ".") for value in [0.5, *values]]
    assert column(read_numbers, cells).tolist() == [0.5, *values]


JANUARY = ["2024-01-02", "2024-01-13"]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["02/01/2024", "13/01/2024"], {}, JANUARY),
        (["1/2/2024", "1/13/2024"], {}, JANUARY),
        (["1/2/24", "1/13/24"], {}, JANUARY),
        (["02.01.2024", "13.01.2024"], {}, JANUARY),
        (["2024/1/2", "2024年1月13日"], {}, JANUARY),
        (["2 Jan 2024", "Saturday, January 13th, 2024"], {}, JANUARY),
        (["02-Jan-24", "13-Jan-24"], {}, JANUARY),
        (["20240102", "20240113"], {}, JANUARY),
        (
            ["2 Sept 2024", "May 3, 24", "2024-Dec-1"],
            {},
            ["2024-09-02", "2024-05-03", "2024-12-01"],
        ),
        (["2012024", "13012024"], {}, JANUARY),
        (["202312", "202401"], {}, ["2023-12", "2024-01"]),
        (["12.2023", "01.2024"], {}, ["2023-12", "2024-01"]),
        (["2023.9", "2023.10"], {}, ["2023-09", "2023-10"]),
        (["202401022350", "20240103001005"], {}, ["2024-01-02T23:50", "2024-01-03T00:10:05"]),
        (["45293", "45304.5"], {"dates": "serial"}, ["2024-01-02T00", "2024-01-13T12"]),
        (["2024-01", "Feb 2024"], {}, ["2024-01-01", "2024-02-01"]),
        (["01/02/2024"], {"dates": "dmy"}, ["2024-02-01"]),
        (["01/02/2024"], {"dates": "mdy"}, ["2024-01-02"]),
        (
            ["1/13/2024 12:05 AM", "1/13/2024 1:05:30 PM"],
            {},
            ["2024-01-13T00:05", "2024-01-13T13:05:30"],
        ),
        (["2024-01-02", "2024-01-02 9:30"], {}, ["2024-01-02T00:00", "2024-01-02T09:30"]),
        (
            ["2024-10-27T02:30:00+02:00", "2024-10-27T02:10:00+01:00"],
            {},
            ["2024-10-27T00:30", "2024-10-27T01:10"],
        ),
        (
            ["2024-01-02T00:30-05:30", "2024-01-02 07:00 UTC"],
            {},
            ["2024-01-02T06:00", "2024-01-02T07:00"],
        ),
        (["2024-01-02 24:00:00", "2024年1月2日9:05"], {}, ["2024-01-03T00:00", "2024-01-02T09:05"]),
        (["1/13/2024 1:05:30,25\u202fPM"], {}, ["2024-01-13T13:05:30.25"]),
        (["2024-01-02 00:00:00.000000001"], {}, ["2024-01-02T00:00:00.000000001"]),
    ],
)
def test_dates(column, cells, options, expected):
    assert_array_equal(column(read_times, cells, **options), np.array(expected, "M8[ns]"))


def test_dates_that_many_rows_share(column):
    cells = ["13.1.2024 9:05", "2.1.2024", "13.1.2024 11:30 PM"]
    expected = np.array(["2024-01-13T09:05", "2024-01-02T00:00", "2024-01-13T23:30"] * 200, "M8[m]")
    assert_array_equal(column(read_times, cells * 200), expected)
    with pytest.raises(ValueError, match=r"line 602.*the empty cell is not a date"):
        column(read_times, [*cells * 200, ""])


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([2023.1, 2023.5, 2024], {}),
        ([2023.08, 2023.17, 2023.25], {}),
        (list(range(200001, 200100)), {}),
        ([45293, 45304], {}),
        ([202312, 202401], {"dates": "none"}),
    ],
)
def test_times_that_are_plain_numbers(column, times, options):
    assert column(read_times, times, **options).tolist() == times


def test_nanoseconds_as_integers_are_exact(column):
    ticks = [1_700_000_000_000_000_001, 1_700_000_000_000_000_002]
    assert column(read_times, ticks).tolist() == ticks


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], r"line 3.* may mean 2024-02-01 or 2024-01-02; .*--dates"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], r"line 4.*in another order"),
        (["2024-01-02", "2024-02-30"], r"line 3.*'2024-02-30' is not a date"),
        (["20240130", "20240230"], r"line 3.*'20240230' is not a date"),
        (["20240130", "20240131", "20241301"], r"line 4.*'20241301' is not a date"),
        (["13/01/2024", "14/01/0000"], r"line 3.*is not a date"),
        (["01022024", "02022024"], r"line 2.* may mean"),
        (["2024-01-02", ""], r"line 3.*the empty cell is not a date"),
        (["2024-01-02", "45293"], r"line 3.*is not a date"),
        (["1", "2024-01-02"], r"line 3.*every time must be a number"),
        (["2024-01-02 10:00:00Z", "2024-01-02 11:00:00"], r"line 3.*only one has a time zone"),
        (["2024-01-02 10:00:00", "2024-01-02 11:00:00+02:00"], r"line 3.*only one has a time zone"),
        (["2024-01-02 10:00:00 CST"], r"line 2.*no time of day like"),
        *(
            (["2024-01-02 10:00", f"2024-01-02 {clock}"], r"line 3.*no time of day like")
            for clock in ("24:01", "10:60", "10:00:60", "13:00 PM", "0:30 AM", "10:00+25:00")
        ),
        (["12/31/68", "1/31/69"], r"century"),
        (["23:59", "00:01"], r"line 2.*is not a date"),
    ],
)
def test_doubtful_dates(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(read_times, cells)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["10", "9", "9.0", "1e+05", "NA", ""], {}, [10, 9, 9, 100000, None, None]),
        (["7", "7.0", "x", "x\u200b"], {}, ["7", "7", "x", "x"]),
        (["1.0", "99.0"], {"missing": ["99"]}, [1, None]),
        (["0", "1"], {}, [0, 1]),
        (["01", "1", "1.10", "1.1"], {}, ["01", "1", "1.10", "1.1"]),
        (["12345678901234567890", "12345678901234567891"], {}, None),
        (["NA", "ZA"], {}, None),
        (["NA", "ZA"], {"missing": ["NA"]}, [None, "ZA"]),
        (["up", "UP", "up "], {"spelling": "merge"}, ["up"] * 3),
        (["up", "UP"], {"spelling": "exact"}, None),
        (["it's", "a;b"], {}, None),
    ],
)
def test_labels(column, cells, options, expected):
    assert column(read_labels, cells, **options).values().tolist() == (expected or cells)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["up", "up", "Up"], r"line 4.*'Up' may be another spelling of 'up'"),
        (["a b", "a b", "a  b"], r"line 4.*may be another spelling of 'a b'"),
        (["a", "#REF!"], r"line 3.*spreadsheet's error"),
        (["1", "1.23457E+11"], r"line 3.*lost digits"),
    ],
)
def test_doubtful_labels(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(read_labels, cells)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n" * 150 + "n,x\n1,2\n", "no header among its first 100 rows"),
        ("n,x\n", "a header but no rows"),
        ("n,y\n1,2\n", "no column 'x'; it has 'n', 'y'"),
        ("Report\nn;y\n1;2\n", "no column 'x'; it has 'n', 'y'"),
        ("n,y\na,b\nc,x\nd,x\n", "no column 'x'; it has 'n', 'y'"),
        ("n,y\na,b\nc,x\nd,e\n", "no column 'x'; it has 'n', 'y'"),
        ("x,x\n1,2\n", "columns 1 and 2 are both called 'x'"),
        ("n,x\n1,2\n\n,\n3\n", "line 5: this row has fewer cells"),
        ("n,x\n1,2\n2,1,234.5\n", "line 3: this row has more cells"),
        ("x,note\n900,\n1,234.5,\n", "line 3: this row has more cells"),
        ("n,x\n1,2\n2,1,2,3,4\n", "line 3: this row has more cells"),
        ('n,x\n1,2\n"2,3\n4,5\n', "line 3: a quotation mark is not closed"),
        ('n,x\n1,2\n3,"4', "line 3: a quotation mark is not closed"),
        ('x\n1\n"2\n3\n', "line 3: a quotation mark is not closed"),
        ('n,x\n1,2\n"a,3\nb,4\n"c",5\n', "line 3: a quotation mark is not closed"),
        ('Title\nn,x\n"a\nb",2\n\nc,oops\n', "line 6, column 'x': 'oops' is not a number"),
        ('x\n1\n\n""\n  \noops\n', "line 6, column 'x': 'oops' is not a number"),
        ("n,x\n1,2\nn,x\n2,3\n", "line 3: the header is repeated"),
        ("n,x\na,2\nb,3\nTotal,5\n,\n", "line 4: the row 'Total 5' looks like a summary"),
        ("n,x\n1,2\nN,X\n2,3\n", "line 3: the header is repeated"),
        ("n,x\n1,2\n\ufeffn,x\n2,3\n", "line 3: the header is repeated"),
        ("n\tx\na\t987\nb\t12.500\n", "line 3, column 'x': '12.500' may mean 12.5 or 12500"),
        ("n,x\nkg,\n1,2\n2,3\n3,4\n", "line 2: 'kg' looks like a unit"),
        ("n,x\n(s),\n1,2\n2,3\n3,4\n", "line 2: '(s)' looks like a unit"),
        ("n,x\n1,2\né,3\n".encode("cp1252"), "line 3: the text is not utf-8; give its encoding"),
        ("n,x\n1,2\n".encode("utf-16"), "--encoding"),
        (b"PK\x03\x04....", "save the table as CSV"),
        (gzip.compress(b"n,x\n1,2\n")[:-6], "damaged gzip"),
        (gzip.compress(b"n,x\n1,2\n") + b"junk", "damaged gzip"),
        (bz2.compress(b"n,x\n1,2\n"), "unpack it first"),
        (lzma.compress(b"n,x\n1,2\n"), "unpack it first"),
        (b"PAR1\x15 and no more", "cannot be read as Parquet"),
    ],
)
def test_bad_files(run, write, content, message):
    error = run.error("fit -n 1", write(content), "-c", "x")
    assert message in error and "t.csv" in error and "cmarkov-" not in error


def test_names_joined_by_commas_are_not_one_column_of_decimals(run, write):
    assert "it has 'x', 'y'. Put spaces" in run.error("fit -n 1", write("x,y\n1,2\n"), "-c", "x,y")
    fit = run.json("fit -n 1", write("Price, EUR\n1,5\n2,5\n"), "-c", "Price, EUR")
    assert fit["means"] == [[pytest.approx(2)]]


def test_a_bad_cell_far_down(run, write):
    write("n,x\n" + "1,2.5\n" * 200_000 + "2,2.5 kg\n" + "1,2.5\n" * 5)
    assert "line 200002, column 'x': '2.5 kg'" in run.error("fit t.csv -n 1 -c x")


def test_threads_keep_the_order_of_the_rows(run, write):
    n = 400_000
    rows = (f"{i},{i % 7 // 6 * 9},s{i % 5},{'-' * 40}\n" + ",,,\n" * (i == 9) for i in range(n))
    write("n,x,s,padding\n" + "".join(rows))
    table = opened("t.csv", ["n", "s"], jobs=4)
    assert_array_equal(read_numbers(table, 0), np.arange(n))
    assert_array_equal(read_labels(table, 2).codes, np.arange(n) % 5)
    run("fit -n 2 -o m", write("x\n0\n0.1\n9\n9.1\n0\n9\n9\n0\n", "few.csv"), "-c", "x")
    run("decode m t.csv -j 4 -o out.csv")
    decoded = pd.read_csv("out.csv")
    assert_array_equal(decoded.n, np.arange(n))
    assert_array_equal(decoded.state == decoded.state[6], decoded.x == 9)


def test_rows_that_look_like_comments_or_quotes_are_data(run, write):
    write("tag,x\n#a,1\n'b,2\nc',3\n5\" pipe,4\ntotal,5\ntotal,6\n")
    assert run.json("fit t.csv -n 1 -c x")["n_rows"] == 6


def test_stray_quotation_marks_do_not_join_rows_silently(run, write):
    for content in ('n,x\na,1\n",2\n",3\n', 'n\tx\na\t1\n"b\t2\nc"\t3\n5" d\t4\n'):
        run("fit -n 1", write(content), "-c", "x")
        assert "a quotation mark on line 3 joins the next line" in run.notes
    run("fit -n 1", write('n,x\na,1\n"two\nlines",2\nc,3\n'), "-c", "x")
    assert not run.notes


def test_a_huge_cell_in_the_last_row(run, write):
    write(f"n,x\na,1\n{'z' * 2_050_000},3\n")
    assert run.json("fit t.csv -n 1 -c x")["means"] == [[pytest.approx(2)]]


def test_one_column(run, write):
    fit = run.json("fit -n 1", write('Rainfall\n\nx\n1,5\n\n""\n2,5\n\n'), "-c", "x")
    assert (fit["n_rows"], fit["n_missing"], fit["means"]) == (3, 1, [[pytest.approx(2)]])
    assert "header is on line 3" in run.notes and "skipped 1 blank row" in run.notes


def test_a_title_or_a_value_may_equal_the_column_name(run, write):
    write("rain,\nday,rain\n1,rain\n2,dry\n3,rain\n")
    assert run.json("chain t.csv --state rain")["counts"] == [[0, 1], [1, 0]]


def test_other_encodings(run, write):
    write("état\nfermé\nà\nfermé\n".encode("utf-16"))
    assert run.json("chain t.csv --state état --encoding utf-16")["states"] == ["fermé", "à"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these names")
@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["a*", "a[1]", "it's; --", "a\\[1]", "x=9/a", "memory:/a"])
def test_a_file_name_is_only_a_name(run, name, extension):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    for stem, values in ((name, [1.0, 3.0]), ("a1", [10.0, 30.0])):
        # pandas would take some of these names for URLs.
        getattr(pd.DataFrame({"x": values}), f"to_{extension}")("draft", index=False)
        os.rename("draft", f"{stem}.{extension}")
    assert run.json("fit -n 1", f"{name}.{extension}", "-c", "x")["means"] == [[pytest.approx(2)]]


def test_parquet_types(tmp_path):
    when = pd.to_datetime(["2024-01-02 10:00", "2024-07-02 10:00"]).tz_localize("Europe/Paris")
    frame = pd.DataFrame({"ID": ["007", "7"], "when": when, "x": [1, None], "s": [2.0, np.nan]})
    frame.to_parquet(tmp_path / "t.pq")
    table = opened(tmp_path / "t.pq", ["id", "when", "x", "s"])
    assert read_labels(table, 0).labels == ["007", "7"]
    utc = np.array(["2024-01-02T09:00", "2024-07-02T08:00"], "M8[m]")
    assert_array_equal(read_times(table, 1), utc)
    assert_array_equal(read_numbers(table, 2), [1, np.nan])
    assert read_labels(table, 3).values().tolist() == [2, None]
    with pytest.raises(ValueError, match=r"row 2, column 's': .* is not a time"):
        read_times(table, 3)
