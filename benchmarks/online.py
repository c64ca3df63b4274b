"""Streams, filtering, forecasts, n-best and sampled paths, anomaly scores and classification.

Usage: python benchmarks/online.py [words of a row's name]

hmmlearn has none of these, so its figures are for the code that its users write on top of it.
dynamax is compiled beforehand, and is handed the emission log densities.
"""

import functools

from harness import best_time, print_header, print_row, selected  # isort: skip

import numpy as np
from hmmlearn import _hmmc
from hmmlearn import hmm as peer_hmm

from cmarkov import AnomalyScorer, HMMClassifier, hmm

close = functools.partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-10)


def models(n_states, n_features=0, seed=0):
    """The same sticky model in both libraries: of 20 symbols, or Gaussian with these features."""
    rng = np.random.default_rng(seed)
    values = {
        "startprob_": rng.dirichlet(np.ones(n_states)),
        "transmat_": 0.8 * np.eye(n_states) + 0.2 * rng.dirichlet(np.ones(n_states), n_states),
    }
    if n_features:
        values["means_"] = rng.normal(size=(n_states, n_features))
        values["covars_"] = rng.uniform(0.5, 2, (n_states, n_features))
    else:
        values["emissionprob_"] = rng.dirichlet(np.ones(20), n_states)
    name = "GaussianHMM" if n_features else "CategoricalHMM"
    pair = (
        getattr(hmm, name)(n_states, n_jobs=1),
        getattr(peer_hmm, name)(n_states, implementation="scaling"),
    )
    for model in pair:
        for attribute, value in values.items():
            setattr(model, attribute, value)
    return pair


def row(name, count, ours, peers, unit="ns a step"):
    scale = {"ns": 1e9, "µs": 1e6}[unit[:2]] / count
    times = {peer: best_time(call, 0.15) * scale for peer, call in peers.items()}
    print_row(name, best_time(ours) * scale, times, unit=unit)


def dynamax():
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.hidden_markov_model import inference

    return jax, inference


def peer_filter(peer, X):
    return _hmmc.forward_scaling(peer.startprob_, peer.transmat_, peer._compute_likelihood(X))[1]


def stream(name, n_states, n_features, lag=0):
    model, peer = models(n_states, n_features)
    X = model.sample(min(2000, 100_000 // n_states), 0)[0]
    items = list(X) if n_features > 1 else X.ravel().tolist()

    def ours():
        live = model.stream(lag)
        for x in items:
            latest = live.update(x)
            if lag:
                latest = live.smoothed()[0]
        return latest

    def by_hand():
        predicted, log_prob = peer.startprob_, 0
        for t in range(len(X)):
            weights = predicted * peer._compute_likelihood(X[t : t + 1])[0]
            total = weights.sum()
            log_prob += np.log(total)
            latest = weights / total
            predicted = latest @ peer.transmat_
        return latest

    def windows():
        """Smoothing a window again at each step, from the filtered distribution at its start."""
        filtered, densities = peer_filter(peer, X), peer._compute_likelihood(X)
        for t in range(lag, len(X)):
            window = densities[t - lag : t + 1].copy()
            window[0] = 1
            _, alpha, scales = _hmmc.forward_scaling(filtered[t - lag], peer.transmat_, window)
            beta = _hmmc.backward_scaling(filtered[t - lag], peer.transmat_, window, scales)
            weights = alpha[0] * beta[0]
            latest = weights / weights.sum()
        return latest

    theirs = windows if lag else by_hand
    close(ours(), theirs())
    row(name, len(X), ours, {"hmmlearn": theirs}, "ns an update")


def empty_calls(name):
    update, symbols = models(4)[0].stream().update, [3, 7] * 5000

    def nothing(x):
        pass

    def feed(function):
        for x in symbols:
            function(x)

    ratio = best_time(lambda: feed(update)) / best_time(lambda: feed(nothing))
    print_row(name, ratio, {}, unit="empty Python calls")


def filtering(name, n_states):
    (model, peer), (jax, inference) = models(n_states), dynamax()
    X = model.sample(400_000 // n_states, 0)[0]
    chain = [jax.numpy.asarray(each) for each in (peer.startprob_, peer.transmat_)]
    logs = jax.numpy.asarray(peer._compute_log_likelihood(X))
    peers = {
        "hmmlearn": lambda: peer_filter(peer, X),
        "dynamax": lambda: inference.hmm_filter(*chain, logs).filtered_probs.block_until_ready(),
    }
    for call in peers.values():
        close(model.filter_proba(X), call())
    row(name, len(X), lambda: model.filter_proba(X), peers)


def catching_up(name, n_states, n_features):
    model, peer = models(n_states, n_features)
    X, live = model.sample(20_000, 0)[0], model.stream()
    close(live.update_many(X), peer_filter(peer, X))
    row(name, len(X), lambda: live.update_many(X), {"hmmlearn": lambda: peer_filter(peer, X)})


def forecasting(name, n_rows, steps, n_states=4, n_features=2):
    model, peer = models(n_states, n_features)
    X = model.sample(n_rows, 0)[0]

    def by_hand():
        states = [peer_filter(peer, X)[-1]]
        for _ in range(steps):
            states.append(states[-1] @ peer.transmat_)
        states = np.array(states[1:])
        means = states @ peer.means_
        return states @ (peer._covars_ + peer.means_**2) - means**2

    close(model.forecast(X, steps).variances, by_hand())
    row(name, 1, lambda: model.forecast(X, steps), {"hmmlearn": by_hand}, "µs")


def sampling(name, n_states, n_paths, length, n_sequences=1):
    (model, peer), (jax, inference) = models(n_states), dynamax()
    X = model.sample(length * n_sequences, 0)[0]
    lengths = np.full(n_sequences, length) if n_sequences > 1 else None
    chain = [jax.numpy.asarray(each) for each in (peer.startprob_, peer.transmat_)]
    logs = jax.numpy.asarray(peer._compute_log_likelihood(X).reshape(n_sequences, length, -1))
    keys = jax.random.split(jax.random.PRNGKey(0), (n_paths, n_sequences))

    def one(key, rows):
        return inference.hmm_posterior_sample(key, *chain, rows)[1]

    many = jax.vmap(jax.vmap(one), (0, None))
    compiled = jax.jit(many if keys.size > 2 else lambda keys, logs: one(keys[0, 0], logs[0]))

    def ours():
        return model.sample_paths(X, lengths, n=n_paths, random_state=0)

    def theirs():
        return compiled(keys, logs).block_until_ready()

    posteriors = model.predict_proba(X, lengths)
    for paths in (ours(), np.reshape(theirs(), (n_paths, -1))):
        agreement = posteriors[np.arange(len(X)), paths].mean()
        close(agreement, (posteriors**2).sum(axis=1).mean(), atol=max(0.02, 2 / len(X) ** 0.5))
    row(name, len(X) * n_paths, ours, {"dynamax": theirs}, "ns a state")


def ranking(name, n_states, length, n_sequences=1, n=10):
    model, peer = models(n_states)
    X, lengths = model.sample(length * n_sequences, 0)[0], np.full(n_sequences, length)

    def list_viterbi():
        """The scores alone, of all the sequences at once."""
        logs = peer._compute_log_likelihood(X).reshape(n_sequences, length, n_states, 1)
        scores, moves = np.log(peer.startprob_)[:, None] + logs[:, 0], np.log(peer.transmat_.T)
        for t in range(1, length):
            into = (scores[:, None] + moves[:, :, None]).reshape(n_sequences, n_states, -1)
            scores = np.sort(into)[..., -n:] + logs[:, t]
        return -np.sort(-scores.reshape(n_sequences, -1))[:, :n].T

    close(model.decode_n_best(X, lengths, n=n).log_prob, list_viterbi())
    row(name, len(X), lambda: model.decode_n_best(X, lengths, n=n), {"NumPy": list_viterbi})
    ratio = best_time(lambda: model.decode_n_best(X, lengths, n=n), 0.1)
    ratio /= best_time(lambda: model.decode(X, lengths), 0.1)
    print_row(name, ratio, {}, unit="times cmarkov's Viterbi")


def peer_scores(peer, X, lengths):
    return np.array([peer.score(rows) for rows in np.split(X, lengths.cumsum()[:-1])])


def anomalies(name, fresh):
    """hmmlearn only scores, with no calibration, and is timed on 500 sequences."""
    model, peer = models(4)
    lengths = np.random.default_rng(0).integers(5, 41, 100_000)
    X, scorer = model.sample(lengths.sum(), 0)[0], AnomalyScorer(model)
    few = X[: lengths[:500].sum()], lengths[:500]
    close(model.score_sequences(*few), peer_scores(peer, *few))
    ours = best_time(lambda: (AnomalyScorer(model) if fresh else scorer).p_values(X, lengths))
    theirs = best_time(lambda: peer_scores(peer, *few))
    print_row(name, ours / len(X) * 1e9, {"hmmlearn": theirs / len(few[0]) * 1e9}, unit="ns a step")


def calibrating(name, n_features, length):
    model = models(4, n_features)[0]
    X = model.sample(length, 0)[0]
    print_row(name, best_time(lambda: AnomalyScorer(model).p_values(X)), {}, unit="s")


def classifying(name):
    pairs = [models(4, 2, seed) for seed in range(3)]
    X = np.vstack([model.sample(6000, 0)[0] for model, _ in pairs])
    lengths, y = np.full(600, 30), np.repeat([0, 1, 2], 200)
    classifier = HMMClassifier(hmm.GaussianHMM(4, n_iter=1)).fit(X, y, lengths)
    classifier.models_ = [model for model, _ in pairs]

    def by_hand():
        return np.argmax([peer_scores(peer, X, lengths) for _, peer in pairs], axis=0)

    close(classifier.predict(X, lengths), by_hand())
    row(name, len(X), lambda: classifier.predict(X, lengths), {"hmmlearn": by_hand})


ROWS = {
    "stream update, 4 states, symbols (target 2 µs)": (stream, 4, 0),
    "stream update, 4 states, symbols, relative": (empty_calls,),
    "stream update, 4 states, 3 Gaussian features (target 2 µs)": (stream, 4, 3),
    "stream update, 64 states, symbols": (stream, 64, 0),
    "stream update, 500 states, symbols": (stream, 500, 0),
    "stream update_many, 3 states, symbols": (catching_up, 3, 0),
    "stream update_many, 12 states, 6 features": (catching_up, 12, 6),
    "stream update and smoothing at lag 10, 4 states": (stream, 4, 0, 10),
    **{f"filter_proba, {n} states": (filtering, n) for n in (4, 16, 64)},
    "forecast, 10 steps after 100 rows": (forecasting, 100, 10),
    "forecast, 1 step after 1 row": (forecasting, 1, 1),
    "forecast, 300 steps after 20 rows, 100 states, 40 features": (forecasting, 20, 300, 100, 40),
    "forecast, 1,000 steps after 10,000 rows": (forecasting, 10_000, 1000),
    **{f"sample_paths, 1 path, {n} states": (sampling, n, 1, 400_000 // n) for n in (4, 16, 64)},
    "sample_paths, 1 path of 20 rows, 4 states": (sampling, 4, 1, 20),
    "sample_paths, 1 path of 40 rows, 300 states": (sampling, 300, 1, 40),
    "sample_paths, 100 paths, 4 states": (sampling, 4, 100, 5000),
    "sample_paths, 10,000 sequences of 20, 4 states": (sampling, 4, 1, 20, 10_000),
    **{f"10 best paths, {n} states": (ranking, n, 40_000 // n) for n in (4, 16, 64)},
    "10 best paths of 20 rows, 4 states": (ranking, 4, 20),
    "10 best paths, 2,000 sequences of 20, 4 states": (ranking, 4, 20, 2000),
    "anomaly scores of 100,000 sequences, with calibration": (anomalies, True),
    "anomaly scores of 100,000 sequences, once calibrated": (anomalies, False),
    "first anomaly score, 20,000 rows of 1 feature": (calibrating, 1, 20_000),
    "first anomaly score, 100 rows of 200 features": (calibrating, 200, 100),
    "classifier, 3 classes, 600 sequences of 30": (classifying,),
}

if __name__ == "__main__":
    print_header("Online inference")
    for title, (benchmark, *arguments) in ROWS.items():
        if selected(title):
            benchmark(title, *arguments)
