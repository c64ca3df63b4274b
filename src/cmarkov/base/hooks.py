"""The methods that a subclass may override, and the E-step that calls them.

They have hmmlearn's names and meanings. While none is overridden, none is called: the fused
kernels do the same work.
"""

from typing import Any

import numpy as np

from cmarkov import _hmmc, inference
from cmarkov._checks import as_doubles, as_integers, check_distributions
from cmarkov._loaded import is_sparse
from cmarkov._native.lattices import scale_lattices, short_lattices
from cmarkov._native.plain import is_overridden as is_overridden
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Seed
from cmarkov._utils import split_X_lengths as split
from cmarkov.base.estimator import Estimator, as_random, not_fitted
from cmarkov.base.expectations import Expectations
from cmarkov.base.monitor import log_warning
from cmarkov.emissions import Emissions, Moments
from cmarkov.emissions.parameters import non_negative
from cmarkov.inference import densities, engine
from cmarkov.inference.errors import check_labels

# Below this many rows times transitions, setting the engine up would take longer than running it.
_SHORT = 100_000

Lattices = tuple[FloatArray, float, FloatArray, FloatArray, FloatArray]


class Hooks(Estimator):
    """Default hooks, written in terms of the model's built-in emission family if it has one."""

    n_components: int
    params: str
    init_params: str
    implementation: str
    n_features: Any
    endprob_: Any

    _ESTEP_HOOKS: tuple[str, ...] = (
        "_compute_log_likelihood",
        "_compute_likelihood",
        "_initialize_sufficient_statistics",
        "_accumulate_sufficient_statistics",
        "_fit_log",
        "_fit_scaling",
        "_compute_posteriors_log",
        "_compute_posteriors_scaling",
    )

    def _emissions(self) -> Emissions | None:
        """The checked emission parameters, or None if the subclass defines its own."""
        return None

    def _training_emissions(self) -> Emissions | None:
        """What the E-step weighs the data by."""
        return self._emissions()

    def _training_chain(self) -> tuple[FloatArray, Any, FloatArray | None]:
        """The E-step's start, transition and end weights."""
        return self._fitted("startprob_"), self._fitted("transmat_"), self._endprob()

    def _fitted(self, name: str) -> Any:
        """A parameter as an array or sparse matrix. One that was set as a list is converted."""
        value = getattr(self, name, None)
        if type(value) is np.ndarray or is_sparse(value):
            return value
        if value is None:
            raise not_fitted(self, name)
        value = as_doubles(value, name)
        setattr(self, name, value)
        return value

    def _check_family(self, name: str, emissions: Emissions) -> None:
        """Check that the family read from attribute ``name`` has a distribution for each state."""
        if emissions.n_states != self.n_components:
            raise ValueError(
                f"{name} has {emissions.n_states} rows, but n_components is {self.n_components}"
            )

    def _endprob(self) -> FloatArray | None:
        given = getattr(self, "endprob_", None)
        if given is None:
            return None
        endprob = non_negative("endprob_", given)
        if endprob.shape != (self.n_components,):
            raise ValueError(f"endprob_ must have length n_components, not shape {endprob.shape}")
        return endprob

    def _is_set(self, name: str) -> bool:
        return hasattr(self, name)

    def _needs_init(self, code: str, name: str) -> bool:
        """Whether ``_init`` is to set this attribute, whose letter in init_params is ``code``."""
        if not self._is_set(name):
            return True
        if code in self.init_params and not hasattr(self, "converged_"):
            log_warning(
                "%s is set, but will be overwritten, because init_params contains %r.", name, code
            )
        return code in self.init_params

    def _check_and_set_n_features(self, X: Array) -> None:
        """Check the training data and note their width."""
        expected = getattr(self, "n_features", None)
        if expected is not None and expected != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the model has {expected}")
        self.n_features = X.shape[1]

    def _check_sum_1(self, name: str) -> None:
        """Raise ValueError unless the rows of this attribute are distributions."""
        check_distributions(name, getattr(self, name))

    def _compute_log_likelihood(self, X: Array) -> FloatArray:
        """The (n_samples, n_components) log densities of one sequence."""
        emissions = self._emissions()
        if emissions is not None:
            return emissions.log_densities(X)
        if not is_overridden(self._compute_likelihood):
            raise NotImplementedError("override _compute_log_likelihood or _compute_likelihood")
        return _hmmc.log_of(self._compute_likelihood(X))

    def _compute_likelihood(self, X: Array) -> FloatArray:
        """The (n_samples, n_components) densities of one sequence."""
        return _hmmc.exp_of(self._compute_log_likelihood(X))

    def _either_hook(self, log_hook: str, plain_hook: str, X: Array) -> FloatArray:
        """One sequence's log densities, from whichever of the two hooks the subclass has."""
        logs = getattr(self, log_hook)
        if not is_overridden(logs) and is_overridden(plain := getattr(self, plain_hook)):
            return _hmmc.log_of(plain(X))
        return np.asarray(logs(X))

    def _log_emissions(self, X: Array) -> FloatArray:
        return self._either_hook("_compute_log_likelihood", "_compute_likelihood", X)

    def _training_log_emissions(self, X: Array) -> FloatArray:
        return self._log_emissions(X)

    def _generate_sample_from_state(self, state: int, random_state: Seed = None) -> Any:
        """One observation from a state."""
        emissions = self._emissions()
        return () if emissions is None else emissions.sample([state], as_random(random_state))[0]

    def _estep_begin(self) -> None:
        """Called before each E-step."""

    def _initialize_sufficient_statistics(self) -> dict[str, Any]:
        """Zeroed statistics. A subclass adds its own keys."""
        n_states = self.n_components
        stats = Expectations(nobs=0, start=np.zeros(n_states), trans=np.zeros((n_states, n_states)))
        emissions = self._training_emissions()
        if emissions is not None:
            stats["moments"] = emissions.no_moments()
            stats.update(self._raw_sums(stats["moments"]))
        return stats

    def _accumulate_sufficient_statistics(
        self,
        stats: dict[str, Any],
        X: Array,
        lattice: FloatArray,
        posteriors: FloatArray,
        fwdlattice: FloatArray,
        bwdlattice: FloatArray,
    ) -> None:
        """Add one sequence. The lattices are logs, or scaled if ``implementation`` says so."""
        stats["nobs"] += 1
        if "s" in self.params:
            stats["start"] += posteriors[0]
        if "t" in self.params and len(lattice) > 1:
            stats["trans"] += self._transition_counts(stats, lattice, fwdlattice, bwdlattice)
        emissions = self._training_emissions()
        if emissions is not None and "moments" in stats:
            moments = emissions.weighted_moments(X, posteriors)
            stats["moments"] += moments
            nothing = self._raw_sums(emissions.no_moments())
            for key, sums in self._raw_sums(moments).items():
                stats[key] += sums - nothing[key]

    def _transition_counts(
        self, stats: Any, lattice: FloatArray, fwdlattice: FloatArray, bwdlattice: FloatArray
    ) -> FloatArray:
        pending = getattr(stats, "pending", None)
        if pending is not None and pending[0] is fwdlattice:
            return np.asarray(pending[1])
        arguments = (fwdlattice, _dense(self._training_chain()[1]), bwdlattice, lattice)
        if self.implementation == "scaling":
            return _hmmc.compute_scaling_xi_sum(*arguments)
        return _hmmc.exp_of(_hmmc.compute_log_xi_sum(*arguments))

    def _raw_sums(self, moments: Moments) -> dict[str, FloatArray]:
        """A family's statistics under hmmlearn's keys, for the hooks that read them."""
        return {"post": moments.occupancy.copy(), "obs": moments.first.copy()}

    def _from_raw_sums(self, stats: dict[str, Any]) -> Moments:
        return Moments(stats.get("post", np.zeros(self.n_components)), None, stats["obs"])

    def _moments(self, stats: dict[str, Any]) -> Moments:
        """The precise moments, unless a hook has changed hmmlearn's copy of them."""
        moments: Moments | None = stats.get("moments")
        if moments is None:
            return self._from_raw_sums(stats)
        if "obs" in stats or "post_mix_sum" in stats:
            for key, sums in self._raw_sums(moments).items():
                slack = 1e-13 * np.abs(sums).max()
                if key in stats and not np.allclose(stats[key], sums, 1e-11, slack):
                    return self._from_raw_sums(stats)
        return moments

    def _compute_posteriors_log(self, fwdlattice: FloatArray, bwdlattice: FloatArray) -> FloatArray:
        joint = fwdlattice + bwdlattice
        weights = _hmmc.exp_of(joint - joint.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _compute_posteriors_scaling(
        self, fwdlattice: FloatArray, bwdlattice: FloatArray
    ) -> FloatArray:
        weights = fwdlattice * bwdlattice
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _fit_log(self, X: Array) -> Lattices:
        """One sequence's log densities, log-likelihood, posteriors and two log lattices."""
        return self._lattices(self._training_log_emissions(X), scaled=False)[0]

    def _fit_scaling(self, X: Array) -> Lattices:
        """The same with densities and scaled lattices."""
        return self._lattices(self._training_log_emissions(X), scaled=True)[0]

    def _lattices(self, log_emissions: FloatArray, scaled: bool) -> tuple[Lattices, FloatArray]:
        """What the hooks receive, and transition counts that are exact in either convention."""
        startprob, transmat, endprob = self._training_chain()
        log_prob, posteriors, counts, backward, forward, running = _passes(
            startprob, transmat, endprob, log_emissions, scaled
        )
        lattice, posteriors_hook = log_emissions, self._compute_posteriors_log
        if scaled:
            lattice, backward = scale_lattices(log_emissions, backward, running)
            posteriors_hook = self._compute_posteriors_scaling
        if is_overridden(posteriors_hook):
            posteriors = posteriors_hook(forward, backward)
        return (lattice, log_prob, posteriors, forward, backward), counts

    def _expect_with_hooks(
        self, X: Array, lengths: ArrayLike | None, labels: ArrayLike | None, weights: Any
    ) -> Expectations:
        """The E-step, one sequence at a time."""
        total = Expectations(self._initialize_sufficient_statistics())
        sequences = split(X, lengths)
        known = None if labels is None else split(self._checked_labels(labels, len(X)), lengths)
        for index, sequence in enumerate(sequences):
            if not len(sequence):
                continue
            stats = total
            if weights is not None:
                stats = Expectations(self._initialize_sufficient_statistics())
                nothing = Expectations(self._initialize_sufficient_statistics())
            try:
                self._add_sequence(stats, sequence, None if known is None else known[index])
            except engine.ImpossibleSequenceError as error:
                cause = "no allowed path can emit the rows up to there"
                raise engine.ImpossibleSequenceError(index, error.step, cause) from None
            if weights is not None:
                total += (stats + nothing * -1.0) * float(weights[index])
        return total

    def _checked_labels(self, labels: ArrayLike, n_rows: int) -> IntArray:
        states = as_integers(labels, "labels")
        if len(states) != n_rows:
            raise ValueError(f"there are {len(states)} labels for {n_rows} rows")
        check_labels(states, self.n_components)
        return states

    def _add_sequence(self, stats: Expectations, X: Array, labels: IntArray | None) -> None:
        scaled = self.implementation == "scaling"
        fit_one = self._fit_scaling if scaled else self._fit_log
        if is_overridden(fit_one):
            if labels is not None:
                raise ValueError(
                    f"labels cannot be passed through an overridden {fit_one.__name__}"
                )
            lattice, log_prob, posteriors, forward, backward = fit_one(X)
        else:
            log_emissions = self._training_log_emissions(X)
            if labels is not None:
                allowed = (labels[:, None] < 0) | (labels[:, None] == np.arange(self.n_components))
                log_emissions = np.where(allowed, log_emissions, -np.inf)
            lattices, counts = self._lattices(log_emissions, scaled)
            lattice, log_prob, posteriors, forward, backward = lattices
            stats.pending = forward, counts
        self._accumulate_sufficient_statistics(stats, X, lattice, posteriors, forward, backward)
        stats.pending = None
        stats.log_prob += log_prob


def _passes(
    startprob: FloatArray, transmat: Any, endprob: FloatArray | None, logs: Array, scaled: bool
) -> tuple[Any, ...]:
    """What `short_lattices` returns, for any sequence and chain."""
    plain = type(transmat) is np.ndarray and logs.ndim == 2 and logs.dtype.kind == "f"
    short = plain and logs.size * len(transmat) < _SHORT
    if short and (found := short_lattices(startprob, transmat, endprob, logs, scaled)):
        return found
    model = engine.Model(startprob, transmat, densities.given(), endprob)
    smoothed = engine.smooth(model, logs, counts=True)
    backward = inference.backward(startprob, transmat, logs, endprob=endprob).log_beta
    if scaled:
        _, forward, running = engine.filter(model, logs)
    else:
        forward, running = inference.forward(startprob, transmat, logs).log_alpha, None
    counts = _dense(smoothed.transition_counts)
    return smoothed.log_prob.item(), smoothed.posteriors, counts, backward, forward, running


def _dense(matrix: Any) -> FloatArray:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)
