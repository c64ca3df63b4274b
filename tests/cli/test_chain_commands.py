"""``chain`` and ``ctmc`` against results worked by hand, and published ones."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cmarkov

LOG = """user,at,page
b,2024-01-01 10:01,cart
a,2024-01-01 09:00,home
b,2024-01-01 10:00,home
a,2024-01-01 09:01,home
a,2024-01-01 12:00,cart
a,2024-01-01 12:01,paid
"""
CHAIN = "chain t.csv --id user --time at --state page"
CTMC = "ctmc t.csv --id id --time t --state s"
CAV = "--id ptnum --time years --state state --exact 4"


def test_counts_follow_ids_and_times(run, write):
    write(LOG)
    found = run.json(CHAIN, "-o", "m", "--target", "paid", "--after", "home")
    assert found["states"] == ["cart", "home", "paid"] == cmarkov.load("m").states
    assert found["counts"] == [[0, 0, 1], [2, 1, 0], [0, 0, 0]]
    assert_allclose(found["hitting_time"], [1, 2.5, 0])
    assert found["next"][0] == {"state": "cart", "probability": pytest.approx(2 / 3)}


def test_pauses_and_ends(run, write):
    write(LOG)
    found = run.json(CHAIN, "--max-gap", "30 min", "--end", "quit", "--target", "paid")
    assert found["n_sequences"] == 3
    assert found["counts"][:3] == [[0, 0, 1, 1], [1, 1, 0, 1], [0, 0, 0, 1]]
    assert_allclose(found["hitting_probability"], [0.5, 0.25, 1, 0])
    assert "must be like '30 min'" in run.error(CHAIN, "--max-gap", "30")
    assert "no state 'Paid'" in run.error(CHAIN, "--target", "Paid")


@pytest.mark.parametrize("order", [1, 2])
def test_a_sparse_chain_is_printed_as_it_is_saved(run, write, order):
    write("s\n" + "".join(f"{n * n % 4999}\n" for n in range(6000)) + "9999\n")
    found = run.json("chain t.csv --state s -o m --order", order)
    for name in "transmat", "counts":
        entries = getattr(cmarkov.load("m"), name).tocoo()
        expected = {"rows": entries.row, "columns": entries.col, "values": entries.data}
        assert found[name] == {key: values.tolist() for key, values in expected.items()}


def test_repeated_rows_are_never_dropped(run, write):
    write(LOG + "a,2024-01-01 09:01,home\n")
    assert "line 5 and line 8 (id 'a'): these rows have the same time" in run.error(CHAIN)
    assert run.json(CHAIN, "--ties", "keep")["counts"][1] == [2, 2, 0]


def test_no_transition_crosses_a_missing_state(run, write):
    found = run.json("chain --state s", write("s\n1\n2\nNA\n1\n1\n"))
    assert (found["counts"], found["n_missing"]) == ([[1, 1], [0, 0]], 1)


def test_the_order_is_chosen(run, write):
    write("s\n" + "a\na\nb\nb\n" * 30)
    found = run.json("chain t.csv --state s --order 1-3 --after a a")
    assert found["order"] == 2 and found["next"] == [{"state": "b", "probability": 1}]
    assert "chosen" in run("chain t.csv --state s --order 1-3 --plot p.pdf")
    assert Path("p.pdf").read_bytes().startswith(b"%PDF")


def test_rates_of_paths_are_jumps_over_time(run, write):
    write("id,t,s\n1,13/01/2024,up\n1,15/01/2024,down\n1,16/01/2024,up\n2,13/01/2024,up\n")
    found = run.json(CTMC, "--paths", "--until", "2024-01-19", "--unit", "week", "--horizon", 1)
    assert found["states"] == ["down", "up"] and found["time_unit"] == "week"
    assert_allclose(found["rates"]["value"], [[-7, 7], [7 / 11, -7 / 11]])
    assert found["transition_matrix"][1][0] == pytest.approx((1 - np.exp(-84 / 11)) / 12)
    assert "up -> down" in run(CTMC, "--paths", "-o", "m", "--plot", "p.png")
    assert_allclose(cmarkov.load("m").generator, [[-1, 1], [0.5, -0.5]])


def test_hazard_ratio_of_a_factor(run, write):
    write("id,t,s,site\n1,0,up,1\n1,1,down,1\n2,0,up,2\n2,4,down,2\n")
    ratios = run.json(CTMC, "--paths", "--factors", "site")["hazard_ratios"]
    assert ratios["site=2"]["value"][1][0] == pytest.approx(0.25, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--paths --panel --hidden"),
        ("--paths --allow 1:2 2:1", "t.csv, line 2 (id 'b'): 2 followed by 3 is not an allowed"),
        ("--panel --allow 1-2", "such as 1:2,4"),
        ("--panel --exact 9", "no state '9'"),
        ("--panel --unit year", "--unit needs dates"),
        ("--paths --exact 3", "--exact needs --panel or --hidden"),
        ("--paths --covariates site", "--factors"),
        ("--hidden gaussian", "--readings"),
        ("--hidden misclassification --allow 1:2", "line 2 (id 'b')"),
    ],
)
def test_bad_requests(run, write, options, message):
    write("id,t,s,site\nb,2,3,x\na,0,1,y\na,1,2,y\nb,0,2,x\n")
    assert message in run.error(f"{CTMC} {options}")


def test_remaining_life(run):
    truth = cmarkov.HiddenCTMC.from_parameters(
        cmarkov.CTMC.from_rates({("new", "worn"): 0.2, ("worn", "dead"): 0.25}),
        cmarkov.emissions.Gaussian([[0.0], [6.0]], [[1.0], [1.0]]),
        "new",
        exact="dead",
    )
    X, times, lengths, known, *_ = truth.sample(np.tile(np.arange(6.0), 60), [6] * 60, 0)
    ids = np.repeat(np.arange(60), lengths)
    pd.DataFrame({"id": ids, "t": times, "s": known, "x": X[:, 0]}).to_csv("t.csv", index=False)
    options = "--allow new:worn worn:dead --exact dead --start new --readings x"
    fit = run.json(f"{CTMC} --hidden gaussian {options} --remaining-life life.csv -o m")
    assert fit["log_likelihood"] == pytest.approx(cmarkov.load("m").score(X, times, lengths, known))
    assert fit["log_likelihood"] > truth.score(X, times, lengths, known)
    lives = pd.read_csv("life.csv").groupby("state")[["mean", "median"]].median()
    rate = fit["rates"]["value"][1][2]
    assert_allclose(lives.loc["worn"], [1 / rate, np.log(2) / rate], rtol=1e-3)
    assert lives["mean"]["dead"] == 0


def test_alofi_rain(run, data_dir):
    found = run.json("chain --state rain", data_dir / "chain" / "rain.csv")
    assert_allclose(found["stationary"], [0.5008871, 0.2693656, 0.2297473], atol=1e-7)


@pytest.mark.parametrize(
    ("name", "options", "deviance"),
    [
        ("cav", f"{CAV} --panel --allow 1:2,4 2:1,3,4 3:2,4", 3968.7979),
        ("cav", f"{CAV} --hidden misclassification --start 1 --allow 1:2,4 2:3,4 3:4", 3951.8292),
        (
            "fev",
            "--id ptnum --time days --hidden gaussian --readings fev --allow good:poor,dead "
            "poor:dead --exact dead --exact-reading 999 --start good",
            51815.8125,
        ),
    ],
)
def test_fits_of_msm(run, data_dir, name, options, deviance):
    fit = run.json("ctmc", data_dir / "ctmc" / f"{name}.csv", *options.split())
    assert -2 * fit["log_likelihood"] == pytest.approx(deviance, abs=1e-3)


def test_a_spreadsheets_day_numbers(run, write):
    write("t,s\n45304,a\n45306,b\n45311,a\n45312,b\n")
    write("t,s\n13/01/2024,a\n15/01/2024,b\n20/01/2024,a\n21/01/2024,b\n", "dated.csv")
    command = "ctmc --paths --time t --state s"
    dated = run.json(command, "dated.csv")
    assert run.json(command, "t.csv") == dated | {"time_unit": None}
    assert run.json(command, "t.csv", "--dates", "serial") == dated
    assert "like 2024-01-31" in run.error(command, "dated.csv", "--until", "01/02/2024")
    assert "write 'A' as 'a'" in run.error(command, "dated.csv", "--allow", "A:b", "b:a")
