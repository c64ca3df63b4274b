"""A private DuckDB database, with a folder that holds every file it is shown."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cmarkov._threads import thread_count


class QueryError(ValueError):
    """DuckDB's complaint, in its own words."""

    @property
    def reason(self) -> str:
        return str(self).strip().splitlines()[0].split(" Error: ", 1)[-1]


def quote(text: str) -> str:
    """Text as an SQL literal."""
    return "'" + text.replace("\0", "").replace("'", "''") + "'"


class Database:
    """DuckDB would take a user's file name for a pattern or a URL, so it never sees one."""

    def __init__(self, folder: str, n_jobs: int | None) -> None:
        try:
            import duckdb
        except ImportError as error:
            raise ImportError("reading tables needs DuckDB: pip install duckdb") from error
        self._folder, self._failure = folder, duckdb.Error
        self.n_threads = thread_count(n_jobs)
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": self.path("spill"),
                "threads": self.n_threads,
            }
        )
        self.run("SET enable_progress_bar = false")

    def path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def source(self, name: str) -> str:
        """A file of the folder, as an argument of ``read_csv`` or ``read_parquet``."""
        escaped = (f"[{char}]" if char in "*?[" else char for char in self.path(name))
        return quote("".join(escaped))

    def run(self, query: str) -> None:
        with self._translated():
            self.connection.execute(query)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._translated():
            return self.connection.execute(query).fetchall()

    def arrays(self, query: str) -> list[Any]:
        """The columns of the result; masked arrays where they have nulls."""
        with self._translated():
            return list(self.connection.execute(query).fetchnumpy().values())

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (self._failure, RuntimeError) as error:
            if "interrupt" in str(error).lower()[:40]:
                raise KeyboardInterrupt from None
            raise QueryError(str(error)) from None


@contextmanager
def open_database(n_jobs: int | None) -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="cmarkov-") as folder:
        database = Database(folder, n_jobs)
        try:
            yield database
        finally:
            database.connection.interrupt()
            database.connection.close()
