"""Draws docs/regimes.png: regimes that a fitted model finds in simulated data."""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from cmarkov import hmm, plot

NAMES = ["quiet", "busy", "peak"]

truth = hmm.GaussianHMM(3)
truth.startprob_ = np.array([1.0, 0.0, 0.0])
truth.transmat_ = np.array([[0.98, 0.018, 0.002], [0.014, 0.972, 0.014], [0.01, 0.025, 0.965]])
truth.means_ = np.array([[22.0], [40.0], [66.0]])
truth.covars_ = np.array([[4.0], [8.0], [13.0]]) ** 2
X, _ = truth.sample(600, random_state=3)

model = hmm.GaussianHMM(3, n_iter=200, n_init=5, random_state=0).fit(X)
names = [NAMES[rank] for rank in model.means_[:, 0].argsort().argsort()]

plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 10})
figure, (above, below) = plt.subplots(
    2, sharex=True, height_ratios=[3, 1], figsize=(9, 3.8), layout="constrained"
)
plot.plot_states(model, X, state_names=names, ax=above)
plot.plot_posteriors(model, X, state_names=names, ax=below)
above.set(xlabel="", ylabel="requests a second")
below.set(xlabel="minutes", yticks=[0, 1])
below.get_legend().remove()

# A palette makes the file much smaller.
buffer = io.BytesIO()
figure.savefig(buffer, dpi=170)
picture = Image.open(buffer).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
picture.save(Path(__file__).resolve().parents[1] / "docs" / "regimes.png", optimize=True)
