"""The result of an E-step."""

from typing import Any

from cmarkov._typing import FloatArray


class Expectations(dict[str, Any]):
    """Expected sufficient statistics: the ``stats`` that ``_do_mstep`` receives.

    ``a + b`` pools two batches and ``0.9 * a`` discounts one. The keys are ``nobs`` (sequences),
    ``start``, ``trans`` (dense or sparse, like ``transmat_``), ``moments`` (a built-in family's
    `cmarkov.emissions.Moments`), and whatever a subclass's hooks add.

    Attributes:
        log_prob: the log-likelihood of the data behind them.
    """

    __array_ufunc__ = None  # so that a NumPy scalar defers to __rmul__

    log_prob = 0.0
    #: While hooks run: a sequence's forward lattice, and its exact transition counts.
    pending: tuple[FloatArray, FloatArray] | None = None

    def __add__(self, other: "Expectations") -> "Expectations":
        total = Expectations(other)
        for key, value in self.items():
            total[key] = value + other[key] if key in other else value
        total.log_prob = self.log_prob + other.log_prob
        return total

    def __mul__(self, factor: float) -> "Expectations":
        scaled = Expectations()
        for key, value in self.items():
            if isinstance(value, (list, tuple, dict, set, str)):
                raise ValueError(f"stats[{key!r}] is not a sum, so it cannot be weighted")
            scaled[key] = value * factor if hasattr(value, "__mul__") else value
        scaled.log_prob = self.log_prob * factor
        return scaled

    __rmul__ = __mul__
