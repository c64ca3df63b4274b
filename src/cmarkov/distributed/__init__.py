"""Fits to sequences that are spread over a Dask cluster. Needs the ``dask`` extra."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cmarkov.distributed.chain import fit_chain
    from cmarkov.distributed.hmm import fit_hmm

__all__ = ["fit_chain", "fit_hmm"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'cmarkov.distributed' has no attribute {name!r}")
    if find_spec("distributed") is None:
        raise ImportError(f"{name} needs Dask: pip install 'dask[distributed]'")
    return getattr(import_module(f"cmarkov.distributed.{name.removeprefix('fit_')}"), name)
