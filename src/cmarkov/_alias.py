"""Makes ``import hmmlearn`` give cmarkov."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_MODULES = ("_hmmc", "_kl_divergence", "_utils", "base", "hmm", "stats", "utils", "vhmm")


def install_as_hmmlearn() -> None:
    """Make later imports of hmmlearn, in this process, give cmarkov's modules.

    Third-party code then runs unchanged, and models that hmmlearn 0.3.3 pickled load as cmarkov's.
    Call it before importing that code: names already imported from hmmlearn stay as they are.
    """
    modules = {name: import_module(f"cmarkov.{name}") for name in _MODULES}
    package = ModuleType("hmmlearn", "cmarkov, under hmmlearn's name.")
    package.__spec__ = ModuleSpec("hmmlearn", None, is_package=True)
    vars(package).update(modules, __path__=[], __package__="hmmlearn", __version__="0.3.3")
    for name in [name for name in sys.modules if name.startswith("hmmlearn.")]:
        del sys.modules[name]
    sys.modules["hmmlearn"] = package
    sys.modules.update({f"hmmlearn.{name}": module for name, module in modules.items()})
