"""Training from labels and batches, preparing symbols, and choosing the number of states.

Where no library has the feature, the peer is the NumPy that users write by hand.
"""

import harness  # isort: skip

import copy
import logging
from collections import Counter
from itertools import chain

import numpy as np
from hmmlearn import hmm as peer
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.vq import vq
from sklearn.cluster import KMeans
from sklearn.preprocessing import KBinsDiscretizer, OrdinalEncoder

from cmarkov import Thresholds, VectorQuantizer, Vocabulary, hmm, select_n_components

logging.disable(logging.WARNING)
rng = np.random.default_rng(0)
ROWS = {}


def row(name, *arguments):
    def register(function):
        ROWS[name] = function, arguments
        return function

    return register


def labelled(n_states, n_rows, length=20):
    runs = rng.integers(n_states, size=n_rows // 4)
    return runs.repeat(4), np.full(n_rows // length, length)


def normalized(counts):
    return counts / counts.sum(axis=-1, keepdims=True)


def chain_by_hand(states, lengths, n):
    firsts = np.cumsum(lengths) - lengths
    pairs = np.delete(states[:-1] * n + states[1:], firsts[1:] - 1)
    moves = np.bincount(pairs, minlength=n * n).reshape(n, n)
    return normalized(np.bincount(states[firsts], minlength=n) + 0.5), normalized(moves + 0.5)


@row("fit_labeled, 4 states, 20 symbols, 1M rows", 4, 20)
@row("fit_labeled, 45 states, 20,000 symbols, 1M rows", 45, 20_000)
@row("fit_labeled, 300 states, 50 symbols, 20k rows", 300, 50, 20_000)
@row("fit_labeled, 3 states, 7 symbols, 200 rows", 3, 7, 200)
def labelled_symbols(n, width, n_rows=1_000_000):
    states, lengths = labelled(n, n_rows)
    X = (rng.zipf(1.2, len(states)) + states) % width

    def by_hand():
        counts = np.bincount(states * width + X, minlength=n * width).reshape(n, width)
        return chain_by_hand(states, lengths, n)[1], normalized(counts + 0.5)

    def ours():
        return hmm.CategoricalHMM(n, n_features=width).fit_labeled(X, states, lengths)

    assert_allclose(ours().transmat_, by_hand()[0])
    assert_allclose(ours().emissionprob_, by_hand()[1])
    return len(X), ours, {"NumPy": by_hand}


@row("fit_labeled, Gaussian diag, 8 states, 8 features, 500k rows", "diag")
@row("fit_labeled, Gaussian full, 8 states, 8 features, 500k rows", "full")
@row("fit_labeled, Gaussian diag, 8 states, 200 features, 3k rows", "diag", 200, 3000)
@row("fit_labeled, Gaussian full, 8 states, 39 features, 20k rows", "full", 39, 20_000)
@row("fit_labeled, Gaussian diag, 8 states, 1 feature, 400 rows", "diag", 1, 400)
def labelled_gaussian(kind, width=8, n_rows=500_000):
    states, lengths = labelled(8, n_rows)
    X = rng.normal(size=(len(states), width)) + states[:, None]

    def by_hand():
        groups = [X[states == state] for state in range(8)]
        spread = [np.cov(g.T, bias=True) if kind == "full" else g.var(0) for g in groups]
        return chain_by_hand(states, lengths, 8), [g.mean(axis=0) for g in groups], spread

    def ours():
        return hmm.GaussianHMM(8, kind, covars_prior=0).fit_labeled(X, states, lengths)

    assert_allclose(ours()._covars_, by_hand()[2], atol=1e-9)
    return len(X), ours, {"NumPy": by_hand}


def twins(kind, X, n_states, **arguments):
    """Our model and hmmlearn's, with equal parameters."""
    start = getattr(hmm, kind)(n_states, n_iter=1, random_state=0).fit(X)
    arguments |= {"init_params": "", "tol": -np.inf}
    theirs = getattr(peer, kind)(n_states, implementation="scaling", **arguments)
    ours = getattr(hmm, kind)(n_states, **arguments)
    for model in (ours, theirs):
        model.startprob_, model.transmat_ = np.full(n_states, 1 / n_states), start.transmat_
        if kind == "GaussianHMM":
            model.means_, model.covars_ = start.means_, start.covars_.diagonal(0, 1, 2)
        else:
            model.emissionprob_ = start.emissionprob_
    return ours, theirs


@row("fit_labeled, a tenth labelled, 8 states, 5 iterations, 20k rows")
def partly_labelled():
    states, lengths = labelled(8, 20_000, 200)
    X = ((rng.zipf(1.5, len(states)) + 3 * states) % 30)[:, None]
    labels = np.where(rng.random(len(X)) < 0.1, states, -1)
    ours, theirs = twins("CategoricalHMM", X, 8, n_iter=5)
    # hmmlearn has no labels, so they are folded into the densities, through its hook.
    agree = np.vstack([np.eye(8), np.ones(8)])[labels]

    class Labelled(peer.CategoricalHMM):
        def _estep_begin(self):
            self.masks = iter(np.split(agree, len(lengths)))

        def _compute_likelihood(self, X):
            return self.emissionprob_[:, X[:, 0]].T * next(self.masks)

    theirs.__class__ = Labelled

    def fit_ours():
        return copy.deepcopy(ours).fit_labeled(X, labels, lengths, smoothing=0)

    def fit_theirs():
        return copy.deepcopy(theirs).fit(X, lengths)

    assert_allclose(fit_ours().transmat_, fit_theirs().transmat_)
    return 5 * len(X), fit_ours, {"hmmlearn": fit_theirs}


@row("partial_fit, 8 states, 30 symbols, 32 sequences of 20", "CategoricalHMM", 32)
@row("partial_fit, 8 states, 30 symbols, 1,000 sequences of 20", "CategoricalHMM", 1000)
@row("partial_fit, Gaussian, 8 states, 32 sequences of 20", "GaussianHMM", 32)
@row("partial_fit, Gaussian, 8 states, 1,000 sequences of 20", "GaussianHMM", 1000)
@row("partial_fit, 8 states, 30 symbols, one sequence of 20", "CategoricalHMM", 1)
def batches(kind, n_sequences):
    states, lengths = labelled(8, 20 * n_sequences)
    X = rng.normal(size=(len(states), 4)) + states[:, None]
    if kind == "CategoricalHMM":
        X = rng.integers(30, size=(len(states), 1))
    ours, theirs = twins(kind, X, 8, n_iter=1)
    ours.partial_fit(X, lengths, learning_rate=1)
    assert_allclose(ours.transmat_, theirs.fit(X, lengths).transmat_, atol=1e-12)
    peers = {"hmmlearn, one EM step": lambda: theirs.fit(X, lengths)}
    return len(X), lambda: ours.partial_fit(X, lengths), peers


@row("select_n_components, 1 to 4 Gaussian states, 10 iterations, 10k rows")
def selection():
    states, lengths = labelled(3, 10_000, 500)
    X = rng.normal(size=(len(states), 2)) + 4 * states[:, None]
    arguments = {"n_iter": 10, "tol": -np.inf, "random_state": 0}

    def theirs():
        models = [peer.GaussianHMM(n, implementation="scaling", **arguments) for n in range(1, 5)]
        return [model.fit(X, lengths).bic(X, lengths) for model in models]

    def ours():
        return select_n_components(hmm.GaussianHMM(**arguments), X, lengths, range(1, 5))

    assert_allclose(ours().table["bic"][0], theirs()[0])
    return len(X), ours, {"hmmlearn": theirs}


def corpus():
    words = [f"w{number}" for number in (rng.zipf(1.2, 300_000) % 30_000).tolist()]
    return [words[first : first + 20] for first in range(0, len(words), 20)]


@row("Vocabulary.from_sequences, 300k words")
def vocabulary():
    sentences = corpus()

    def by_hand():
        counts = Counter(chain.from_iterable(sentences))
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        return {word: number for number, word in enumerate(["<unk>", *ranked[:9999]])}

    def ours():
        return Vocabulary.from_sequences(sentences, max_size=10_000)

    assert ours().labels == list(by_hand())
    return 300_000, ours, {"Counter": by_hand}


@row("Vocabulary.encode_many, 300k words")
def encoding():
    sentences = corpus()
    known = Vocabulary.from_sequences(sentences, max_size=10_000)
    numbers = {word: number for number, word in enumerate(known)}
    column = np.array(list(chain.from_iterable(sentences)), object)[:, None]
    encoder = OrdinalEncoder(
        categories=[known.labels], handle_unknown="use_encoded_value", unknown_value=-1
    ).fit(column[:1])

    def by_hand():
        return np.array([numbers.get(word, 0) for sentence in sentences for word in sentence])

    assert_array_equal(known.encode_many(sentences)[0], by_hand())
    peers = {"a dict": by_hand, "scikit-learn": lambda: encoder.transform(column)}
    return 300_000, lambda: known.encode_many(sentences), peers


@row("Thresholds.encode, 4 bins, 1M values", 4)
@row("Thresholds.encode, 64 bins, 1M values", 64)
@row("Thresholds.encode, 7 bins, 100 values", 7, 100)
def thresholds(n_bins, size=1_000_000):
    X = rng.normal(size=size)
    bins = Thresholds.from_quantiles(X, n_bins)
    assert_array_equal(bins.encode(X), np.digitize(X, bins.edges[0]))
    return len(X), lambda: bins.encode(X), {"np.digitize": lambda: np.digitize(X, bins.edges[0])}


@row("Thresholds.from_quantiles, 16 bins, 1M values")
def quantiles():
    X = rng.normal(size=(1_000_000, 1))
    theirs = KBinsDiscretizer(16, encode="ordinal", quantile_method="linear", subsample=None)
    assert_allclose(Thresholds.from_quantiles(X, 16).edges[0], theirs.fit(X).bin_edges_[0][1:-1])
    return len(X), lambda: Thresholds.from_quantiles(X, 16), {"scikit-learn": lambda: theirs.fit(X)}


def clusters(n_clusters, width, n_rows=200_000):
    centers = 4 * rng.normal(size=(n_clusters, width))
    return centers[rng.integers(n_clusters, size=n_rows)] + rng.normal(size=(n_rows, width))


@row("VectorQuantizer.encode, 16 centers, 3 features, 200k rows", 16, 3)
@row("VectorQuantizer.encode, 256 centers, 12 features, 200k rows", 256, 12)
@row("VectorQuantizer.encode, 50 centers, 200 features, 5k rows", 50, 200, 5000)
@row("VectorQuantizer.encode, 5 centers, 2 features, 30 rows", 5, 2, 30)
def nearest(n_symbols, width, n_rows=200_000):
    X = clusters(n_symbols, width, n_rows)
    theirs = KMeans(n_symbols, n_init=1, max_iter=2, random_state=0).fit(X[:2000])
    ours = VectorQuantizer(theirs.cluster_centers_)
    assert_array_equal(ours.encode(X), theirs.predict(X))
    peers = {"scikit-learn": lambda: theirs.predict(X), "SciPy": lambda: vq(X, ours.centers)}
    return len(X), lambda: ours.encode(X), peers


@row("VectorQuantizer.from_data, 16 centers, 3 features, 200k rows", 16, 3, 200_000)
@row("VectorQuantizer.from_data, 50 centers, 39 features, 3k rows", 50, 39, 3000)
def codebook(n_symbols, width, n_rows):
    X, theirs = clusters(n_symbols, width, n_rows), KMeans(n_symbols, n_init=1, random_state=0)

    def ours():
        return VectorQuantizer.from_data(X, n_symbols, standardize=False)

    assert (vq(X, ours().centers)[1] ** 2).sum() < 1.02 * theirs.fit(X).inertia_
    return len(X), ours, {"scikit-learn": lambda: theirs.fit(X)}


@row("set_emission, 45 states, 20,000 symbols (a call)", "set_emission", 3, 7, 0.25)
@row("sort_states, 45 states, 20,000 symbols (a call)", "sort_states")
def edit(method, *arguments):
    states, lengths = labelled(45, 100_000)
    model = hmm.CategoricalHMM(45).fit_labeled(rng.integers(20_000, size=100_000), states, lengths)
    return 1, lambda: getattr(model, method)(*arguments), {}


if __name__ == "__main__":
    harness.print_header("Training (per row of data)")
    for name, (function, arguments) in ROWS.items():
        if harness.selected(name):
            size, ours, peers = function(*arguments)
            scale, unit = (1e9 / size, "ns") if size > 1 else (1e6, "µs")
            times = {label: harness.best_time(call, 0.2) * scale for label, call in peers.items()}
            harness.print_row(name, harness.best_time(ours, 0.2) * scale, times, unit=unit)
