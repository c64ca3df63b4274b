"""Calm and turbulent markets with no look-ahead, in the states or in the parameters.

Each day's forecast comes from a model fitted on earlier days, filtering earlier days. The returns
are simulated; replace `returns` with your own.
"""

import numpy as np

from cmarkov import hmm

YEAR = 250

market = hmm.GaussianHMM(2)
market.startprob_ = [1, 0]
market.transmat_ = [[0.99, 0.01], [0.03, 0.97]]
market.means_ = [[0.0005], [-0.001]]
market.covars_ = [[0.007**2], [0.02**2]]
returns, regimes = market.sample(12 * YEAR, random_state=0)


def walk_forward(returns, first):
    """For each day from `first` on, the chance of turbulence and the volatility expected of it."""
    forecasts = []
    for refit in range(first, len(returns), YEAR):
        past = returns[:refit]
        model = hmm.GaussianHMM(2, n_init=3, random_state=0).fit(past)
        turbulent = model.covars_.argmax()  # a fit may number its states either way
        stream = model.stream()
        stream.update_many(past)
        for today in returns[refit : refit + YEAR]:
            forecast = stream.forecast()
            forecasts.append([forecast.states[0, turbulent], forecast.variances[0, 0] ** 0.5])
            stream.update(today)
    return np.array(forecasts)


first = 4 * YEAR
forecasts = walk_forward(returns, first)
turbulence, volatility = forecasts.T

# Without the later days, the earlier forecasts are exactly the same.
assert np.array_equal(walk_forward(returns[: first + 300], first), forecasts[:300])

hindsight = hmm.GaussianHMM(2, n_init=3, random_state=0).fit(returns)
called = hindsight.predict(returns)[first:] == hindsight.covars_.argmax()
print(f"Regime called a day ahead:    {np.mean((turbulence > 0.5) == regimes[first:]):.1%} right")
print(f"Regime called with hindsight: {np.mean(called == regimes[first:]):.1%} right")
for name, days in (("calm", turbulence <= 0.5), ("turbulent", turbulence > 0.5)):
    expected, seen = np.mean(volatility[days] ** 2) ** 0.5, returns[first:][days].std()
    print(f"{days.sum():5} days called {name}: volatility {expected:.2%} expected, {seen:.2%} seen")
