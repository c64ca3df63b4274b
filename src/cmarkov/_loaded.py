"""Recognises other libraries' objects without importing them: none exists before its module does.

A module may be only half loaded, if another thread is importing it.
"""

import sys
from typing import Any


def loaded(module: str, name: str, default: Any = None) -> Any:
    return getattr(sys.modules.get(module), name, default)


def is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, loaded(module, name, ()))


def is_null(value: object) -> bool:
    """Whether this is None or pandas' NA."""
    return value is None or value is loaded("pandas", "NA")


def is_sparse(value: object) -> bool:
    """Whether this is a SciPy sparse matrix or array."""
    if not hasattr(value, "tocsr"):
        return False
    issparse = loaded("scipy.sparse", "issparse")
    return issparse is not None and bool(issparse(value))
