"""The commands for tables beside the pandas, hmmlearn and R scripts that they replace.

Each time is that of a whole process, start-up included, held to one CPU where the system allows.
A second row gives cmarkov's time on every CPU; the scripts would use only one. Words on the command
line select rows: ``python benchmarks/command_line.py decode large``.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
import pandas as pd
import polars as pl
from hmmlearn import hmm as peers

import cmarkov
from cmarkov import hmm


class Log(NamedTuple):
    """A file of the readings of many machines, in the order in which its rows would arrive."""

    description: str
    n_units: int
    n_steps: int
    n_loads: int = 1
    n_words: int = 0
    decimals: int = 4
    missing: float = 0
    irregular: bool = False
    saved: dict = {"datetime_format": "%Y-%m-%d %H:%M:%S"}  # noqa: RUF012
    read: str = ""


GERMAN = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M"}
QUOTED = Log._field_defaults["saved"] | {"quote_style": "non_numeric", "line_terminator": "\r\n"}
AMERICAN = {"datetime_format": "%-m/%-d/%Y %-I:%M:%S %p"}
LOGS = {
    "tiny.csv": Log("CSV", 2, 10),
    "small.csv": Log("CSV", 4, 250),
    "large.csv": Log("CSV", 2_000, 1_000),
    "large.parquet": Log("Parquet", 2_000, 1_000),
    "german.csv": Log(
        "day-first dates", 2_000, 1_000, saved=GERMAN, read='sep=";", decimal=",", dayfirst=True'
    ),
    "american.csv": Log(
        "no time repeated",
        300,
        1_000,
        irregular=True,
        saved=AMERICAN,
        read='date_format="%m/%d/%Y %I:%M:%S %p"',
    ),
    "quoted.csv": Log("CRLF, a tenth of the states missing", 700, 1_000, missing=0.1, saved=QUOTED),
    "short.csv": Log("4 to a sequence", 125_000, 4),
    "wide.csv": Log("200 columns", 30, 1_000, n_loads=200),
    "precise.csv": Log("20 columns of 17 digits", 100, 1_000, n_loads=20, decimals=17),
    "words.csv": Log("5,000 symbols", 500, 1_000, n_words=5_000),
    "clinic.csv": Log("irregular times", 150, 8, irregular=True),
    "visits.csv": Log("irregular times", 10_000, 50, irregular=True),
}
ITERATIONS = 10
READ = """
import pickle
import numpy as np, pandas as pd
if path.endswith(".parquet"):
    table = pd.read_parquet(path, columns=columns)
else:
    table = pd.read_csv(path, usecols=columns, parse_dates=["when"], **options)
table = table.sort_values(["unit", "when"])
"""
OBSERVE = """
lengths = table.groupby("unit").size().to_numpy()
model = pickle.load(open(path + ".pickle", "rb"))
X = model.words.get_indexer(table.word)[:, None] if used == ["word"] else table[used].to_numpy()
"""
SCRIPTS = {
    "fit": f"""{OBSERVE}
model = type(model)(3, n_iter={ITERATIONS}, tol=-1e300, implementation="scaling", random_state=0)
pickle.dump(model.fit(X, lengths), open("fitted.pickle", "wb"))
print(model.monitor_.iter)
""",
    "score": f"{OBSERVE}print(model.score(X, lengths))",
    "decode": f"""{OBSERVE}
log_prob, table["state"] = model.decode(X, lengths)
table.sort_index().to_csv("peer.csv", index=False)
print(log_prob)
""",
    "chain": """
table["next"] = table.groupby("unit")[used[0]].shift(-1)
print(table.groupby([used[0], "next"]).size().sum())
""",
    "ctmc --paths": """
following = table.groupby("unit")[["status", "when"]].shift(-1)
days = ((following.when - table.when) / pd.Timedelta(days=1)).groupby(table.status).sum()
print(table.groupby([table.status, following.status]).size().unstack().div(days, axis=0).iloc[0, 1])
""",
}
MSM = """
suppressMessages(library(msm))
table <- read.csv("{path}")
table$day <- as.numeric(as.POSIXct(table$when, tz = "UTC")) / 86400
table$state <- as.integer(factor(table$status, c("idle", "busy", "overloaded")))
table <- table[order(table$unit, table$day), ]
rates <- 1 - diag(3)
control <- list(fnscale = 5000, reltol = 1e-9, maxit = 1000)
fit <- msm({model}, subject = unit, data = table, method = "BFGS", control = control)
cat(format(-fit$minus2loglik / 2, digits = 12))
"""
MSM_MODELS = {
    "ctmc --panel": "state ~ day, qmatrix = rates, gen.inits = TRUE",
    "ctmc --hidden": "load0 ~ day, qmatrix = rates / 10, est.initprobs = TRUE, "
    "initprobs = rep(1/3, 3), hmodel = list(hmmNorm(10, 2), hmmNorm(14, 2), hmmNorm(19, 2))",
}
FIT = f"-n 3 -o fitted --starts 1 --iterations {ITERATIONS} --tolerance=-inf"
JUMPS = "--allow idle:busy,overloaded busy:idle,overloaded overloaded:idle,busy"
#: The arguments, and the figure in the JSON that the script prints too.
COMMANDS = {
    "fit": (f"fit {{0}} {FIT} -c", lambda found: found["iterations"]),
    "score": ("score {0}.cmarkov {0} -c", lambda found: found["log_likelihood"]),
    "decode": ("decode {0}.cmarkov {0} -o ours.csv -c", lambda found: found["log_probability"]),
    "diagnose": ("diagnose {0}.cmarkov {0} -c", None),
    "chain": ("chain {0} --state", lambda found: transitions(found["counts"])),
    "ctmc --paths": ("ctmc {0} --paths --state", lambda found: found["rates"]["value"][0][1]),
    "ctmc --panel": ("ctmc {0} --panel --state", lambda found: found["log_likelihood"]),
    "ctmc --hidden": (
        f"ctmc {{0}} --hidden gaussian {JUMPS} --readings",
        lambda found: found["log_likelihood"],
    ),
}
ROWS = {
    "tiny.csv": ["chain"],
    "small.csv": ["fit", "score", "decode", "chain", "ctmc --paths"],
    "large.csv": ["fit", "score", "decode", "diagnose", "chain"],
    "large.parquet": ["score"],
    "german.csv": ["score"],
    "american.csv": ["chain"],
    "quoted.csv": ["chain"],
    "short.csv": ["score", "chain"],
    "wide.csv": ["score", "chain"],
    "precise.csv": ["score"],
    "words.csv": ["score", "chain"],
    "clinic.csv": ["ctmc --panel", "ctmc --hidden"],
    "visits.csv": ["ctmc --paths"],
}


def transitions(counts):
    return np.sum(counts["values"] if isinstance(counts, dict) else counts)


def save_models(path, log, words):
    family = "CategoricalHMM" if log.n_words else "GaussianHMM"
    model, peer = getattr(hmm, family)(3), getattr(peers, family)(3, implementation="scaling")
    for each in (model, peer):
        each.startprob_, each.transmat_ = np.full(3, 1 / 3), 0.91 * np.eye(3) + 0.03
        if log.n_words:
            each.emissionprob_ = np.random.default_rng(0).dirichlet(np.ones(log.n_words), 3)
        else:
            each.means_ = np.outer([10.0, 14.0, 19.0], np.ones(log.n_loads))
            each.covars_ = np.full((3, log.n_loads), 2.0)
    if log.n_words:
        model.vocabulary_, peer.words = cmarkov.Vocabulary(words), pd.Index(words)
    cmarkov.save(model, f"{path}.cmarkov")
    Path(f"{path}.pickle").write_bytes(pickle.dumps(peer))
    return model


def write_log(path, log):
    random, size = np.random.default_rng(0), log.n_units * log.n_steps
    words = [f"page/{number}" for number in range(log.n_words)]
    X, states = save_models(path, log, words).sample(size, random_state=0)
    shape = log.n_units, log.n_steps
    gaps = random.integers(600, 86_400, shape) if log.irregular else np.full(shape, 3600)
    status = pl.Series(["idle", "busy", "overloaded"]).gather(states)
    loads = {f"load{at}": values.round(log.decimals) for at, values in enumerate(X.T)}
    table = pl.DataFrame(
        {
            "unit": np.repeat([f"machine-{unit}" for unit in range(log.n_units)], log.n_steps),
            "when": np.datetime64("2024-01-13", "ms") + 1000 * gaps.cumsum(axis=1).ravel(),
            **({"word": pl.Series(words).gather(X[:, 0])} if words else loads),
            "status": status.scatter(np.flatnonzero(random.random(size) < log.missing), None),
        }
    ).sort("when", maintain_order=True)
    if path.endswith(".parquet"):
        table.write_parquet(path)
    else:
        table.write_csv(path, **log.saved)


def timed(command, every_cpu=False):
    """The best time of up to five runs in a second or so, and what the command printed."""
    env = {k: v for k, v in os.environ.items() if not (every_cpu and k.endswith("_NUM_THREADS"))}
    if not every_cpu and shutil.which("taskset"):
        command = ["taskset", "-c", str(max(os.sched_getaffinity(0))), *command]
    times = []
    while len(times) < 5 and sum(times) < 0.8:
        start = time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=env)
        times.append(time.perf_counter() - start)
    return min(times), json.loads(done.stdout)


def commands(work, path, log):
    """The command of cmarkov, and the peer's name and command if it has one here."""
    words, _ = COMMANDS[work]
    used = ["status"] if words.endswith("--state") else [f"load{at}" for at in range(log.n_loads)]
    used = ["word"] if log.n_words else used
    ours = [sys.executable, "-m", "cmarkov", *words.format(path).split(), *used]
    ours += ["--id", "unit", "--time", "when", "--json", "--quiet"]
    if work in MSM_MODELS and shutil.which("Rscript"):
        Path("peer.R").write_text(MSM.format(path=path, model=MSM_MODELS[work]))
        return ours, "R msm", ["Rscript", "peer.R"]
    if work not in SCRIPTS:
        return ours, None, None
    columns = None if work == "decode" else ["unit", "when", *used]
    given = f"path, used, columns, options = {path!r}, {used}, {columns}, dict({log.read})"
    peer = "pandas + hmmlearn" if OBSERVE in SCRIPTS[work] else "pandas"
    return ours, peer, [sys.executable, "-c", given + READ + SCRIPTS[work]]


def compare(name, work, path, log):
    ours, peer, theirs = commands(work, path, log)
    (cost, found), costs = timed(ours), {}
    if peer:
        costs[peer], expected = timed(theirs)
        figure = COMMANDS[work][1](found)
        np.testing.assert_allclose(figure, expected, rtol=1e-5 if peer == "R msm" else 1e-9)
    targets = {peer: 4} if peer == "pandas + hmmlearn" else None
    harness.print_row(name, cost, costs, targets, unit="s")
    if path.startswith("large"):
        harness.print_row(f"{name}, every CPU", timed(ours, True)[0], costs, targets, unit="s")


def main():
    harness.print_header("Command line, whole process")
    for path, log in LOGS.items():
        for work in ROWS[path]:
            size = f"{log.n_units * log.n_steps:,} rows"
            name = f"{work}, {Path(path).stem}: {size}, {log.description}"
            if harness.selected(name):
                if not os.path.exists(path):
                    write_log(path, log)
                compare(name, work, path, log)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        start = os.getcwd()
        os.chdir(folder)
        try:
            main()
        finally:
            os.chdir(start)
