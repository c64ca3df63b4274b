"""Fit a two-regime model to a million simulated daily returns, then decode the regimes."""

import time

import numpy as np

from cmarkov import hmm

market = hmm.GaussianHMM(2)
market.startprob_ = np.array([0.5, 0.5])
market.transmat_ = np.array([[0.99, 0.01], [0.03, 0.97]])
market.means_ = np.array([[0.0005], [-0.001]])
market.covars_ = np.array([[0.006], [0.02]]) ** 2
returns, regimes = market.sample(1_000_000, random_state=0)

began = time.perf_counter()
model = hmm.GaussianHMM(2, random_state=0).fit(returns)
decoded = model.predict(returns)
seconds = time.perf_counter() - began

volatility = np.sqrt(model.covars_[:, 0, 0])
calm, stormy = np.argsort(volatility)
print(f"Fitted ({model.monitor_.iter} iterations) and decoded in {seconds:.2f} s")
for name, state in (("calm", calm), ("stormy", stormy)):
    stay = 1 / (1 - model.transmat_[state, state])
    print(f"  {name:6}  volatility {volatility[state]:.2%}, lasts {stay:.0f} days on average")
print(f"The regime is right on {np.mean((decoded == stormy) == (regimes == 1)):.1%} of days")
