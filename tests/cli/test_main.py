import os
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


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize(("rest", "status"), [("<&-", 0), ("</dev/null >&-", 0), ("none 2>&-", 1)])
def test_closed_standard_streams(rest, status):
    command = ["sh", "-c", f'"$0" -m cmarkov segment {rest}', sys.executable]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, b"", b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_full_disk_is_named(run, write, monkeypatch):
    name = write("s\na\nb\na\n")
    for command in ("segment", "chain --state s", "train-segmenter --format frequencies"):
        assert "/dev/full: No space" in run.error(f"{command} -o /dev/full", name)
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert "standard output: No space" in run.error("chain --state s", name)
