"""The ``cmarkov`` command.

Each module in `GROUPS` has ``register(subparsers)``, which adds its commands and gives each a
``run`` default that takes the parsed arguments. Those modules import NumPy and the models only
inside ``run``, so that start-up is quick. A command reports bad input by raising ValueError or
OSError, and writes through `cmarkov.cli.streams.open_output`.
"""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from cmarkov import __version__

# Each module with its commands, in the order of the help text.
GROUPS = {
    "table_commands": ("fit", "decode", "score", "diagnose", "chain", "ctmc"),
    "segmentation": ("segment", "train-segmenter", "evaluate"),
}

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


class Parser(argparse.ArgumentParser):
    """Reports a wrong argument in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(MISUSED, f"{self.prog}: {message} (see {self.prog} --help)\n")


def build_parser(command: str | None = None) -> Parser:
    """The parser of every command, or to save time only of the group that has this one."""
    parser = Parser(prog="cmarkov", description="Markov models and Chinese word segmentation.")
    parser.add_argument("--version", action="version", version=f"cmarkov {__version__}")
    subparsers = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    for group in [name for name, commands in GROUPS.items() if command in commands] or GROUPS:
        import_module(f"cmarkov.cli.{group}").register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    arguments = build_parser(*argv[:1]).parse_args(argv)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()  # the reader has all it wanted
    except KeyboardInterrupt:
        return INTERRUPTED
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print(f"cmarkov {arguments.command}: {_one_line(error)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return FAILED
    return 0


def run_process() -> int:
    """`main`, in a process that ends with it."""
    # Searching the imported modules for garbage would take a sixth of a short command.
    gc.set_threshold(200_000)
    # Without this, print() would send the notes for a closed standard error to standard output.
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    try:
        return main()
    finally:
        gc.freeze()


def _discard_output() -> None:
    """Keeps Python from failing again when it flushes standard output at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "not enough memory"
    return " ".join(str(error).splitlines())
