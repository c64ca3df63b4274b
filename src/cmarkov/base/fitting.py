"""What EM and variational estimators share in training: the start, the E-step and the M-step."""

from typing import Any

import numpy as np

from cmarkov._checks import as_table
from cmarkov._native.arguments import check_common, forget, has_all
from cmarkov._native.em import Iteration
from cmarkov._native.plain import overrides_any
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random, Seed
from cmarkov.base import smoothing
from cmarkov.base.estimator import Monitored, borrowed_random
from cmarkov.base.expectations import Expectations
from cmarkov.base.hooks import Hooks, is_overridden
from cmarkov.base.monitor import ConvergenceMonitor, log_warning
from cmarkov.emissions import DataScale, Emissions
from cmarkov.inference import engine

DECODER_ALGORITHMS = frozenset({"viterbi", "map"})


class Fitting(Hooks):
    """The steps of training. `cmarkov.base.training` puts them in order."""

    algorithm: str
    random_state: Seed
    monitor_: ConvergenceMonitor
    converged_: bool
    evidence_: FloatArray
    feature_names_in_: Array
    tol: Any = Monitored()
    n_iter: Any = Monitored()
    verbose: Any = Monitored()
    # For subclasses that do not pass them on, and models that hmmlearn pickled.
    n_init: int = 1
    n_jobs: int | None = None

    #: The parameters that a start may be improved in. Each one's letter is its first.
    _STARTED: tuple[str, ...] = ("transmat_",)
    #: Which of the ``n_init`` starts this is. Those after the first are more adventurous.
    _restart = 0
    _data_scale: DataScale

    def _table(self, X: ArrayLike) -> Array:
        """The user's data as the kernels read them."""
        return as_table(X)

    def _check_arguments(self) -> None:
        """Check the constructor arguments that are not priors."""
        check_common(self)

    def _start(self, X: Array, lengths: IntArray, columns: Array | None = None) -> None:
        """Everything before the first E-step: measure the data, initialise and check."""
        self._forget_data(columns)
        if has_all(self.init_params, self.params):  # nothing of the last fit is kept
            if "smoothing_" in vars(self):  # it had labels, whose names no longer apply
                forget(self, ("state_names_",))
            forget(self, ("smoothing_", "smoothing_scores_", "allowed_"))
        self._before_init(X)
        self._init(X, lengths)
        self._check()

    def _forget_data(self, columns: Array | None) -> None:
        """Delete what describes the last training data, and note the new ones' column names."""
        forget(self, ("feature_names_in_", "evidence_", "stepwise_"))
        if columns is not None:
            self.feature_names_in_ = columns

    def _start_unlabeled(self, X: Array, lengths: IntArray, columns: Array | None = None) -> None:
        """`_start`, and then use what the order of the rows says about the states."""
        fresh = self._fresh_letters()
        self._start(X, lengths, columns)
        if fresh:
            self._improve_start(X, lengths, fresh)

    def _fresh_letters(self) -> str:
        """The letters of the parameters that `_start` is about to set."""
        letters = "".join(self.init_params)
        for name in self._STARTED:
            if name[0] not in letters and not self._is_set(name):
                letters += name[0]
        return letters

    def _improve_start(self, X: Array, lengths: IntArray | None, fresh: str) -> None:
        """See `cmarkov.base.starts`."""

    def _before_init(self, X: Array) -> None:
        """Forget what an earlier fit inferred from its data, and measure these."""

    def _init(self, X: Array, lengths: Any = None) -> None:
        """Set the parameters that ``init_params`` names or that are missing."""
        X = self._table(X)
        self._check_and_set_n_features(X)
        self._init_parameters(X, lengths, borrowed_random(self.random_state))
        if self._restart:
            return
        try:
            sizes = self._get_n_fit_scalars_per_param() or {}
        except NotImplementedError:
            return
        n_free, params = 0, self.params
        for letter in sizes:
            n_free += sizes[letter] if letter in params else 0
        if X.size < n_free:
            log_warning(
                "Fitting %d free parameters to %d values gives a degenerate solution.",
                n_free,
                X.size,
            )

    def _init_parameters(self, X: Array, lengths: Any, random: Random) -> None:
        raise NotImplementedError

    def _init_emissions(self, X: Array, random: Random) -> float | None:
        """Initialise a built-in family. Returns how many steps its states last, if it can tell."""
        return None

    def _restart_duration(self) -> float | None:
        """Every other restart has lasting states, which EM is slow to find if they overlap."""
        return (20.0, None, 100.0, None)[self._restart % 4 - 1]

    def _check(self) -> None:
        """Raise ValueError unless the parameters are a valid model."""
        raise NotImplementedError

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        """The number of free scalars behind each letter of ``params``."""
        raise NotImplementedError("override _get_n_fit_scalars_per_param")

    def _expect(
        self,
        X: Array,
        lengths: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        weights: FloatArray | None = None,
    ) -> Expectations:
        """The E-step on a `_table`. Labels pin rows to states (or -1); weights go by sequence."""
        if not is_overridden(self._do_estep):
            return self._expect_directly(X, lengths, labels, weights)
        if labels is not None or weights is not None:
            raise ValueError("labels and weights cannot be passed through an overridden _do_estep")
        sums, log_prob = self._do_estep(X, lengths)
        stats = Expectations(sums)
        stats.log_prob = log_prob
        return stats

    def _estep_lengths(self, sizes: IntArray) -> IntArray | None:
        """None for one sequence, which the engine sets up sooner, unless a hook would see it."""
        return None if len(sizes) == 1 and not is_overridden(self._do_estep) else sizes

    def _shortcut(self, X: Array, lengths: IntArray | None) -> Iteration | None:
        """A quicker way to iterate on unlabelled, unweighted data, if this model has one."""
        return None

    def _do_estep(self, X: ArrayLike, lengths: ArrayLike | None) -> tuple[dict[str, Any], float]:
        """The statistics under hmmlearn's keys, and the log-likelihood."""
        stats = self._expect_directly(self._table(X), lengths, None, None)
        return self._with_raw_sums(stats), stats.log_prob

    def _expect_directly(
        self,
        X: Array,
        lengths: ArrayLike | None,
        labels: ArrayLike | None,
        weights: FloatArray | None,
    ) -> Expectations:
        self._estep_begin()
        if overrides_any(self, self._ESTEP_HOOKS):
            return self._expect_with_hooks(X, lengths, labels, weights)
        emissions = self._training_emissions()
        if emissions is None:
            raise NotImplementedError("override _compute_log_likelihood or _compute_likelihood")
        return self._expect_fused(emissions, X, lengths, labels, weights)

    def _expect_fused(
        self,
        emissions: Emissions,
        X: Array,
        lengths: ArrayLike | None,
        labels: ArrayLike | None,
        weights: FloatArray | None,
        centers: FloatArray | None = None,
    ) -> Expectations:
        """The sums are about ``centers``; by default the means, unless the data are far off."""
        startprob, transmat, endprob = self._training_chain()
        density = emissions.density()
        density = density if centers is None else density._replace(centers=centers)
        result = engine.smooth(
            engine.Model(startprob, transmat, density, endprob),
            X,
            lengths,
            labels=labels,
            weights=weights,
            posteriors=False,
            counts=True,
            n_jobs=self.n_jobs,
        )
        moments = emissions.moments(result.statistics, centers)
        may_be_off = centers is None and moments.second is not None
        if may_be_off and moments.is_off_center(self._least_variances()):
            return self._expect_fused(
                emissions, X, lengths, labels, weights, moments.sample_means()
            )
        stats = Expectations(
            nobs=sum(result.start_counts.tolist()),
            start=result.start_counts,
            trans=result.transition_counts,
            moments=moments,
        )
        if weights is None and labels is None:
            stats["nobs"] = round(stats["nobs"])
        stats.log_prob = total(result.log_prob if weights is None else result.log_prob * weights)
        return stats

    def _least_variances(self) -> FloatArray | float:
        """Variances too small for their last digits to matter."""
        scale = vars(self).get("_data_scale")
        return 0.0 if scale is None else 1e-15 * scale.noise

    def _with_raw_sums(self, stats: Expectations) -> Expectations:
        if "moments" in stats:
            for key, sums in self._raw_sums(stats["moments"]).items():
                stats.setdefault(key, sums)
        return stats

    def _maximize(self, stats: Expectations) -> None:
        """The M-step. It assigns new arrays and changes none in place."""
        if amount := getattr(self, "smoothing_", 0):
            stats = smoothing.added(self, stats, amount)
        if is_overridden(self._do_mstep):
            stats = self._with_raw_sums(Expectations(stats))
        self._do_mstep(stats)

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        """Update the parameters that ``params`` names."""

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        """The objective that EM climbs, from the E-step's log-likelihood."""
        raise NotImplementedError


def total(log_prob: FloatArray) -> float:
    return log_prob.item() if len(log_prob) == 1 else float(np.add.reduce(log_prob))
