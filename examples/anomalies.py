"""Finds the odd ones among 100,000 short sessions, whatever their length."""

import numpy as np

from cmarkov import AnomalyScorer, hmm

rng = np.random.default_rng(0)

# Visitors drift between three moods, each with its own favourites among 12 actions.
visitors = hmm.CategoricalHMM(3)
visitors.transmat_ = 0.85 * np.eye(3) + 0.05
visitors.startprob_ = np.full(3, 1 / 3)
visitors.emissionprob_ = 0.94 * np.kron(np.eye(3), [0.5, 0.3, 0.15, 0.05]) + 0.005


def sessions(count):
    lengths = rng.integers(5, 41, count)
    return visitors.sample(lengths.sum(), random_state=rng)[0], lengths


model = hmm.CategoricalHMM(3, n_init=3, random_state=0).fit(*sessions(5000))

# One session in a hundred is a robot that acts at random.
X, lengths = sessions(100_000)
robots = rng.random(len(lengths)) < 0.01
X[robots.repeat(lengths), 0] = rng.integers(12, size=lengths[robots].sum())

log_prob = model.score_sequences(X, lengths)
calibrated = AnomalyScorer(model).predict(X, lengths, false_alarm_rate=0.01)
per_step = log_prob / lengths
alarms = {
    "log-likelihood": log_prob <= np.quantile(log_prob, calibrated.mean()),
    "log-likelihood per step": per_step <= np.quantile(per_step, calibrated.mean()),
    "calibrated": calibrated,
}

short, long = ~robots & (lengths <= 10), ~robots & (lengths > 30)
print(f"{'':24} {'robots found':>12} {'false alarms, short':>20} {'long':>6}")
for name, alarm in alarms.items():
    found, in_short, in_long = (alarm[group].mean() for group in (robots, short, long))
    print(f"{name:24} {found:12.1%} {in_short:20.1%} {in_long:6.1%}")
