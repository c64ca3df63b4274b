"""From an unsorted status log to uptime, time to failure and the risk of an outage."""

import numpy as np

from cmarkov import MarkovChain, TransitionCounts, markov_test

# A made-up log: 40 hosts polled every 5 minutes for a week, with the collector off for a night.
rng = np.random.default_rng(0)
truth = MarkovChain(
    [[0.985, 0.014, 0.001], [0.30, 0.62, 0.08], [0.25, 0.05, 0.70]], ["ok", "slow", "down"]
)
hosts, polls = 40, 7 * 24 * 12
clock = np.datetime64("2025-03-03T00:00") + np.arange(polls) * np.timedelta64(5, "m")
log = {
    "host": np.repeat([f"web-{number:02}" for number in range(hosts)], polls),
    "ts": np.tile(clock, hosts),
    "status": truth.sample(polls, rng, start="ok", n_sequences=hosts).ravel(),
}
collected = (log["ts"] < clock[500]) | (log["ts"] > clock[600])
rows = rng.permutation(np.flatnonzero(collected))
log = {name: column[rows] for name, column in log.items()}

# max_gap keeps the silent night from counting as one 5-minute step.
columns = {"id": "host", "time": "ts", "state": "status", "max_gap": "10 min"}
chain = MarkovChain.from_events(log, **columns)
print(chain, end="\n\n")

ok, slow, down = (chain.states.index(state) for state in ("ok", "slow", "down"))
lower, upper = chain.confidence_intervals()
print(f"Uptime: {1 - chain.stationary()[down]:.2%}")
print(
    f"A slow host is down at the next poll: {chain.transmat[slow, down]:.1%} "
    f"(95% interval {lower[slow, down]:.1%} to {upper[slow, down]:.1%})"
)
hours = chain.hitting_time("down") * 5 / 60
print(f"Mean time to failure: {hours[ok]:.1f} h when ok, {hours[slow]:.1f} h when slow")
risk = chain.hitting_probability("down", avoid="ok")[slow]
print(f"A slow host fails before it recovers: {risk:.1%}")
print(f"A slow host is down an hour later: {chain.distribution('slow', 12)[down]:.1%}")

# A large p-value: the current status is all that the log can tell about the next one.
print(markov_test(TransitionCounts.from_events(log, order=2, **columns)))
