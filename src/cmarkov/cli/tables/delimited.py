"""CSV and TSV files. DuckDB parses a copy of the rows, in UTF-8 with one kind of line end."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO

import numpy as np

from cmarkov.cli.tables.database import QueryError, quote
from cmarkov.cli.tables.header import SEPARATORS, find_header
from cmarkov.cli.tables.numbers import may_group_with_points
from cmarkov.cli.tables.strays import SUMMARY_ADVICE, summaries, unit_in
from cmarkov.cli.tables.table import Table
from cmarkov.segment.textfile import read_blocks

MAX_LINE_BYTES = 2_000_000
_HEAD_SIZE, _SNIFFED_LINES = 1 << 20, 200
_SPACES = " \t\xa0"
_UNUSED = "\x1f"
_BLANK, _SHORT, _LONG, _HEADER = 1, 2, 3, 4


class DelimitedTable(Table):
    def load(self, file: IO[bytes], wanted: Sequence[str], whole: bool) -> None:
        csv.field_size_limit(MAX_LINE_BYTES + _HEAD_SIZE)
        blocks, head = self._blocks(file), ""
        for block in blocks:
            head += block
            if len(head) >= _HEAD_SIZE:
                break
        self.needs_mark = (
            head.startswith("\ufeff") or codecs.lookup(self.options.encoding).name != "utf-8"
        )
        head = head.lstrip("\ufeff")
        if "\0" in head:
            line = head.count("\n", 0, head.index("\0")) + 1
            raise ValueError(
                f"{self.name}, line {line}: a NUL character is not text; if the file is UTF-16, "
                "give --encoding utf-16"
            )
        header = self._header = find_header(self.name, head, self._sniff(head), wanted)
        self.names, self.separator = header.names, header.separator
        self.types = ["VARCHAR"] * len(self.names)
        columns = self._chosen(wanted, whole)
        # With no separator in the header, a comma below it belongs to the value.
        self._delimiter = header.separator if len(header.cells) > 1 else _UNUSED
        self.doubts_point = self._delimiter == ";" or may_group_with_points(header.below)
        if "".join(head.split("\n", header.first_line - 1)[:-1]).strip(SEPARATORS):
            self.note(f"the header is on line {header.first_line}; the lines above it are skipped")
        self._copy(chain(["".join(head.split("\n", header.last_line)[header.last_line :])], blocks))
        self._parse(columns)
        self._check_quotes()
        self._check_rows()
        self._count_rows()
        if not self.options.all_rows:
            self._check_strays(list(map(self.column, wanted)))

    def places(self, rows: Sequence[int]) -> list[str]:
        lines, last = dict.fromkeys(rows, 0), max(rows)
        for row, (line, _) in enumerate(self._records()):
            if row in lines:
                lines[row] = line
            if row == last:
                break
        return [f"line {lines[row]}" for row in rows]

    def _blocks(self, file: IO[bytes]) -> Iterator[str]:
        try:
            yield from read_blocks(file, self.options.encoding, 1 << 18)
        except ValueError as error:
            if not (found := re.search(r", line \d+: the text is not [^;]+", str(error))):
                raise
            raise ValueError(
                f"{self.name}{found[0]}; give its encoding, such as cp1252, utf-16 or gbk, with "
                "--encoding"
            ) from None

    def _sniff(self, head: str) -> str:
        """The separator alone: left to find the header, DuckDB skips ragged rows as titles."""
        with open(self.database.path("head.csv"), "w", encoding="utf-8", newline="") as sample:
            sample.write("\n".join(head[: 1 << 16].split("\n")[:_SNIFFED_LINES]))
        try:
            found = self.database.rows(
                f"SELECT Delimiter FROM sniff_csv({self.database.source('head.csv')}, "
                "all_varchar=true, header=false, quote='\"', escape='\"', comment='', skip=0, "
                "new_line='\\n', null_padding=true, buffer_size=300000, max_line_size=290000)"
            )[0][0]
        except QueryError:
            return ","
        return str(found) if found in tuple(SEPARATORS) else ","

    def _copy(self, blocks: Iterator[str]) -> None:
        self._has_quotes, self._tail = False, ""
        with open(self.database.path("rows.csv"), "w", encoding="utf-8", newline="") as copy:
            copy.write("rows\n")  # so that the file is never empty
            for block in blocks:
                copy.write(block)
                self._has_quotes |= '"' in block
                if block.strip(f"\n{SEPARATORS}{_SPACES}"):
                    self._tail = self._tail[-4096:] + block[-(1 << 16) :]

    def _parse(self, columns: list[int]) -> None:
        """Load the cells, and mark each row that is not plain data."""
        width = len(self.names)
        if self._delimiter == _UNUSED:
            n_cells, nulls = 1, "allow_quoted_nulls=false"
            fault = f"WHEN c0 IS NULL OR (c0 <> '' AND {self._is_blank('c0')}) THEN {_BLANK}"
        else:
            # No cell is null but those that pad a short row.
            n_cells, nulls = len(self._header.cells) + 1, f"nullstr={quote(_UNUSED)}"
            cells = [f"c{at}" for at in range(n_cells)]
            everything, beyond = (f"concat({', '.join(part)})" for part in (cells, cells[width:]))
            # Files joined end to end keep their byte order marks. The quick test comes first.
            repeats = (
                f"lower(trim(c{at}, chr(65279) || ' \"')) = lower({quote(name)})"
                for at, name in enumerate(self.names)
            )
            sizes = [len(cell.encode()) for cell in self._header.cells]
            sized = " AND ".join(f"strlen(c{at}) = {sizes[at]}" for at in range(1, len(sizes))[:3])
            fault = (
                f"WHEN c0 >= '!' AND c{width - 1} IS NOT NULL AND c{width} IS NULL "
                f"AND strlen(c1) <> {sizes[1]} THEN 0 "  # nearly every row, settled at once
                f"WHEN c0 < '!' AND {self._is_blank(everything)} THEN {_BLANK} "
                f"WHEN c{width - 1} IS NULL THEN {_SHORT} "
                f"WHEN c{width} IS NOT NULL AND NOT {self._is_blank(beyond)} THEN {_LONG} "
                f"WHEN {sized} THEN CASE WHEN {' AND '.join(repeats)} THEN {_HEADER} ELSE 0 END"
            )
        schema = ", ".join(f"c{at}: 'VARCHAR'" for at in range(n_cells))
        query = (
            f"CREATE TEMP TABLE cells AS SELECT {', '.join(f'c{at}' for at in columns)}, "
            f"(CASE {fault} ELSE 0 END)::TINYINT AS fault "
            f"FROM read_csv({self.database.source('rows.csv')}, auto_detect=false, header=false, "
            f"skip=1, delim={quote(self._delimiter)}, quote='\"', escape='\"', new_line='\\n', "
            f"columns={{{schema}}}, {nulls}, null_padding=true, strict_mode=true, "
            f"hive_partitioning=false, max_line_size={MAX_LINE_BYTES}, parallel="
        )
        # Only one thread can follow a line break inside quotes.
        for parallel in ("true", "false")[: 1 + self._has_quotes]:
            try:
                return self.database.run(f"{query}{parallel})")
            except QueryError as error:
                failure = error
        raise self._malformed(failure)

    @staticmethod
    def _is_blank(text: str) -> str:
        return f"trim({text}, ' ' || chr(9)) = ''"

    def _malformed(self, error: QueryError) -> ValueError:
        """DuckDB counts records, not lines, so the place is found again here."""
        for line, cells in self._records(strict=True):
            if len(cells) > len(self._header.cells) + 1:
                return self._wrong_width(f"line {line}", "more")
            if sum(len(cell.encode()) + 1 for cell in cells) > MAX_LINE_BYTES:
                return ValueError(f"{self.name}, line {line}: a row may have at most 2 MB")
        return ValueError(f"{self.name} cannot be read as a table: {error.reason}")

    def _wrong_width(self, place: str, how: str) -> ValueError:
        advice = "put quotes round a value that holds the separator, and name every column"
        return ValueError(
            f"{self.name}, {place}: this row has {how} cells than the header's {len(self.names)}; "
            + (advice if how == "more" else "complete it, or delete it if it is not data")
        )

    def _check_rows(self) -> None:
        rows, faults = self.database.arrays("SELECT rowid, fault FROM cells WHERE fault > 0")
        rows, faults = np.sort(rows), faults[rows.argsort()]
        for at in np.flatnonzero(faults != _BLANK)[:1]:
            place = self.places([int(rows[at] - at)])[0]
            if faults[at] == _HEADER:
                raise ValueError(f"{self.name}, {place}: the header is repeated; delete this row")
            raise self._wrong_width(place, "fewer" if faults[at] == _SHORT else "more")
        if len(rows):
            self.database.run("DELETE FROM cells WHERE fault > 0")
            kept = self.database.rows("SELECT count(*) FROM cells")[0][0]
            if inner := int(np.count_nonzero(rows - np.arange(len(rows)) < kept)):
                self.note(
                    f"skipped {inner:,} blank row{'s' * (inner > 1)}; write NA for a missing value"
                )

    def _check_quotes(self) -> None:
        """After a quote that is never closed, DuckDB may drop the rest of the file unasked."""
        if not self._has_quotes:
            return
        loaded, blank, short = self.database.rows(
            f"SELECT count(*), countif(fault = {_BLANK}), countif(fault = {_SHORT}) FROM cells"
        )[0]
        with open(self.database.path("rows.csv"), "rb") as copy:
            blocks = iter(lambda: copy.read(1 << 20), b"")
            line_ends = sum(
                np.count_nonzero(np.frombuffer(block, np.uint8) == 10) for block in blocks
            )
        if not short and loaded == line_ends - self._tail.endswith("\n"):
            return
        loaded -= blank or 0
        if loaded != (found := sum(1 for _ in self._records(strict=True))):
            raise ValueError(
                f"{self.name}: its quotation marks leave it unclear whether it has {loaded:,} or "
                f"{found:,} rows"
            )

    def _check_strays(self, used: list[int]) -> None:
        lines = self._tail.rstrip(f"\n{SEPARATORS}{_SPACES}").count("\n") + 1
        last = self._tail.split("\n")[:lines][-_SNIFFED_LINES:]
        # The tail may start inside quotes, so each line is read alone.
        cells = (
            csv.reader([line], delimiter=self._delimiter, skipinitialspace=True) for line in last
        )
        head, tail = (
            [row for row in rows if any(map(str.strip, row))]
            for rows in (self._header.below, chain.from_iterable(cells))
        )
        if (unit := unit_in(head, used, self.options.missing)) is not None:
            raise ValueError(
                f"{self.name}, {self.places([0])[0]}: {unit!r:.40} looks like a unit; "
                + SUMMARY_ADVICE
            )
        for summary in summaries(head, tail, used):
            for line in (line for line, row in self._records() if row == summary):
                shown = " ".join(" ".join(summary).split())
                raise ValueError(
                    f"{self.name}, line {line}: the row {f'{shown:.40}'!r} looks like a summary "
                    f"or a footnote; {SUMMARY_ADVICE}"
                )

    def _records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The first line and the cells of each row. This is slow, so clean files avoid it."""
        with open(self.database.path("rows.csv"), encoding="utf-8", newline="\n") as copy:
            next(copy)
            is_single = self._delimiter == _UNUSED
            reader = csv.reader(
                copy, delimiter=self._delimiter, skipinitialspace=not is_single, strict=strict
            )
            line = start = self._header.last_line + 1
            try:
                for cells in reader:
                    if "".join(cells).strip(" \t") or (is_single and cells == [""]):
                        yield line, cells
                    line = start + reader.line_num
            except csv.Error:
                raise ValueError(
                    f"{self.name}, line {line}: a quotation mark is not closed where its cell "
                    'ends; inside a quoted cell, write it twice ("")'
                ) from None
