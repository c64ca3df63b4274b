import os
import subprocess
import sys

import pytest

import cmarkov
from cmarkov._atomic import atomic_write

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    return path


def write_in_child(path, setup, body):
    code = (
        f"import os, sys\nfrom cmarkov._atomic import atomic_write\n{setup}\n"
        f"with atomic_write(sys.argv[1]) as file:\n    {body}"
    )
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)


def test_an_interrupt_leaves_the_old_file_and_no_draft(old):
    with pytest.raises(KeyboardInterrupt), atomic_write(old) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert old.read_text() == "old"
    assert os.listdir(old.parent) == ["model"]


def test_sudden_death_leaves_the_old_file(old):
    assert write_in_child(old, "", "file.write(b'new'); file.flush(); os._exit(9)").returncode == 9
    assert old.read_text() == "old"


@posix
def test_running_out_of_space_leaves_the_old_file(old):
    setup = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert "OSError" in write_in_child(old, setup, "file.write(bytes(1000))").stderr
    assert old.read_text() == "old"
    assert os.listdir(old.parent) == ["model"]


@posix
def test_links_and_permissions_survive(old):
    old.chmod(0o640)
    link = old.with_name("link")
    link.symlink_to(old)
    with atomic_write(link, "w", encoding="utf-8") as file:
        file.write("né")
    assert link.is_symlink()
    assert old.read_bytes() == "né".encode()
    assert old.stat().st_mode & 0o777 == 0o640


def test_a_new_file_gets_the_usual_permissions(old):
    with atomic_write(old.with_name("new")):
        pass
    assert old.with_name("new").stat().st_mode == old.stat().st_mode


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.*model"):
        atomic_write(tmp_path / "absent" / "model").__enter__()


@posix
@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["full", "killed"])
def test_a_save_cut_short_leaves_the_old_model(handler, tmp_path):
    path = tmp_path / "model"
    cmarkov.save(cmarkov.MarkovChain([[1.0]], ["old"]), path)
    # Passing the size limit fails the write, or with the default handler kills the process.
    code = (
        "import cmarkov, numpy, resource, signal, sys\n"
        "chain, save = cmarkov.MarkovChain(numpy.eye(300)), cmarkov.save\n"
        f"signal.signal(signal.SIGXFSZ, signal.{handler})\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))\n"
        "save(chain, sys.argv[1])"
    )
    child = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert child.returncode < 0 if handler == "SIG_DFL" else "OSError" in child.stderr
    assert cmarkov.load(path).states == ["old"]


@posix
def test_redirected_standard_output_keeps_what_it_held(old):
    code = "import cmarkov._atomic as a\nwith a.atomic_write('/dev/stdout') as f: f.write(b'+')"
    with old.open("a") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
        log.write("later")
    assert old.read_text() == "old+later"
