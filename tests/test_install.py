"""What a wheel must hold, and what importing it must not do."""

import pkgutil
import subprocess
import sys
import sysconfig
from importlib.resources import files

import pytest

from cmarkov import _native


@pytest.mark.parametrize(
    "name", ["py.typed", "__init__.pxd", "capi.pxd", "capi.pyi", "include/cmarkov.h"]
)
def test_files_for_compilers_and_type_checkers_are_installed(name):
    assert files("cmarkov").joinpath(name).is_file()


def test_every_compiled_module_imports_and_leaves_the_gil_alone():
    names = [module.name for module in pkgutil.iter_modules(_native.__path__)]
    stubs = [file.name[:-4] for file in files(_native).iterdir() if file.name.endswith(".pyi")]
    assert {name for name in names if name[0] != "_"} == set(stubs)
    code = "import sys, " + ", ".join(f"cmarkov._native.{name}" for name in stubs)
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        code += "; assert not sys._is_gil_enabled()"
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
