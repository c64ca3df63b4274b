"""hmmlearn 0.3.3's own tests, as installed with it, run against cmarkov in another process."""

import json
import subprocess
import sys
from pathlib import Path

from hmm_kinds import CLASSES

# This case requires a fit to raise on an outlier, because hmmlearn's scaled recursion underflows.
# cmarkov's does not; test_wrong_numbers.py checks the fit of such data against the log mode's.
DEMANDS_UNDERFLOW = (
    "test_gaussian_hmm.py::TestGaussianHMMWithSphericalCovars::test_underflow_from_scaling[scaling]"
)


def test_hmmlearns_suite(tmp_path):
    runner, path = Path(__file__).with_name("run_hmmlearn_suite.py"), tmp_path / "outcomes.json"
    subprocess.run([sys.executable, runner, path, "-q", "--tb=short"], check=True)
    report = json.loads(path.read_text())

    assert all(module.startswith("cmarkov.") for module in report["modules"].values())
    for module, name in (place.split(".") for place in CLASSES.values()):
        assert report["classes"][name][0].startswith(f"cmarkov.{module}.")
    for homes in report["classes"].values():
        assert any(home.startswith("cmarkov.base.") for home in homes)

    outcomes = report["outcomes"]
    required = {name for name, outcome in outcomes.items() if not outcome.startswith("x")}
    assert len(required) == 294
    assert {name for name in required if outcomes[name] != "passed"} == {DEMANDS_UNDERFLOW}
    assert "DID NOT RAISE" in report["messages"][DEMANDS_UNDERFLOW]

    # Of the cases that hmmlearn expects to fail, only those that set `gmms_`, an attribute which
    # it no longer has, may do so. Fits of singular data must succeed.
    for name in outcomes.keys() - required:
        obsolete = name.startswith("test_gmm_hmm.py") and "different_length" not in name
        assert outcomes[name] == ("xfailed" if obsolete else "xpassed"), name
