import subprocess
import sys

import pytest

import cmarkov
from cmarkov.cli.streams import open_output


def test_version_needs_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "cmarkov", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"cmarkov {cmarkov.__version__}\n"
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("arguments", [[], ["unheard-of"]])
def test_misuse_is_one_line(arguments):
    command = [sys.executable, "-m", "cmarkov", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1


def test_output_is_replaced_only_on_success(tmp_path):
    path = tmp_path / "out.txt"
    with open_output(str(path)) as file:
        file.write("旧\n")
    with pytest.raises(ValueError, match="late"), open_output(str(path)) as file:
        file.write("新\n")
        raise ValueError("late")
    assert path.read_bytes() == "旧\n".encode()
    assert list(tmp_path.iterdir()) == [path]
