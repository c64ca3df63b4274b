import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from cmarkov import capi

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=capi.supported_isas())
def isa(request):
    """Runs the test once on each instruction set this machine has."""
    previous = capi.active_isa()
    capi.use_isa(request.param)
    yield request.param
    capi.use_isa(previous)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which are not distributed with the project."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CMARKOV_DATA", default))
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; set CMARKOV_DATA to their folder")
    return folder
