"""The same score, EM iteration and decoding in cmarkov, hmmlearn, deeptime and dynamax.

Each adapter maps an operation to a call that returns something comparable: a log-likelihood, the
re-estimated transition matrix, the best path, or posteriors.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import harness
import numpy as np

EM_ITERATIONS = 3
ITERATIONS = {"EM iteration": EM_ITERATIONS, "default fit": 10}
Calls = dict[str, Callable[[], object]]

logging.getLogger("hmmlearn").setLevel(logging.ERROR)


@dataclass
class Case:
    """A model and its data. `covariance` is None for symbols.

    No peer takes missing values. So where there is `X_with_gaps`, cmarkov is checked on `X` and
    timed on that, against the peers' times on `X`.
    """

    startprob: np.ndarray
    transmat: np.ndarray
    emissions: np.ndarray  # probabilities, or means
    X: np.ndarray
    lengths: np.ndarray | None = None
    covariance: str | None = None
    X_with_gaps: np.ndarray | None = None

    @cached_property
    def covars(self) -> np.ndarray:
        n_states, width = self.emissions.shape
        sizes = np.linspace(0.9, 1.1, n_states)  # equal matrices would be factored only once
        one = np.ones(width) if self.covariance == "diag" else 0.8 * np.eye(width) + 0.2
        return np.multiply.outer(sizes, one)


def assign(model, case: Case):
    model.startprob_, model.transmat_ = case.startprob.copy(), case.transmat.copy()
    if case.covariance is None:
        model.emissionprob_ = case.emissions.copy()
    else:
        model.means_, model.covars_ = case.emissions.copy(), case.covars.copy()
    return model


def unfitted(module, case: Case, **options):
    n_states, width = case.emissions.shape
    if case.covariance is None:
        return module.CategoricalHMM(n_states, n_features=width, tol=-np.inf, **options)
    return module.GaussianHMM(n_states, case.covariance, tol=-np.inf, **options)


def estimator(module, case: Case, **options):
    """A model of hmmlearn or cmarkov, holding the case's parameters."""
    if case.covariance:
        options["covars_prior"] = 1e-2
    return assign(unfitted(module, case, n_iter=EM_ITERATIONS, init_params="", **options), case)


def estimator_calls(module, case: Case, **options) -> Calls:
    model, X, lengths = estimator(module, case, **options), case.X, case.lengths

    def default_fit() -> None:
        """Each library chooses its own start, so there is nothing to compare."""
        n_iter = ITERATIONS["default fit"]
        unfitted(module, case, n_iter=n_iter, random_state=0, **options).fit(X, lengths)

    return {
        "score": lambda: model.score(X, lengths),
        "EM iteration": lambda: estimator(module, case, **options).fit(X, lengths).transmat_,
        "Viterbi": lambda: model.predict(X, lengths),
        "posteriors": lambda: model.predict_proba(X, lengths),
        "default fit": default_fit,
    }


def deeptime_calls(case: Case) -> Calls:
    from deeptime.markov import hmm

    if case.covariance is None:
        output, observed = hmm.DiscreteOutputModel(case.emissions), case.X[:, 0].astype(np.int32)
    elif case.X.shape[1] == 1:
        spreads = np.sqrt(case.covars.ravel())
        output = hmm.GaussianOutputModel(len(spreads), case.emissions[:, 0], spreads)
        observed = case.X[:, 0].astype(np.float64)
    else:
        return {}
    model = hmm.HiddenMarkovModel(case.transmat, output, initial_distribution=case.startprob)
    runs = [observed] if case.lengths is None else np.split(observed, np.cumsum(case.lengths)[:-1])

    def fit():
        options = {"reversible": False, "maxit": EM_ITERATIONS, "accuracy": -np.inf}
        fitted = hmm.MaximumLikelihoodHMM(model, 1, **options).fit(runs).fetch_model()
        return fitted.transition_model.transition_matrix

    return {
        "EM iteration": fit,
        "Viterbi": lambda: np.concatenate(model.compute_viterbi_paths(runs)),
    }


def dynamax_calls(case: Case) -> Calls:
    """Compiled and batched, on data already in JAX. Its EM iteration is the smoother alone."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from dynamax.hidden_markov_model import inference
    from jax.scipy import stats

    batch = 1 if case.lengths is None else len(case.lengths)
    if case.lengths is not None and np.ptp(case.lengths):
        return {}
    X = jnp.asarray(case.X.reshape(batch, -1, case.X.shape[1]))

    def log_densities(rows, emissions, covars):
        if case.covariance is None:
            return jnp.log(emissions).T[rows[:, 0]]
        if case.covariance == "diag":
            return stats.norm.logpdf(rows[:, None], emissions, jnp.sqrt(covars)).sum(2)
        each_state = jax.vmap(stats.multivariate_normal.logpdf, (None, 0, 0), 1)
        return each_state(rows, emissions, covars)

    def compiled(function, repeats=1):
        def one(rows, start, transmat, emissions, covars):
            return function(start, transmat, log_densities(rows, emissions, covars))

        many = jax.jit(jax.vmap(one, (0, None, None, None, None)) if batch > 1 else one)
        covars = case.covars if case.covariance else 0.0
        arguments = [
            jnp.asarray(a) for a in (case.startprob, case.transmat, case.emissions, covars)
        ]
        rows = X if batch > 1 else X[0]
        return lambda: [np.asarray(many(rows, *arguments)) for _ in range(repeats)][-1]

    score = compiled(lambda *a: inference.hmm_filter(*a).marginal_loglik)
    path = compiled(inference.hmm_posterior_mode)
    posteriors = compiled(lambda *a: inference.hmm_smoother(*a).smoothed_probs)
    counts = compiled(lambda *a: inference.hmm_smoother(*a).trans_probs, EM_ITERATIONS)
    return {
        "score": lambda: score().sum(),
        "EM iteration": lambda: counts() is None or None,
        "Viterbi": lambda: path().ravel(),
        "posteriors": lambda: posteriors().reshape(len(case.X), -1),
    }


def per_step(case: Case, operation: str, call: Callable[[], object], budget: float = 0.3) -> float:
    """Nanoseconds per row of the data, and per iteration."""
    return 1e9 * harness.best_time(call, budget) / len(case.X) / ITERATIONS.get(operation, 1)


def agrees(case: Case, operation: str, ours, theirs) -> bool:
    if theirs is None:
        return True
    if operation != "Viterbi":
        return np.allclose(ours, theirs, rtol=1e-7, atol=1e-7 * (operation != "score"))
    # Libraries break ties between equally probable paths differently.
    return np.mean(ours == theirs) > 0.97 or len(case.X) < 100


def time_beside_peers(
    case: Case, operation: str, budget: float = 0.3, every_mode: bool = True
) -> tuple[float, dict[str, float]]:
    """cmarkov's time per step on one thread, and that of each peer that gets the same answer.

    Without `every_mode`, hmmlearn's far slower log mode is timed only where scaling fails.
    """
    from hmmlearn import hmm as hmmlearn

    from cmarkov import hmm

    ours = estimator_calls(hmm, case, n_jobs=1)[operation]
    expected, times = ours(), {}
    modes = ("log", "scaling") if every_mode else ("scaling", "log")
    peers = {f"hmmlearn {m}": estimator_calls(hmmlearn, case, implementation=m) for m in modes}
    peers |= {"deeptime": deeptime_calls(case), "dynamax": dynamax_calls(case)}
    for name, calls in peers.items():
        if "hmmlearn scaling" in times and name == "hmmlearn log":
            continue
        try:
            answer = calls[operation]()
        except (KeyError, ValueError, RuntimeError):
            continue
        if answer is not None and np.isnan(answer).any():
            continue
        if agrees(case, operation, expected, answer):
            times[name] = per_step(case, operation, calls[operation], budget)
        elif name == "hmmlearn log":
            raise AssertionError(f"cmarkov and hmmlearn disagree on {operation}")
    if case.X_with_gaps is not None:
        ours = estimator_calls(hmm, replace(case, X=case.X_with_gaps), n_jobs=1)[operation]
    return per_step(case, operation, ours, budget), times
