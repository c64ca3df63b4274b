"""Builds the extensions. Each file in csrc/targets is compiled once per instruction set."""

import os
import platform
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")
INCLUDE_DIRS = ["csrc", "src/cmarkov/include"]
HEADERS = sorted(glob("csrc/**/*.h", recursive=True) + glob("src/cmarkov/include/*.h"))
SHARED_UTILITY = "cmarkov._native._cyutility"

GCC_FLAGS = ["-std=c11", "-O2", "-g0", "-ffp-contract=off", "-fvisibility=hidden"]
GCC_TARGET_FLAGS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mfma"]}
MSVC_FLAGS = ["/std:c11", "/fp:precise", "/utf-8"]
MSVC_TARGET_FLAGS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}


if sys.platform == "darwin":
    # A universal2 Python would compile each file for both architectures, whose kernels differ.
    os.environ["ARCHFLAGS"] = os.environ.get("ARCHFLAGS") or f"-arch {platform.machine()}"
    if os.environ["ARCHFLAGS"].count("-arch") > 1:
        sys.exit("cmarkov builds for one architecture at a time; name only one in ARCHFLAGS")


def instruction_sets(platform_name: str) -> list[str]:
    """The kernel tables that csrc/dispatch.c expects on this platform."""
    machine = os.environ["ARCHFLAGS"].strip() if sys.platform == "darwin" else platform_name
    if machine.endswith(("x86_64", "amd64")):
        return ["scalar", "avx2", "avx512"]
    if machine.endswith(("aarch64", "arm64")):
        return ["scalar", "neon"]
    return ["scalar"]


class BuildKernels(build_ext):
    """Adds the per-instruction-set objects to cmarkov.capi, the one extension that holds them."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        if msvc and not self.compiler.initialized:
            self.compiler.initialize()
        flags = MSVC_FLAGS if msvc else GCC_FLAGS

        def compile_target(job: tuple[str, str]) -> list[str]:
            source, isa = job
            # Whole-program optimisation would let AVX code leak into baseline functions.
            tuning = ["/GL-"] if msvc else ["-O3"]
            tuning += (MSVC_TARGET_FLAGS if msvc else GCC_TARGET_FLAGS).get(isa, [])
            folder = os.path.join(self.build_temp, isa)
            objects = self.compiler.object_filenames([source], output_dir=folder)
            if not self.force and not newer_group([source, "setup.py", *HEADERS], objects[0]):
                return objects
            return self.compiler.compile(
                [source],
                output_dir=folder,
                macros=[(f"CM_TARGET_{isa.upper()}", None)],
                include_dirs=INCLUDE_DIRS,
                extra_postargs=flags + tuning,
            )

        targets = sorted(glob("csrc/targets/*.c"))
        jobs = [(source, isa) for source in targets for isa in instruction_sets(self.plat_name)]
        with ThreadPoolExecutor(self.parallel) as pool:
            objects = [path for paths in pool.map(compile_target, jobs) for path in paths]
        for extension in self.extensions:
            extension.extra_compile_args = flags
            extension.libraries = [] if os.name == "nt" else ["m"]
            if extension.name == "cmarkov.capi":
                extension.extra_objects = objects
                extension.depends += targets
        super().build_extensions()


def extension(name: str, sources: list[str]) -> Extension:
    return Extension(
        name,
        sources,
        include_dirs=INCLUDE_DIRS,
        depends=list(HEADERS),
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if LIMITED_API else [],
        py_limited_api=LIMITED_API,
    )


def extensions() -> list[Extension]:
    """cmarkov.capi links csrc/*.c; _native/NAME.pyx links csrc/NAME/*.c, if there is any."""
    found = [
        extension(SHARED_UTILITY, ["build/cython/_cyutility.c"]),
        extension("cmarkov.capi", ["src/cmarkov/capi.pyx", *sorted(glob("csrc/*.c"))]),
    ]
    for wrapper in sorted(Path("src/cmarkov/_native").glob("*.pyx")):
        sources = [wrapper.as_posix(), *sorted(glob(f"csrc/{wrapper.stem}/*.c"))]
        found.append(extension(f"cmarkov._native.{wrapper.stem}", sources))
    return found


os.makedirs("build/cython", exist_ok=True)
setup(
    ext_modules=cythonize(
        extensions(),
        build_dir="build/cython",
        include_path=["src"],
        shared_utility_qualified_name=SHARED_UTILITY,
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "freethreading_compatible": True,
        },
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED_API else {},
)
