"""Totals and footnotes are not taken for data, nor data for them."""

import pytest

HEADER = "site,day,x\n"
ROWS = "".join(f"s{n // 4},2024-01-{n + 10},{n % 3 + 0.5}\n" for n in range(12))


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,7\nAverage,,1.5\nCount,,12",
        "Total,,7\n\nSource: plant,,",
        "Total (12 rows),,7",
        "s2 Total,,7",
        "Gesamtergebnis,,7",
        "Итого,,7",
        ",Total,7",
        "Min,,0.5\nMax,,2.5",
        "Source: plant,,",
        ",,18",
        ",,1.5",
        ",,0.5\n,,2.5",
        "Yhteensä,,18.01",
    ],
)
def test_footers(run, write, footer):
    write(f"{HEADER}{ROWS}{footer}\n")
    assert "line 14" in run.error("fit t.csv -n 1 -c x") and "--all-rows" in run.notes
    assert run.json("fit t.csv -n 1 -c x --all-rows")["n_rows"] > 12


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"{HEADER}Total,,7\n{ROWS}", 2),
        (f"{HEADER},,18\n{ROWS}", 2),
        ("year,x\n2001,3\n2002,1\n2003,4\n2004,1\n2005,5\n,2.8\n", 7),
        ("name,x\na,3\nb,1\nc,4\nd,1\ne,5\n,5\n", 7),
        ("month,x\n" + "2024-01,3\n2024-02,4\n" * 3 + ",4\n", 8),
        ("kind,x\na,3\nb,1\na,4\nb,1\na,5\n,2.8\n", 7),
        ("g,x\na,1\na,2\nSubtotal,3\nb,4\nb,5\nSubtotal,9\n", 4),
    ],
)
def test_totals_elsewhere(run, write, content, line):
    assert f"line {line}" in run.error("fit -n 1", write(content), "-c", "x")


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}{ROWS}Total SA,2024-02-01,1\nTotal SA,2024-02-02,2\n",
        f"{HEADER}{ROWS}s2,,\n",
        "x,note\n1,\n2,\n4,total failure\n",
        "kind,x\nmin,1\nmax,2\nmin,1\nmax,5\n",
        "x\n1\n2\n3\n",
        "y,x\n2,3\n7,1\n1,4\n8,1\n2,5\n,2.8\n",
        "site,x\na,3\n,1\nb,4\nc,1\nd,5\ne,9\nf,2\n,6\n",
        "kind,x\na,3\nb,1\na,4\nb,1\na,5\n,2\n,6\n",
        "kind,day,x\n" + "".join(f"{'a' * (n < 7)},{n},{n % 4}\n" for n in range(9)),
        "x\n1\n-1\n1\n-1\n1\n1\n",
    ],
)
def test_rows_that_are_data(run, write, content):
    assert run.json("fit -n 1", write(content), "-c", "x")["n_rows"] == content.count("\n") - 1


def test_labels_that_are_read_may_look_like_summaries(run, write):
    write("user,t,s\nann,1,a\nann,2,b\nMax,1,a\n")
    assert run.json("chain t.csv --id user --state s")["n_sequences"] == 2
    write("s,price\nhome,1\nhome,2\nadd to cart,\n")
    assert run.json("chain t.csv --state s")["n_rows"] == 3
