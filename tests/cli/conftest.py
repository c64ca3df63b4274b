import json
from pathlib import Path

import pytest

from cmarkov.cli import main


class Commands:
    """Runs ``cmarkov`` in this process. A command is words, or a list of arguments."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.notes = ""

    def _call(self, command, more):
        words = command.split() if isinstance(command, str) else command
        try:
            status = main([*map(str, words), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        output, self.notes = self._capsys.readouterr()
        return status, output

    def __call__(self, command, *more):
        status, output = self._call(command, more)
        assert status == 0, self.notes
        return output

    def json(self, command, *more):
        return json.loads(self(command, *more, "--json"), parse_constant=pytest.fail)

    def error(self, command, *more):
        status, output = self._call(command, more)
        assert status != 0 and not output
        assert len(self.notes.splitlines()) == 1, self.notes
        return self.notes


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Commands(capsys)


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        Path(tmp_path, name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write
