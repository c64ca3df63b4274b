"""Type aliases shared by the package."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

FloatArray: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
IntArray: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
BoolArray: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Buffer: TypeAlias = Array | memoryview

# Naming these at run time would import numpy.random and numpy.typing, which is slow.
if TYPE_CHECKING:
    from numpy.typing import ArrayLike as ArrayLike

    Random: TypeAlias = np.random.Generator | np.random.RandomState
    Seed: TypeAlias = int | Random | None
else:
    ArrayLike = Random = Seed = Any
