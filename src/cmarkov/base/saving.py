"""An estimator as plain data, for `cmarkov.save` and `cmarkov.load`."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from cmarkov.base.estimator import Default, check_integer
from cmarkov.base.monitor import ConvergenceMonitor
from cmarkov.emissions import DataScale
from cmarkov.emissions.parameters import finite, positive

if TYPE_CHECKING:
    from cmarkov.base.abstract import _AbstractHMM

Model = TypeVar("Model", bound="_AbstractHMM")

_UNMARKED = ("n_features", "_found_n_features", "_found_n_trials")


def _is_fitted_attribute(name: str) -> bool:
    return name in _UNMARKED or (name.endswith("_") and "__" not in name and name != "monitor_")


def to_state(model: "_AbstractHMM") -> dict[str, Any]:
    """The constructor arguments, every attribute that ends in an underscore, and the history."""
    arguments = model.get_params(deep=False)
    scale = vars(model).get("_data_scale")
    return {
        "arguments": {
            name: value
            for name, value in arguments.items()
            if not isinstance(vars(model).get(name), Default)
        },
        "fitted": {
            name: value
            for name, value in sorted(vars(model).items())
            if _is_fitted_attribute(name) and name not in arguments
        },
        "history": np.array(getattr(model.monitor_, "history", ()), dtype=np.float64),
        "data_scale": None if scale is None else list(scale),
    }


def from_state(cls: type[Model], state: dict[str, Any]) -> Model:
    """The estimator, checked. Parameters that were never set stay unset."""
    try:
        model = cls(**state["arguments"])
        model._check_arguments()
        for name, value in state["fitted"].items():
            if not _is_fitted_attribute(name) or callable(getattr(cls, name, None)):
                raise ValueError(f"{name!r} is not a fitted attribute")
            vars(model)[name] = value
        model.monitor_ = _monitor(model, state["history"])
        if state["data_scale"] is not None:
            model._data_scale = _data_scale(*state["data_scale"])
        if "feature_names_in_" in vars(model) and np.ndim(model.feature_names_in_) != 1:
            raise ValueError("feature_names_in_ must be a list of names")
        if getattr(model, "n_features", None) is not None:
            check_integer("n_features", model.n_features, 1)
        _check_parameters(model)
    except (AttributeError, IndexError, KeyError, OverflowError, TypeError) as error:
        raise ValueError(f"the saved {cls.__name__} is malformed: {error!r}") from None
    return model


def _check_parameters(model: "_AbstractHMM") -> None:
    # Checking converts attributes, and a round trip must not change a bit of them.
    attributes = dict(vars(model))
    try:
        model._check()
    except AttributeError:  # as NotFittedError is
        if "converged_" in attributes:
            raise
    finally:
        model.__dict__ = attributes


def _monitor(model: "_AbstractHMM", history: Any) -> ConvergenceMonitor:
    if not isinstance(history, np.ndarray) or history.ndim != 1 or history.dtype != np.float64:
        raise ValueError("the history must be a vector of floats")
    monitor = ConvergenceMonitor(model.tol, model.n_iter, model.verbose)
    monitor.history.extend(history.tolist())
    monitor.iter = len(history)
    return monitor


def _data_scale(noise: Any, finest: Any, correlation: Any) -> DataScale:
    scale = DataScale(
        positive("noise", noise),
        np.asarray(finest, dtype=np.float64),
        None if correlation is None else finite("correlation", correlation),
    )
    square = scale.correlation is None or scale.correlation.shape == scale.noise.shape * 2
    same = scale.noise.ndim == 1 and scale.finest.shape == scale.noise.shape
    if not (square and same and (scale.finest > 0).all()):
        raise ValueError("the saved scale of the data is inconsistent")
    return scale
