"""A command's results. No file is replaced until all of them are ready."""

import argparse
import errno
import io
import logging
import os
import re
import shutil
import stat
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from cmarkov._atomic import atomic_write
from cmarkov.cli.streams import blaming, open_output
from cmarkov.cli.tables.figures import as_json

PLOT_FORMATS = ("png", "svg", "pdf")
_TABLE_FORMATS = ("csv", "tsv", "parquet")
_OTHER_FORMATS = ("xlsx", "xls", "ods", "json", "html", "gz", *PLOT_FORMATS)
_NO_GLYPH = "Matplotlib's font lacks some letters of the plot; set font.family in matplotlibrc"
_OUTPUT_OPTIONS = ("output", "plot", "remaining_life")


class Results:
    """Drafts in a private folder, and the text for standard output."""

    def __init__(self, options: argparse.Namespace, folder: str) -> None:
        self._options, self._folder = options, folder
        self._drafts: dict[str, str] = {}
        self._text: list[str] = []

    @contextmanager
    def draft(self, path: str) -> Iterator[str]:
        """Where to write what will become ``path``, or standard output if that is "-"."""
        with blaming(f"the draft of {path} in {os.path.dirname(self._folder)} (TMPDIR)"):
            yield self._drafts.setdefault(path, os.path.join(self._folder, f"{len(self._drafts)}"))

    def save(self, model: Any) -> None:
        if self._options.output is not None:
            from cmarkov.io import save

            with self.draft(self._options.output) as draft:
                save(model, draft)

    def report(self, text: Callable[[], str], figures: Callable[[], dict[str, Any]]) -> None:
        if self._options.json:
            self._text = [*as_json(figures()), "\n"]
        else:
            self._text = [f"{_harmless(line)}\n" for line in text().split("\n")]

    @contextmanager
    def figure(self, width: float, height: float) -> Iterator[Any]:
        """A Matplotlib figure for ``--plot``. It needs no display."""
        from matplotlib.figure import Figure

        figure, path = Figure(figsize=(width, height), layout="constrained"), self._options.plot
        yield figure
        with self.draft(path) as draft:
            figure.savefig(draft, format=_extension(path), dpi=150)

    def publish(self) -> None:
        closed: BrokenPipeError | None = None
        with ExitStack() as stack:
            for path, draft in self._drafts.items():
                if path != "-":
                    stack.enter_context(blaming(path))
                    file = stack.enter_context(atomic_write(path))
                    _copy(draft, file)
            try:
                with open_output(None) as output:
                    if "-" in self._drafts:
                        _copy(self._drafts["-"], output.buffer)  # type: ignore[attr-defined]
                    else:
                        output.writelines(self._text)
            except BrokenPipeError as error:  # the files are still wanted
                closed = error
        if closed is not None:
            raise closed


@contextmanager
def open_results(options: argparse.Namespace) -> Iterator[Results]:
    """Checks the output paths before the work, and publishes the results after it."""
    options.notes = []
    _check_paths(options)
    if options.plot is not None:
        if _extension(options.plot) not in PLOT_FORMATS:
            raise ValueError(f"--plot {options.plot}: the name must end in .png, .svg or .pdf")
        try:
            import matplotlib  # noqa: F401
        except ImportError as error:
            raise ImportError("--plot needs Matplotlib: pip install matplotlib") from error
    with tempfile.TemporaryDirectory(prefix="cmarkov-") as folder, _collected(options.notes):
        results = Results(options, folder)
        yield results
        results.publish()
    for note in () if options.quiet else dict.fromkeys(options.notes):
        print(f"cmarkov {options.command}: note: {_harmless(note)}", file=sys.stderr)


@contextmanager
def _collected(notes: list[str]) -> Iterator[None]:
    """Turn the library's warnings into notes, so that an error stays one line."""
    log, logger = io.StringIO(), logging.getLogger("cmarkov")
    logger.addHandler(handler := logging.StreamHandler(log))
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    finally:
        logger.removeHandler(handler)
    # Every start of a fit may log the same thing with other figures.
    notes += {re.sub(r"[\d.-]+", "", line): line for line in log.getvalue().splitlines()}.values()
    for text in (str(warning.message) for warning in caught):
        notes.append(_NO_GLYPH if text.startswith("Glyph") else text)


def lines(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A table for the terminal."""
    from cmarkov.chain.summary import align

    return "\n".join(align([[*map(_harmless, row)] for row in rows], left))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _harmless(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _copy(draft: str, file: Any) -> None:
    with open(draft, "rb") as source:
        shutil.copyfileobj(source, file, 1 << 20)
    file.flush()


def _extension(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _check_paths(options: argparse.Namespace) -> None:
    taken = {
        _identity(path): "an input"
        for path in (options.file, getattr(options, "model", None))
        if path is not None
    }
    for name in _OUTPUT_OPTIONS:
        path, flag = getattr(options, name, None), f"--{name.replace('_', '-')}"
        if path == "-" and name == "output" and options.command in ("decode", "score"):
            if options.json:
                raise ValueError("--json and --output - cannot share standard output")
            continue
        if path in ("-", ""):
            raise ValueError(f"{flag} needs the name of a file")
        if path is None:
            continue
        if os.path.isdir(path):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        if not os.path.exists(path) and not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise FileNotFoundError(errno.ENOENT, "its folder does not exist", path)
        if (identity := _identity(path)) in taken:
            raise ValueError(
                f"{flag} {path} would overwrite {taken[identity]}; choose another name"
            )
        taken[identity] = f"the file of {flag}"
    is_table = options.command in ("decode", "score")
    _check_format("--output", getattr(options, "output", None), is_table)
    _check_format("--remaining-life", getattr(options, "remaining_life", None), is_table=True)


def _check_format(flag: str, path: str | None, is_table: bool) -> None:
    if _extension(path or "") in _OTHER_FORMATS + _TABLE_FORMATS * (not is_table):
        kind, ends = ("table", ".csv, .tsv or .parquet") if is_table else ("model", ".cmarkov")
        raise ValueError(f"{flag} {path} would hold a {kind}: end its name in {ends}")


def _identity(path: str) -> object:
    """Equal for two names of one file. Devices and pipes have nothing to overwrite."""
    with suppress(OSError, ValueError):
        found = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)
        return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else object()
    return os.path.normcase(os.path.realpath(path))
