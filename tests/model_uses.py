"""Ordinary calls on every saveable type, for trying models that were loaded from damaged files."""

from operator import methodcaller as call

import numpy as np

import cmarkov
from cmarkov import ctmc, training

TEXT = "李小福今天学习云计算，𠮷 3.5% abc。"
ROWS = np.array([[0.5, -2.0], [1.0, 3.0], [-4.0, 0.0]])


def hmm_uses(model):
    X, _ = model.sample(12, random_state=0)
    return [
        *(call(name, X, [5, 7]) for name in ("score", "decode", "predict_proba", "filter_proba")),
        call("decode", X, top_k=1),
        call("decode_n_best", X, n=2),
        call("sample_paths", X, random_state=0),
        call("sample", 9, random_state=0),
        call("forecast", X, 2),
        lambda damaged: damaged.stream(lag=2).update_many(X),
        lambda damaged: damaged.set_params(n_iter=1, n_init=1, init_params="").fit(X),
    ]


def chain_uses(model):
    path = model.sample(9, random_state=0)
    estimated = [] if model.counts is None else [call("confidence_intervals")]
    return [
        *estimated,
        call("sample", 9, random_state=0),
        call("score", [path]),
        call("predict_next", path),
        call("transition_matrix", 3),
        call("hitting_time", model.states[:1]),
        *map(call, ("stationary_distributions", "absorption", "summary")),
    ]


def ctmc_uses(model):
    first, *_, last = model.states
    return [
        call("transient", first, [0.5, 2]),
        call("transition_matrix", 1.5),
        call("limit", first),
        call("hitting_time", [last]),
        call("sample", first, 2.0, random_state=0),
        *map(call, ("jump_chain", "summary")),
    ]


def hidden_ctmc_uses(model):
    X, times, *_ = model.sample(np.linspace(0, 0.1, 6), random_state=0)
    return [
        *(call(name, X, times) for name in ("score", "decode", "predict_proba", "filter_proba")),
        call("remaining_life", X, times, targets=[model.states[-1]]),
        call("sample", times, random_state=0),
        call("summary"),
        lambda damaged: damaged.stream().update(X[0], 0.0),
    ]


def uses_of(model):
    """Functions of a model of this type. Their arguments suit this one."""
    symbols = np.array([[0], [1], [1], [0]])
    match model:
        case cmarkov.MarkovChain():
            return chain_uses(model)
        case ctmc.CTMC():
            return ctmc_uses(model)
        case ctmc.HiddenCTMC():
            return hidden_ctmc_uses(model)
        case ctmc.TimedStream():
            return [call("update", [0.5], 4.0), call("remaining_life", targets=["down"])]
        case cmarkov.Segmenter():
            return [call("add_word", "天学"), *(call(name, TEXT) for name in ("cut", "score"))]
        case cmarkov.Stream():
            steps = [call("update", 1), call("update_many", symbols), call("forecast", 2)]
            return [call("smoothed"), *steps, call("smoothed", ended=True)]
        case cmarkov.AnomalyScorer():
            return [call("p_values", symbols), call("predict", symbols)]
        case cmarkov.HMMClassifier():
            return [call("predict_proba", symbols), call("predict", symbols)]
        case training.Thresholds() | training.VectorQuantizer():
            return [call("encode", ROWS)]
        case training.Vocabulary():
            return [call("encode", ["the", "cat"]), call("decode", [1, 0])]
    return hmm_uses(model)
