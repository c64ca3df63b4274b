"""Runs both modules, and compares them with cmarkov's Python API and a closed form."""

import numpy as np
from machine_uptime import availability
from scipy.stats import t as student
from student_hmm import StudentHMM

from cmarkov import inference

startprob, centers = np.array([0.99, 0.01]), np.array([0.0, 4.0])
transmat = np.array([[0.999, 0.001], [0.001, 0.999]])
truth = np.repeat([0, 1, 0], 300)
x = centers[truth] + np.random.default_rng(0).standard_t(3, len(truth))

model = StudentHMM(startprob, transmat, centers, dof=3)
states, posteriors = model.decode(x)
alarm = model.first_alarm(x, state=1, probability=0.99)
print(f"{np.mean(states == truth):.1%} of states right; the change at 300 is noticed at {alarm}")

arrays = startprob, transmat, student.logpdf(x[:, None] - centers, 3)
np.testing.assert_array_equal(states, inference.viterbi(*arrays).states)
np.testing.assert_allclose(posteriors, inference.smooth(*arrays).posteriors, rtol=1e-9)
log_alpha = inference.forward(*arrays).log_alpha
assert alarm == np.argmax(log_alpha[:, 1] - log_alpha[:, 0] >= np.log(99))

up, uptime = availability(0.01, 0.49, 24)
print(f"after 24 hours the machine is up with probability {up:.4f}, having run {uptime:.2f} hours")
np.testing.assert_allclose([up, uptime], [0.98 + 0.02 * np.exp(-12), 23.52 - 0.04 * np.expm1(-12)])
