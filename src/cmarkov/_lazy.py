"""Lets a package load its names on first use, so that one part does not pay for the others."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(
    names: dict[str, Any], homes: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """``__getattr__`` and ``__dir__`` for the package whose globals are ``names``.

    ``homes`` gives the submodule of each name. A name that is its own home is that submodule.
    """
    package = names["__name__"]

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = import_module(f"{package}.{homes[name]}")
        names[name] = home if homes[name] == name else getattr(home, name)
        return names[name]

    return find, lambda: sorted({*names, *homes})
