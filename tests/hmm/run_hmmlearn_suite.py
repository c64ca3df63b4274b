"""Runs the tests that are installed with hmmlearn against cmarkov, and saves their outcomes.

Usage: python run_hmmlearn_suite.py OUTCOMES.json [pytest options]
"""

import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest

import cmarkov


class Outcomes(dict):
    __hash__ = object.__hash__

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or report.failed:
            name = report.nodeid.rpartition("/")[2]
            self[name] = "expected" if hasattr(report, "wasxfail") else report.outcome


def main(outcomes_path, *options):
    installed = Path(importlib.util.find_spec("hmmlearn").origin).parent
    cmarkov.install_as_hmmlearn()
    # Only hmmlearn.tests is found this way: every other module has been replaced.
    sys.modules["hmmlearn"].__path__ = [str(installed)]
    os.environ.setdefault("HMMLEARN_SEED", "0")
    outcomes, tests = Outcomes(), str(installed / "tests")
    isolated = ["-c", os.devnull, "--rootdir", tests, "-p", "no:cacheprovider"]
    pytest.main([tests, *isolated, *options], plugins=[outcomes])
    modules = {
        name: module.__name__
        for name, module in sys.modules.items()
        if name.startswith("hmmlearn.") and not name.startswith("hmmlearn.tests")
    }
    tested = sys.modules["hmmlearn.tests.test_gaussian_hmm"].hmm.GaussianHMM.__module__
    report = {"outcomes": outcomes, "modules": modules, "tested": tested}
    Path(outcomes_path).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
