"""Chains to time, and each operation on them as one would write it with NumPy and SciPy.

An operation gives cmarkov's call and its peers', which all return the same array. A peer is left
out where it would take seconds. No peer checks its input, and each starts from the generator:

| Operation | Peers |
|---|---|
| P(t) | `scipy.linalg.expm` on the stack of Q t |
| transient | That times the start; `expm_multiply` from each time to the next |
| occupancy, survival | The same, on Q with a feeder or less the target, made beforehand |
| median passage | `solve` for the mean, then `brentq` on `expm` below twice that |
| hitting time, long run | `numpy.linalg.solve` and `spsolve` on a block of Q |
| sample | Gillespie's loop in Python, which prepares only the states that it visits |
| from_paths | `lexsort`, `unique` and `bincount`, with no standard errors |
| hidden models | One `expm` of all the waits, even for the stream, then the recursion in NumPy |

cmarkov's chain is made beforehand too, and keeps the layouts of its generator and, for the last
target of a passage, the stopped generator and the mean times. So survival, median passage and
remaining life are timed as repeated questions. Hitting times and long runs are solved afresh.
continuous.py times transient solutions with the making of the chain.
"""

import bisect

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.sparse.linalg import expm_multiply, spsolve

from cmarkov import CTMC, HiddenCTMC
from cmarkov.emissions import Gaussian

COLUMNS = {"id": "id", "time": "time", "state": "state"}


def birth_death(n):
    return sparse.diags([np.full(n - 1, 1.0), np.full(n - 1, 1.2)], [1, -1])


def tandem_queues(side):
    arrival, service = sparse.eye(side, k=1), sparse.eye(side, k=-1)
    idle = sparse.eye(side)
    moves = sparse.kron(arrival, idle), sparse.kron(service, arrival), sparse.kron(idle, service)
    return sum(rate * move for rate, move in zip((0.6, 0.8, 0.8), moves, strict=True))


def scattered(n):
    random = np.random.default_rng(0)
    places = np.arange(n).repeat(5), random.integers(n, size=5 * n)
    return sparse.coo_array((random.random(5 * n), places), shape=(n, n))


def dense(n):
    return np.random.default_rng(0).random((n, n)) / n


def _as_array(Q):
    return Q.toarray() if sparse.issparse(Q) else Q


def _flows(A, start, times):
    """Ways to compute start exp(A t) for ascending times."""
    n, peers = len(start), {}
    if len(times) * n**3 < 1e9:
        full = _as_array(A)
        if len(times) == 1:
            peers["expm"] = lambda t=times[0]: start @ linalg.expm(full * t)
        else:
            peers["expm"] = lambda: start @ linalg.expm(full * times[:, None, None])

    def stepped():
        rows = [start]
        for wait in np.diff(times, prepend=0):
            rows.append(expm_multiply(A.T * wait, rows[-1]))
        return np.array(rows[1:])

    steps = abs(A.diagonal()).max() * times[-1] + 10 * len(times)
    if n > 20 and steps * (A.size + 2e4) < 1e8:
        peers["expm_multiply"] = stepped
    return peers


def _then(finish, peers):
    return {name: lambda call=call: finish(call()) for name, call in peers.items()}


def _asked(times):
    return times if len(times) > 1 else float(times[0])


def _first(n):
    return np.eye(1, n)[0]


def _solvers(A, b):
    """Sparse LU is left out where it fills in."""
    peers = {}
    if len(b) <= 1000:
        peers["solve"] = lambda: np.linalg.solve(_as_array(A()), b)
    if sparse.issparse(A()) and (len(b) <= 1000 or A().nnz < 5 * len(b)):
        peers["spsolve"] = lambda: spsolve(A().tocsc(), b)
    return peers


def transition_matrix(chain, times):
    if len(times) * chain.n_states**3 > 4e8:
        return None, {}
    Q, t = _as_array(chain.generator), _asked(times)
    scale = times[:, None, None] if len(times) > 1 else t
    return lambda: chain.transition_matrix(t, n_jobs=1), {"expm": lambda: linalg.expm(Q * scale)}


def transient(chain, times):
    start, t = _first(chain.n_states), _asked(times)
    return lambda: chain.transient(start, t), _flows(chain.generator, start, times)


def occupancy(chain, times):
    """The peers add a state that feeds the start at a constant rate."""
    Q, start, t = chain.generator, _first(chain.n_states), _asked(times)
    fed = sparse.block_array([[Q, None], [start[None], np.zeros((1, 1))]], format="csr")
    peers = _flows(fed if sparse.issparse(Q) else fed.toarray(), np.r_[0 * start, 1], times)
    return lambda: chain.occupancy(start, t), _then(lambda rows: rows[..., :-1], peers)


def _target(chain):
    """The last state that is near enough for a linear solve to stay accurate."""
    return chain.n_states - 1 if chain.absorbing_states else min(chain.n_states - 1, 20)


def _stopped(chain):
    others = np.delete(np.arange(chain.n_states), _target(chain))
    if _target(chain) == len(others):
        return lambda: chain.generator[:-1, :-1]
    return lambda: chain.generator[others][:, others]


def survival(chain, times):
    t, target = _asked(times), _target(chain)
    peers = _flows(_stopped(chain)(), _first(chain.n_states - 1), times)
    peers = _then(lambda rows: rows.sum(axis=-1), peers)
    return lambda: chain.first_passage(0, target).survival(t), peers


def _median(A, start):
    mean = start @ np.linalg.solve(-A, np.ones(len(A)))
    return optimize.brentq(
        lambda t: (start @ linalg.expm(A * t)).sum() - 0.5, 0, 2 * mean, rtol=1e-10
    )


def median_passage(chain, _):
    if chain.n_states > 200:
        return None, {}
    target, stopped, start = _target(chain), _stopped(chain), _first(chain.n_states - 1)
    peers = {"brentq": lambda: _median(_as_array(stopped()), start)}
    return lambda: chain.first_passage(0, target).median, peers


def hitting_time(chain, _):
    target = _target(chain)
    peers = _solvers(_stopped(chain), -np.ones(chain.n_states - 1))
    return lambda: chain.hitting_time(target)[:1], _then(lambda means: means[:1], peers)


def long_run(chain, _):
    """The stationary distribution, or the time in each state before absorption."""
    Q = chain.generator
    if chain.absorbing_states:
        peers = _solvers(lambda: Q[:-1, :-1].T, -_first(chain.n_states - 1))
        return lambda: chain.occupancy(0)[:-1], peers

    def normalized(rest):
        return np.append(1, rest) / (1 + rest.sum())

    peers = _solvers(lambda: Q[1:, 1:].T, -_as_array(Q[:1, 1:])[0])
    return chain.stationary, _then(normalized, peers)


def gillespie(Q, duration, n_paths, random):
    rates = sparse.csr_array(Q.multiply(Q > 0)) if sparse.issparse(Q) else np.maximum(Q, 0)
    rows, jumps = [], {}
    for path in range(n_paths):
        state, time = 0, 0.0
        while time < duration:
            rows.append((path, time, state))
            if state not in jumps:
                row = _as_array(rates[state : state + 1])[0]
                jumps[state] = row.nonzero()[0].tolist(), row[row > 0].cumsum().tolist()
            targets, sums = jumps[state]
            if not targets:
                break
            time += random.standard_exponential() / sums[-1]
            state = targets[bisect.bisect(sums, random.random() * sums[-1])]
    return np.array(rows)


def _horizon(chain, times):
    return min(times[-1], 2e4 / len(times) / -chain.generator.diagonal().min())


def sample(chain, times):
    """Only the first state can be compared, since the paths are random."""
    random, size = np.random.default_rng(0), (_horizon(chain, times), len(times))
    peers = {"Gillespie loop": lambda: gillespie(chain.generator, *size, random)[0, 2]}
    return lambda: chain.sample(0, *size, random)["state"][0], peers


def from_paths(chain, times):
    """The peer takes the rows in any order too, but gives no standard errors."""
    table = chain.sample(0, 20 * _horizon(chain, times), len(times), 0)
    if len(np.unique(table["state"])) > 1000:
        return None, {}

    def count():
        order = np.lexsort((table["time"], table["id"]))
        ids, stamps, states = (table[name][order] for name in COLUMNS)
        labels, codes = np.unique(states, return_inverse=True)
        n, same = len(labels), ids[1:] == ids[:-1]
        before, after = codes[:-1][same], codes[1:][same]
        jumps = np.bincount(before * n + after, minlength=n * n).reshape(n, n)
        np.fill_diagonal(jumps, 0)
        rates = jumps / np.maximum(np.bincount(before, np.diff(stamps)[same], n), 1e-300)[:, None]
        return rates - np.diag(rates.sum(axis=1))

    return lambda: CTMC.from_paths(table, **COLUMNS).generator, {"NumPy counts": count}


def _hidden(ours, peer):
    def operation(chain, times):
        n, Q = chain.n_states, _as_array(chain.generator) if chain.n_states <= 200 else None
        if Q is None or len(times) * n**3 > 2e8:
            return None, {}
        times, means = np.r_[0, times], np.arange(n) * 3 / n
        model = HiddenCTMC.from_parameters(chain, Gaussian(means[:, None], np.ones((n, 1))), 0)
        model.n_jobs = 1
        X, target = model.sample(times, random_state=0).X[:, 0], _target(chain)

        def by_expm():
            steps = linalg.expm(Q * np.diff(times)[:, None, None])
            densities = np.exp(-0.5 * (X[:, None] - means) ** 2) / np.sqrt(2 * np.pi)
            return peer(steps, densities, Q, target)

        return lambda: ours(model, X, times, target), {"expm and a loop": by_expm}

    return operation


def _forward(steps, densities):
    rows, totals = [_first(densities.shape[1])], [densities[0, 0]]
    for step, density in zip(steps, densities[1:], strict=True):
        row = rows[-1] @ step * density
        totals.append(row.sum())
        rows.append(row / totals[-1])
    return np.array(rows), np.log(totals).sum()


def _smooth(steps, densities, *_):
    rows, backward = _forward(steps, densities)[0], np.ones(densities.shape[1])
    for t in reversed(range(len(steps))):
        backward = steps[t] @ (backward * densities[t + 1])
        backward /= backward @ rows[t]
        rows[t] *= backward
    return rows


def _viterbi(steps, densities, *_):
    with np.errstate(divide="ignore"):
        steps, logs = np.log(np.maximum(steps, 0)), np.log(densities)
        best, came_from = np.log(_first(logs.shape[1])) + logs[0], []
    for step, log in zip(steps, logs[1:], strict=True):
        paths = best[:, None] + step
        came_from.append(paths.argmax(axis=0))
        best = paths.max(axis=0) + log
    path = [best.argmax()]
    for before in reversed(came_from):
        path.append(before[path[-1]])
    return best.max()


def _life(steps, densities, Q, target):
    others = np.arange(len(Q)) != target
    now = _forward(steps, densities)[0][-1, others]
    return now @ np.linalg.solve(Q[others][:, others], -np.ones(len(now)))


def _mean_life(model, X, times, target):
    return model.remaining_life(X, times, targets=target).mean


def _streamed(model, X, times, _):
    return list(map(model.stream().update, X.tolist(), times.tolist()))


OPERATIONS = {
    "P(t)": transition_matrix,
    "transient": transient,
    "occupancy": occupancy,
    "survival": survival,
    "median passage": median_passage,
    "hitting time": hitting_time,
    "long run": long_run,
    "sample": sample,
    "from_paths": from_paths,
    "hidden score": _hidden(
        lambda m, X, t, _: m.score(X, t), lambda *given: _forward(*given[:2])[1]
    ),
    "hidden posteriors": _hidden(lambda m, X, t, _: m.predict_proba(X, t), _smooth),
    "hidden decode": _hidden(lambda m, X, t, _: m.decode(X, t).log_prob, _viterbi),
    "hidden stream": _hidden(_streamed, lambda *given: _forward(*given[:2])[0]),
    "remaining life": _hidden(_mean_life, _life),
}
