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


class Recorder:
    def __init__(self):
        self.outcomes, self.messages = {}, {}

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            name, outcome = report.nodeid.rpartition("/")[2], report.outcome
            if hasattr(report, "wasxfail"):
                outcome = "xpassed" if report.passed else "xfailed"
            self.outcomes[name] = outcome
            if report.failed:
                self.messages[name] = report.longreprtext


def classes_under_test():
    """The home of every estimator class that a test module can reach by name."""
    found = [
        value
        for name, module in sys.modules.items()
        if name.startswith("hmmlearn.")
        for value in vars(module).values()
    ]
    return {
        value.__name__: [base.__module__ for base in value.__mro__]
        for value in found
        if isinstance(value, type) and hasattr(value, "decode")
    }


def main(outcomes_path, *options):
    installed = Path(importlib.util.find_spec("hmmlearn").origin).parent
    cmarkov.install_as_hmmlearn()
    # Only hmmlearn.tests is found this way: every other module has been replaced.
    sys.modules["hmmlearn"].__path__ = [str(installed)]
    os.environ.setdefault("HMMLEARN_SEED", "0")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.pop("PYTEST_ADDOPTS", None)
    recorder, tests = Recorder(), str(installed / "tests")
    isolated = ["-c", os.devnull, "--rootdir", tests, "-p", "no:cacheprovider"]
    pytest.main([tests, *isolated, *options], plugins=[recorder])
    modules = {
        name: module.__name__
        for name, module in sys.modules.items()
        if name.startswith("hmmlearn.") and not name.startswith("hmmlearn.tests")
    }
    report = {**vars(recorder), "modules": modules, "classes": classes_under_test()}
    Path(outcomes_path).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
