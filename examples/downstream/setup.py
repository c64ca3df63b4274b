from Cython.Build import cythonize
from setuptools import Extension, setup

import cmarkov

setup(
    py_modules=[],
    ext_modules=[
        *cythonize("student_hmm.pyx", build_dir="build", language_level=3),
        Extension("machine_uptime", ["machine_uptime.c"], include_dirs=[cmarkov.get_include()]),
    ],
)
