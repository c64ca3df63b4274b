"""``fit``, ``decode``, ``score`` and ``diagnose`` against the library and hmmlearn."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import GaussianHMM as PeerHMM
from numpy.testing import assert_allclose, assert_array_equal

import cmarkov
from cmarkov import hmm

FIT = "fit t.csv --id unit --time when --starts 2 -o m"


@pytest.fixture
def frame(run):
    """Three sequences in order. The file has the same rows, shuffled."""
    random = np.random.default_rng(0)
    truth = np.tile(np.repeat([0, 1, 0, 1], 15), 3)
    frame = pd.DataFrame(
        {
            "unit": np.repeat(["007", "7", "b"], 60),
            "when": np.tile(pd.date_range("2024-01-01", periods=60), 3),
            "x": random.normal(5 * truth),
            "y": random.normal(-truth),
            "hits": random.poisson(2 + 20 * truth),
            "misses": random.poisson(20 - 18 * truth),
            "word": np.array(["calm", "=1+1", "$a$", "storm"])[
                2 * truth + random.integers(2, size=180)
            ],
            "truth": truth,
            "row": range(180),
        }
    )
    frame.sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    return frame


def read(text, **options):
    return pd.read_csv(io.StringIO(text), dtype={"unit": str}, **options)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("-c x y", "GaussianHMM"),
        ("-c x y --covariance spherical", "GaussianHMM"),
        ("-c x y --variational", "VariationalGaussianHMM"),
        *(
            (f"-c x y -f gmm --covariance {kind}", "GMMHMM")
            for kind in ("diag", "full", "tied", "spherical")
        ),
        ("-c hits -f poisson", "PoissonHMM"),
        ("-c hits misses -f multinomial", "MultinomialHMM"),
        ("-c word -f categorical", "CategoricalHMM"),
        ("-c word -f categorical --variational", "VariationalCategoricalHMM"),
    ],
)
def test_every_family_finds_the_states(run, frame, options, name):
    assert run(f"{FIT} -n 2 {options}").startswith(f"{name} with 2 states on 180 rows in 3 seq")
    decoded = read(run("decode m t.csv"))
    assert abs((decoded.state == decoded.truth).mean() - 0.5) > 0.48
    assert run.json("diagnose m t.csv")["n_sequences"] == 3


def test_results_equal_hmmlearns_on_the_sorted_rows(run, frame):
    fit = run.json(f"{FIT} -n 1-3 -c x y --covariance full")
    assert fit["n_components"] == 2 and fit["candidates"]["n_components"] == [1, 2, 3]
    peer = PeerHMM(2, "full")
    for name in ("startprob", "transmat", "means", "covars"):
        setattr(peer, f"{name}_", np.array(fit[name]))
    X, lengths = frame[["x", "y"]].to_numpy(), [60] * 3
    assert fit["log_likelihood"] == pytest.approx(peer.score(X, lengths))
    assert fit["bic"] == pytest.approx(peer.bic(X, lengths))

    decoded = read(run("decode m t.csv --probabilities"))
    assert_array_equal(decoded.row, pd.read_csv("t.csv").row)
    assert_array_equal(decoded.state, peer.predict(X, lengths)[decoded.row])
    assert_allclose(decoded[["p_0", "p_1"]], peer.predict_proba(X, lengths)[decoded.row], atol=1e-9)
    assert run.json("decode m t.csv")["states"] == decoded.state.tolist()

    filtered = read(run("decode m t.csv --probabilities --method filter")).set_index("row")
    assert filtered.p_0[15] == pytest.approx(peer.predict_proba(X[:16])[-1, 0])

    scores = run.json("score m t.csv -o scores.csv")["sequences"]
    assert scores["id"] == ["007", "7", "b"]
    assert_allclose(scores["log_likelihood"], [peer.score(part) for part in np.split(X, 3)])
    written = read(Path("scores.csv").read_text())
    assert written.unit.tolist() == scores["id"]
    assert_allclose(written.log_likelihood, scores["log_likelihood"])


def test_python_opens_the_model(run, frame):
    fit = run.json(f"{FIT} -n 2 -c word -f categorical")
    model = cmarkov.load("m")
    assert type(model) is hmm.CategoricalHMM and model.feature_names_in_.tolist() == ["word"]
    assert model.table_options_["id"] == "unit"
    score = model.score(model.vocabulary_.encode(frame.word), [60] * 3)
    assert score == pytest.approx(fit["log_likelihood"])


def test_a_model_saved_by_the_first_release_still_works(run, write):
    model = Path(__file__).parents[1] / "fixtures" / "CategoricalHMM-from-table.cmarkov"
    write("Sky;Day;Site\nrain;2;a\nsun;1;a\nrain;1;b\n")
    saved = cmarkov.load(model)
    assert saved.vocabulary_.labels == ["rain", "sun"]
    scores = run.json("score", model, "t.csv")["sequences"]["log_likelihood"]
    assert_allclose(scores, saved.score_sequences([1, 0, 0], [2, 1]))


def test_a_model_from_python(run, frame):
    model = hmm.GaussianHMM(2).fit_labeled(frame.x.to_numpy(), frame.truth.map({0: "lo", 1: "=hi"}))
    cmarkov.save(model, "m")
    assert "give them with --columns" in run.error("decode m t.csv")
    assert "reads 1 column, not 2" in run.error("decode m t.csv -c x y")
    assert set(read(run("decode m t.csv -c x --id unit --time when")).state) == {"lo", "'=hi"}
    cmarkov.save(cmarkov.MarkovChain([[1.0]]), "m")
    assert "holds a MarkovChain" in run.error("score m t.csv")


def test_remembered_columns_can_be_overridden(run, frame, write):
    run(f"{FIT} -n 2 -c x")
    write("z\n0.5\n5.5\n", "new.csv")
    assert "no column 'x'" in run.error("score m new.csv")
    score = run.json("score m new.csv -c z", "--id", "", "--time", "")["log_likelihood"]
    assert score == pytest.approx(cmarkov.load("m").score([0.5, 5.5]))


def test_new_symbols(run, write):
    write("s\n" + "a\nb\n" * 5 + "c\n")
    write("s\nb\nNEW\nb\n", "new.csv")
    run("fit t.csv -n 1 -f categorical -o m -c s")
    assert "line 3, column 's': 'NEW' is not among" in run.error("score m new.csv")
    passed = run.json("score m new.csv --unknown missing")
    assert passed["log_likelihood"] == pytest.approx(2 * np.log(5 / 11))
    run("fit t.csv -n 1 -f categorical --min-count 2 -o m -c s")
    pooled = run.json("score m new.csv")
    assert pooled["log_likelihood"] == pytest.approx(2 * np.log(5 / 11) + np.log(1 / 11))


def test_an_impossible_row_is_named(run, write):
    model = hmm.CategoricalHMM(2)
    model.startprob_, model.transmat_, model.emissionprob_ = [1, 0], np.eye(2), np.eye(2)
    cmarkov.save(model, "m")
    write("id,s\nb,0\na,0\nb,1\na,0\n")
    assert "line 4 (id 'b'): the model rules this out" in run.error("decode m t.csv --id id -c s")
    scores = run.json("score m t.csv --id id -c s")
    assert scores["sequences"]["log_likelihood"] == [0, None] and scores["n_impossible"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-n 2 -c x -f poisson", "line 2, column 'x'"),
        ("-n 2 -c word", "--family categorical"),
        ("-n 2 -c hits -f multinomial", "--family categorical"),
        ("-n 2 -c x --mixtures 2", "--mixtures needs --family gmm"),
        ("-n 2 -c x X", "named twice"),
        ("-n 2 -c x --time when", "have the same time; give --id"),
        ("-n 0 -c x", "not a whole number from 1"),
        ("-n 4-2 -c x", "must ascend"),
        ("-n 1-9999 -c x", "too few for 9,999 states"),
        ("-n 2 -c x --plot p.txt", ".png, .svg or .pdf"),
        ("-n 2 -c x -o t.csv", "would overwrite an input"),
        ("-n 2 -c x -o p.png --plot ./p.png", "would overwrite the file of --output"),
        ("-n 2 -c x -o nowhere/m", "folder does not exist"),
    ],
)
def test_bad_requests(run, frame, options, message):
    assert message in run.error(f"fit t.csv {options}")
    assert os.listdir() == ["t.csv"]


def test_no_other_name_of_an_input_is_overwritten(run, frame):
    run(f"{FIT} -n 2 -c x")
    os.link("t.csv", "alias.csv")
    for output in ("alias.csv", "m", "./t.csv"):
        assert "would overwrite an input" in run.error("decode m t.csv -o", output)


def test_a_failed_run_leaves_every_output_as_it_was(run, frame, write, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(28, "No space left on device")

    write("old", "m"), write("old", "p.png")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    assert "No space left" in run.error(f"{FIT} -n 2 -c x --plot p.png")
    assert Path("m").read_text() == Path("p.png").read_text() == "old"
    assert sorted(os.listdir()) == ["m", "p.png", "t.csv"]


def test_decoded_cells_stay_as_written_and_are_never_formulas(run, write):
    write('id;x;=note;state\n007;-1,5;=A1;a\n007;2,5;"-x;y";\n007;1.000;@b;+1\n')
    run("fit t.csv -n 1 -o m -c x")
    assert run("decode m t.csv --probabilities").splitlines() == [
        "id;x;'=note;state;state_2;p_0",
        "007;-1,5;'=A1;a;0;1,0",
        '007;2,5;"\'-x;y";;0;1,0',
        "007;1.000;'@b;+1;0;1,0",
    ]
    run("decode m t.csv -o out.parquet")
    stored = pd.read_parquet("out.parquet")
    assert stored.x.tolist() == [-1.5, 2.5, 1000] and stored["=note"][0] == "=A1"
    assert run("decode m out.parquet").splitlines()[1] == "007,-1.5,'=A1,a,0,0"
    pd.DataFrame({"x": [-1], "raw": [b"=A1"]}).to_parquet("bytes.parquet")
    assert run("decode m bytes.parquet").splitlines()[1] == "-1,'=A1,0"


def test_plots_show_labels_as_text(run, frame):
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run(f"{FIT} -n 2 -c word -f categorical --plot fit.svg")
    assert ">$a$<" in Path("fit.svg").read_text()
    for command in ("score", "diagnose"):
        run(f"{command} m t.csv --plot {command}.png")
        assert Path(f"{command}.png").read_bytes().startswith(b"\x89PNG")


def test_control_characters_do_not_reach_the_terminal(run, write):
    write("id,s\n\x1b[2J,\x1b[31m\n\x1b[2J,b\n")
    printed = run("fit t.csv -n 1 -f categorical --id id -o m -c s") + run("score m t.csv")
    assert "\x1b" not in printed and r"\x1b[2J" in printed


def test_a_pipe_in_and_a_closed_pipe_out(run, write):
    run("fit -n 1 -o m", write("x\n1\n2\n"), "-c", "x")
    command = [sys.executable, "-m", "cmarkov", "decode", "m", "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(b"x\n" + b"1.5\n" * 100_000)
        process.stdin.close()
        assert process.stdout.readline() == b"x,state\n"
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 0


def test_a_missing_pyarrow_is_named(run, write):
    script = "import sys, cmarkov.cli; sys.modules['pyarrow'] = None; sys.exit(cmarkov.cli.main())"
    command = [sys.executable, "-c", script, "chain", write("x\n1\n"), "--state", "x"]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert error == "cmarkov chain: reading tables needs PyArrow: pip install pyarrow\n"


@pytest.mark.parametrize(("states", "expected"), [(2, -341.8787), (3, -328.5275)])
def test_earthquakes(run, data_dir, states, expected):
    fit = run.json("fit -f poisson -n", states, data_dir / "hmm" / "earthquakes.csv", "-c", "count")
    assert fit["log_likelihood"] == pytest.approx(expected, abs=2e-3)


def test_the_model_remembers_missing_codes(run, write):
    run("fit -n 1 -o m --missing -999", write("x\n1\n-999\n3\n"), "-c", "x")
    assert run.json("score m t.csv")["n_missing"] == 1


def test_an_output_is_what_its_name_says(run, write):
    run("fit -n 1 -o m", write("x\n1\n3\n"), "-c", "x")
    write("kept", "old.csv")
    assert "would hold a model" in run.error("fit t.csv -n 1 -o old.csv -c x")
    assert "would hold a table" in run.error("decode m t.csv -o states.xlsx")
    assert "cannot share" in run.error("score m t.csv --json -o -")
    assert Path("old.csv").read_text() == "kept"


@pytest.mark.parametrize(("saved", "option"), [("utf-8-sig", "utf-8"), ("cp1252", "cp1252")])
def test_excel_can_open_the_accents_again(run, write, saved, option):
    write("é,x\nà,1\nü,3\n".encode(saved))
    run(f"fit t.csv -n 1 -o m --encoding {option} -c x")
    run(f"decode m t.csv -o out.csv --encoding {option}")
    assert Path("out.csv").read_bytes() == "é,x,state\nà,1,0\nü,3,0\n".encode("utf-8-sig")


@pytest.mark.parametrize("kind", ["diag", "full", "spherical", "tied"])
@pytest.mark.parametrize("how", [[], ["--variational"]])
def test_the_spreads_shown_are_the_models(run, write, kind, how):
    rows = (
        np.random.default_rng(0).normal(size=(60, 3)) * [1, 2, 3] + np.repeat([0, 30], 30)[:, None]
    )
    write("a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    text = run("fit t.csv -n 2 --starts 1 -o m -c a b c --covariance", kind, *how)
    shown = [line.split()[4::2] for line in text.split("\n\n")[1].splitlines()[1:]]
    variances = np.diagonal(cmarkov.load("m").covars_, axis1=1, axis2=2)
    np.testing.assert_allclose(np.array(shown, float) ** 2, variances, rtol=2e-4)
