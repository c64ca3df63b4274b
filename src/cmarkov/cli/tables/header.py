"""Finds the columns that the user named, and with them the header of a text table."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from cmarkov.chain.labels import preview

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 100
_SAMPLE_SIZE = 1 << 16
LOOKS_NUMERIC = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?\s*", re.IGNORECASE)


class Header(NamedTuple):
    separator: str
    cells: list[str]
    first_line: int
    last_line: int
    below: list[list[str]]  #: a sample of the rows that follow

    @property
    def names(self) -> list[str]:
        """The cells up to the last that holds a name."""
        width = max(at for at, cell in enumerate(self.cells) if cell.strip()) + 1
        return [cell.strip() for cell in self.cells[:width]]


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def column_finder(file: str, names: Sequence[str]) -> Callable[[str], int]:
    """From a name to its position. Letter case and spaces count only if they tell two apart."""
    alike = defaultdict(list)
    for at, name in enumerate(names):
        alike[fold(name)].append(at)
    return lambda wanted: _one_column(file, names, wanted, alike[fold(wanted)])


def _one_column(file: str, names: Sequence[str], wanted: str, alike: list[int]) -> int:
    found = [at for at in alike if names[at] == wanted] or alike
    if not found:
        hint = ". Put spaces, not commas, between names" * ("," in wanted)
        raise ValueError(f"{file} has no column {wanted!r}; it has {preview(names, 30)}{hint}")
    if len(found) > 1:
        raise ValueError(
            f"{file}: columns {found[0] + 1} and {found[1] + 1} are both called {wanted!r}; "
            "rename one"
        )
    return found[0]


def find_header(file: str, head: str, wanted: Sequence[str]) -> Header:
    """The first row with every wanted name, or failing that the row that comes closest.

    A ragged or narrow table can mislead about its separator, so the names have the last word.
    """
    keys = {fold(name) for name in wanted}
    closest: tuple[tuple[int, bool], Header] | None = None
    for separator in sorted(SEPARATORS, key=lambda each: _evenness(head, each), reverse=True):
        for header in _candidates(head, separator):
            if len(header.cells) == 1 and _is_unsplit(head, header):
                continue
            matches = len(keys.intersection(map(fold, header.cells)))
            if matches == len(keys):
                return header
            rank = matches, _filled(header.cells) > 1
            if closest is None or rank > closest[0]:
                closest = rank, header
    if closest is None:
        problem = f"has no header among its first {MAX_TITLE_ROWS} rows"
        raise ValueError(f"{file} {problem if head.strip() else 'is empty'}")
    return closest[1]


def _evenness(head: str, separator: str) -> tuple[int, int]:
    """How many of the first rows a separator cuts into as many cells, and into how many."""
    if separator not in (sample := head[:_SAMPLE_SIZE]):
        return 0, 0
    widths = Counter(map(len, islice(sample_rows(sample, separator), 2 * MAX_TITLE_ROWS)))
    return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))


def sample_rows(text: str, separator: str) -> Any:
    """A forgiving reader, for text whose separator may be another."""
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _is_unsplit(head: str, header: Header) -> bool:
    """Whether a lone cell is really several names, cut at the wrong separator."""
    line = head.split("\n", header.first_line)[header.first_line - 1]
    return not line.startswith('"') and re.search(r"[,;\t|]\S", line) is not None


def _candidates(head: str, separator: str) -> Iterator[Header]:
    """The rows that could be the header, the likeliest first."""
    reader = sample_rows(head, separator)
    records = [(cells, reader.line_num) for cells in islice(reader, 2 * MAX_TITLE_ROWS)]
    rows = [cells for cells, _ in records]
    narrow = []
    for at, (cells, line) in enumerate(records[:MAX_TITLE_ROWS]):
        if _filled(cells) and _could_head(rows, at):
            first = records[at - 1][1] + 1 if at else 1
            header = Header(separator, cells, first, line, rows[at + 1 :])
            # A title that is just a column's name must not win over the wider row below it.
            if len(header.names) == 1:
                narrow.append(header)
            else:
                yield header
    yield from narrow


def _could_head(rows: list[list[str]], at: int) -> bool:
    """False for a row of data, in which a value may happen to equal a wanted name."""
    if all(_filled(row) < _filled(rows[at]) for row in rows[:at]):
        return True
    heads_figures = any(map(_has_figures, rows[at + 1 : at + 2]))
    return not _has_figures(rows[at]) and (heads_figures or not _filled(rows[at - 1]))


def _has_figures(cells: list[str]) -> bool:
    return any(map(LOOKS_NUMERIC.match, cells))


def _filled(cells: list[str]) -> int:
    return len(list(filter(str.strip, cells)))
