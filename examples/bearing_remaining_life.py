"""How long will this bearing last? A hidden wear stage behind irregular vibration readings.

The fleet is simulated, so the forecasts can be checked against what then happens. Give a file
name to save a picture as well: python bearing_remaining_life.py bearing.png
"""

import sys

import numpy as np

from cmarkov import CTMC, HiddenCTMC
from cmarkov.emissions import Gaussian

# The made-up truth. Times are in days; readings are vibration (mm/s) and temperature (°C).
wear = CTMC.from_rates(
    {("good", "worn"): 1 / 200, ("worn", "damaged"): 1 / 80, ("damaged", "failed"): 1 / 25}
)
sensors = Gaussian(means=[[2.0, 45], [3.2, 49], [5.5, 58]], covars=[[0.4, 9], [0.7, 12], [2.0, 25]])
truth = HiddenCTMC.from_parameters(wear, sensors, start="good", exact="failed")
random = np.random.default_rng(1)


def inspect(n_bearings, n_visits):
    """Bearings visited every 3 to 14 days, until they fail or the visits end."""
    times = random.uniform(3, 14, (n_bearings, n_visits)).cumsum(axis=1)
    return truth.sample(times.ravel(), [n_visits] * n_bearings, random)


# 1. Learn from the fleet's history. Nobody has seen a wear stage: `known` marks only the failures.
history = inspect(150, 60)
model = HiddenCTMC(
    {"good": "worn", "worn": "damaged", "damaged": "failed"}, exact="failed", start="good"
)
model.fit(history.X, history.times, history.lengths, history.known)
print(model)

# 2. Watch a bearing as its readings come in.
bearing = inspect(1, 300)
stream, stage = model.stream(), None
print("\nDay   Likeliest stage   Median life left   90% interval   P(fails within 30 days)")
for reading, day in zip(bearing.X[:-1], bearing.times[:-1], strict=True):
    likeliest = model.states[stream.update(reading, day).argmax()]
    if likeliest != stage:
        stage, life = likeliest, stream.remaining_life()
        low, median, high = life.quantile([0.05, 0.5, 0.95])
        interval = f"{low:5.0f} to {high:3.0f}"
        print(f"{day:3.0f}   {stage:15}   {median:16.0f}   {interval}   {life.cdf(30):.1%}")
print(f"It failed on day {bearing.times[-1]:.0f}.")

# 3. Check the forecasts on new bearings: predict at the 15th visit, then see when each fails.
fleet = inspect(400, 400)
ends = fleet.lengths.cumsum()
running = fleet.lengths > 15
rows = (ends - fleet.lengths)[running, None] + np.arange(15)
lives = model.remaining_life(fleet.X[rows.ravel()], fleet.times[rows.ravel()], [15] * len(rows))
actual = fleet.times[ends[running] - 1] - fleet.times[rows[:, -1]]
ranks = np.array([life.cdf(days) for life, days in zip(lives, actual, strict=True)])
inside = np.mean((ranks > 0.05) & (ranks < 0.95))
print(f"\n{inside:.0%} of {len(lives)} new bearings failed inside their 90% interval.")

if len(sys.argv) > 1:
    import matplotlib.pyplot as plt

    from cmarkov.plot import plot_remaining_life, plot_stages

    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 6), layout="constrained")
    plot_stages(model, bearing.X, bearing.times, bearing.known, smooth=False, ax=top)
    plot_remaining_life(model, bearing.X, bearing.times, bearing.known, ax=bottom)
    figure.savefig(sys.argv[1], dpi=120)
