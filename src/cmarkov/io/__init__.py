"""Saves and loads every kind of model, in one format that holds no code."""

import os
from typing import Any

from cmarkov._archive import read_model, write_model
from cmarkov.io.registry import find_class, name_of

__all__ = ["load", "save"]


def save(model: Any, path: str | os.PathLike[str], *, compress: bool = False) -> None:
    """Write a model to ``path``, bit for bit.

    If the write fails or is interrupted, a file already there stays whole. ``compress`` makes
    the file smaller and slower to open.
    """
    if isinstance(model, str | os.PathLike):
        raise ValueError("the model comes first: save(model, path)")
    write_model(path, model, name_of, compress)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`.

    Loading runs no code from the file. A truncated, corrupt, oversized or newer file raises
    ValueError.
    """
    return read_model(path, find_class)
