"""The commands for tables beside the pandas and hmmlearn scripts that they replace.

Each time is that of a whole process, start-up included, on one thread. Words on the command line
select rows: ``python benchmarks/command_line.py decode large``.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM as PeerHMM

import cmarkov
from cmarkov import hmm

SIZES = {"small": (4, 250), "large": (2_000, 1_000)}
ITERATIONS = 10
ORDERED = ["--id", "unit", "--time", "when"]

READ = """
import pickle, sys
import pandas as pd
path = sys.argv[1]
if path.endswith(".parquet"):
    table = pd.read_parquet(path, columns={columns})
else:
    options = dict(sep=";", decimal=",", dayfirst=True) if "german" in path else dict()
    table = pd.read_csv(path, usecols={columns}, parse_dates=["when"], **options)
table = table.sort_values(["unit", "when"])
lengths = table.groupby("unit").size().to_numpy()
"""
NUMBERS = READ.format(columns=["unit", "when", "load"])
LOAD = 'model = pickle.load(open("peer.pickle", "rb"))\n'
SCRIPTS = {
    "fit": f"""{NUMBERS}
from hmmlearn.hmm import GaussianHMM
model = GaussianHMM(3, n_iter={ITERATIONS}, tol=-1e300, implementation="scaling", random_state=0)
pickle.dump(model.fit(table[["load"]].to_numpy(), lengths), open("fitted.pickle", "wb"))
print(model.monitor_.iter)
""",
    "score": f'{NUMBERS}{LOAD}print(model.score(table[["load"]].to_numpy(), lengths))',
    "decode": f"""{READ.format(columns=None)}{LOAD}
log_prob, table["state"] = model.decode(table[["load"]].to_numpy(), lengths)
table.sort_index().to_csv("peer.csv", index=False)
print(log_prob)
""",
    "chain": f"""{READ.format(columns=["unit", "when", "status"])}
table["next"] = table.groupby("unit").status.shift(-1)
print(table.groupby(["status", "next"]).size().iloc[0])
""",
}
FIT = f"-n 3 -c load -o fitted --starts 1 --iterations {ITERATIONS} --tolerance=-inf"
#: The arguments, and the figure in the JSON that the script prints too.
COMMANDS = {
    "fit": (f"fit {{}} {FIT}", lambda found: found["iterations"]),
    "score": ("score model {} -c load", lambda found: found["log_likelihood"]),
    "decode": ("decode model {} -c load -o ours.csv", lambda found: found["log_probability"]),
    "chain": ("chain {} --state status", lambda found: found["counts"][0][0]),
}
ROWS = [
    *((command, size, "csv") for size in SIZES for command in COMMANDS),
    ("score", "large", "parquet"),
    ("score", "large", "german.csv"),
]
FORMS = {"csv": "CSV", "parquet": "Parquet", "german.csv": "semicolons and day-first dates"}


def save_models():
    model, peer = hmm.GaussianHMM(3), PeerHMM(3, implementation="scaling")
    for each in (model, peer):
        each.startprob_, each.transmat_ = np.full(3, 1 / 3), 0.91 * np.eye(3) + 0.03
        each.means_, each.covars_ = np.array([[10.0], [14.0], [19.0]]), np.full((3, 1), 2.0)
    cmarkov.save(model, "model")
    Path("peer.pickle").write_bytes(pickle.dumps(peer))
    return model


def write_table(model, size, form):
    """A log of many machines, in the order in which its rows would arrive."""
    import polars as pl

    n_units, n_steps = SIZES[size]
    X, states = model.sample(n_units * n_steps, random_state=0)
    table = pl.DataFrame(
        {
            "unit": np.repeat([f"machine-{unit}" for unit in range(n_units)], n_steps),
            "when": np.tile(pd.date_range("2024-01-13", periods=n_steps, freq="h"), n_units),
            "load": X[:, 0].round(4),
            "status": np.array(["idle", "busy", "overloaded"])[states],
        }
    ).sort("when", maintain_order=True)
    if form == "parquet":
        table.write_parquet(f"{size}.{form}")
    elif form == "csv":
        table.write_csv(f"{size}.{form}", datetime_format="%Y-%m-%d %H:%M:%S")
    else:
        german = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M"}
        table.write_csv(f"{size}.{form}", **german)


def timed(arguments, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times), json.loads(done.stdout)


def main():
    harness.print_header("Command line, whole process")
    model = save_models()
    for command, size, form in ROWS:
        name = f"{command}, {size}: {np.prod(SIZES[size]):,} rows, {FORMS[form]}"
        if not harness.selected(name):
            continue
        if not os.path.exists(path := f"{size}.{form}"):
            write_table(model, size, form)
        words, figure = COMMANDS[command]
        arguments = ["-m", "cmarkov", *words.format(path).split(), *ORDERED, "--json"]
        ours, found = timed(arguments, 2)
        theirs, expected = timed(["-c", SCRIPTS[command], path], 2 if size == "small" else 1)
        np.testing.assert_allclose(figure(found), expected, rtol=1e-9)
        peer = "pandas" if command == "chain" else "pandas + hmmlearn"
        harness.print_row(name, ours, {peer: theirs}, unit="s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        start = os.getcwd()
        os.chdir(folder)
        try:
            main()
        finally:
            os.chdir(start)
