"""What this installation runs on."""

from importlib.metadata import version

from cmarkov import __version__, capi
from cmarkov._threads import thread_count


def show_config() -> None:
    """Print the version, the instruction set and the number of threads in use."""
    print(f"cmarkov {__version__} (NumPy {version('numpy')}, SciPy {version('scipy')})")
    print(f"instruction set: {capi.active_isa()} (supported: {', '.join(capi.supported_isas())})")
    print(f"threads: {thread_count(None)}")
