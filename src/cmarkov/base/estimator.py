"""Constructor arguments, and scikit-learn's protocol for them without scikit-learn."""

import _thread
import functools
import numbers
from typing import Any, Self

import numpy as np

from cmarkov._loaded import loaded
from cmarkov._native.arguments import Inferred as Inferred
from cmarkov._native.arguments import Monitored as Monitored
from cmarkov._native.arguments import Scaled as Scaled
from cmarkov._native.arguments import check_integer as check_integer
from cmarkov._typing import Random, Seed


class Default(float):
    """A default that is scaled to the data. The same number passed explicitly is not."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Default({float(self)})"


class NotFittedError(ValueError, AttributeError):
    """A parameter has been neither fitted nor set."""


def not_fitted(model: object, name: str) -> Exception:
    """scikit-learn's own error if it is in use, since that is what its users catch."""
    error: type[Exception] = loaded("sklearn.exceptions", "NotFittedError", NotFittedError)
    return error(f"this {type(model).__name__} is not fitted: call fit, or set {name}")


def as_random(seed: Seed) -> Random:
    """A RandomState for an integer, NumPy's global one for None, or the generator itself."""
    if seed is None or seed is np.random:  # type: ignore[comparison-overlap]
        return np.random.mtrand._rand
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        return seed
    if isinstance(seed, numbers.Integral) and 0 <= seed < 2**32:
        return np.random.RandomState(seed)
    raise ValueError(
        "random_state must be None, an integer from 0 to 2**32 - 1, a RandomState or a "
        f"Generator, not {seed!r}"
    )


_borrowed = _thread._local()


def borrowed_random(seed: Seed) -> Random:
    """As `as_random`, but only until this thread's next call: reseeding is far quicker."""
    if type(seed) is not int or not 0 <= seed < 2**32:
        return as_random(seed)
    if not hasattr(_borrowed, "random"):
        _borrowed.random = np.random.RandomState()
    random: np.random.RandomState = _borrowed.random
    random.seed(seed)
    return random


@functools.lru_cache(maxsize=64)
def constructor_defaults(constructor: Any) -> dict[str, Any]:
    import inspect

    parameters = list(inspect.signature(constructor).parameters.values())[1:]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {each.name: each.default for each in parameters if each.kind not in variadic}


class Estimator:
    """Works with scikit-learn's ``clone``, pipelines and searches."""

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(constructor_defaults(cls.__init__))

    def _given(self, name: str) -> Any:
        """A constructor argument as it was passed."""
        if isinstance(getattr(type(self), name, None), Inferred):
            return vars(self).get(name)
        value = getattr(self, name)
        return None if isinstance(value, Default) else value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor arguments; if ``deep``, also those of any that is an estimator."""
        params = {name: self._given(name) for name in self._get_param_names()}
        for name, value in list(params.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{key}": item for key, item in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments and return the estimator."""
        names = self._get_param_names()
        for key in params:
            if key.partition("__")[0] not in names:
                raise ValueError(
                    f"Invalid parameter {key!r} for {type(self).__name__}; it has {names}"
                )
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        defaults = constructor_defaults(type(self).__init__)
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params(deep=False).items()
            if repr(value) != repr(defaults.get(name))
            and not (value is None and isinstance(defaults.get(name), Default))
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from importlib import import_module

        tags = import_module("sklearn.utils")
        return tags.Tags(
            estimator_type=None,
            target_tags=tags.TargetTags(required=False),
            input_tags=tags.InputTags(allow_nan=True),
        )
