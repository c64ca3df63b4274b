"""Where this installation is, and what it runs on."""

from importlib.metadata import version
from pathlib import Path

from cmarkov import __version__, capi
from cmarkov._threads import thread_count


def show_config() -> None:
    """Print the version, the instruction set and the number of threads in use."""
    print(f"cmarkov {__version__} (NumPy {version('numpy')}, SciPy {version('scipy')})")
    print(f"instruction set: {capi.active_isa()} (supported: {', '.join(capi.supported_isas())})")
    print(f"threads: {thread_count(None)}")


def get_include() -> str:
    """The folder that holds ``cmarkov.h``, for the include path of a C or C++ extension."""
    return str(Path(__file__).with_name("include"))
