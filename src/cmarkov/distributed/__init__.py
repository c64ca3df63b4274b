"""Fits to sequences that are spread over a Dask cluster. Needs the ``dask`` extra."""

try:
    import distributed as _distributed  # noqa: F401
except ImportError as error:
    raise ImportError("cmarkov.distributed needs Dask: pip install 'dask[distributed]'") from error

from cmarkov.distributed.chain import fit_chain
from cmarkov.distributed.hmm import fit_hmm

__all__ = ["fit_chain", "fit_hmm"]
