"""The fits of R's msm 1.7 to its cav and fev data."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cmarkov import CTMC, HiddenCTMC
from cmarkov.emissions import Categorical, Gaussian

CAV = {"id": "PTNUM", "time": "years", "state": "state"}
FIELDS = ("estimate", "se", "lower95", "upper95")
# Where a state can be misread in two ways, msm's ematrix.msm differentiates 1 / (1 + 2 exp(a + b))
# in place of 1 / (1 + exp(a) + exp(b)). These are msm's deltamethod() of the latter, on its own
# estimates and covariance.
MIDDLE_ROW_ERRORS = {
    "cav_misc": [0.0383490, 0.0361931, 0.0139698],
    "cav_misc_obstrue": [0.0382747, 0.0361519, 0.0171372],
}


@pytest.fixture(scope="module")
def fits(data_dir):
    return json.loads((data_dir / "ctmc" / "msm_fits.json").read_text())["models"]


@pytest.fixture(scope="module")
def cav(data_dir):
    return pd.read_csv(data_dir / "ctmc" / "cav.csv")


def assert_chain_matches(chain, fit):
    assert -2 * chain.log_likelihood == pytest.approx(fit["minus2loglik"], abs=1e-4)
    assert chain.estimates.converged
    assert_allclose(chain.estimates.rates(), [fit["Q"][name] for name in FIELDS], rtol=2e-3)
    assert_allclose(chain.generator, fit["Q"]["estimate"], rtol=2e-4)
    stays = np.array(chain.estimates.sojourn_times())[:, :-1]
    assert_allclose(stays, [fit["sojourn"][name] for name in ("estimates", "SE", "L", "U")], 1e-3)
    assert_allclose(chain.transition_matrix(10), fit["pmatrix_t10"], rtol=1e-3)


@pytest.mark.parametrize(("name", "exact"), [("cav_panel", None), ("cav_deathexact", [4])])
def test_cav_panel(fits, cav, name, exact):
    allowed = np.array(fits[name]["qmatrix_init"]) > 0
    assert_chain_matches(CTMC.from_panel(cav, **CAV, allowed=allowed, exact=exact), fits[name])


def test_cav_with_covariates(fits, cav):
    """msm's covariates=list("1-2" = ~ sex + decades, "1-4" = ~ decades)."""
    chain = CTMC.from_panel(
        cav.assign(decades=cav.dage / 10),
        **CAV,
        allowed=fits["cav_panel"]["qmatrix_init"],
        exact=4,
        covariates={"sex": {1: 2}, "decades": {1: [2, 4]}},
    )
    assert -2 * chain.log_likelihood == pytest.approx(3933.2772, abs=2e-3)
    ratios = {
        name: np.array(found)[[0, 2, 3], 0]
        for name, found in chain.estimates.hazard_ratios().items()
    }
    assert_allclose(ratios["sex"][:, 1], [0.55263, 0.34311, 0.89010], rtol=2e-3)
    assert_allclose(ratios["decades"][:, 3], [1.30656, 1.10160, 1.54964], rtol=2e-3)


def test_cav_with_censoring(fits, cav):
    """Every third row in state 2 or 3 is blurred: msm's censor=99, censor.states=c(2, 3)."""
    blurred = cav.assign(state=cav.state.mask(cav.state.isin([2, 3]) & (cav.index % 3 == 2), 99))
    allowed = fits["cav_panel"]["qmatrix_init"]
    chain = CTMC.from_panel(blurred, **CAV, allowed=allowed, exact=4, censored={99: [2, 3]})
    assert -2 * chain.log_likelihood == pytest.approx(3794.7655, abs=2e-3)
    assert_allclose(np.array(chain.estimates.rates())[:2, 2, 1], [0.085669, 0.029967], rtol=1e-3)


def cav_readings(cav, first_is_true):
    sure = (cav.firstobs == 1) & first_is_true
    return cav.state.mask(sure), cav.years, cav.groupby("PTNUM").size(), cav.state.where(sure)


@pytest.mark.parametrize("name", ["cav_misc", "cav_misc_obstrue"])
def test_cav_hidden(fits, cav, name):
    fit, data = fits[name], cav_readings(cav, name.endswith("obstrue"))
    mistakes = np.array(fit["ematrix_init"])[:3, :3]
    initial = HiddenCTMC.from_parameters(
        CTMC.from_rates(fit["qmatrix_init"], [1, 2, 3, 4]),
        Categorical(mistakes + np.diag(1 - mistakes.sum(axis=1))),
        start=1,
        exact=4,
        misclassification=True,
    )
    assert -2 * initial.score(*data) == pytest.approx(fit["minus2loglik_at_init"], abs=1e-6)

    allowed = {1: [2, 4], 2: [3, 4], 3: 4}
    model = HiddenCTMC(allowed, "misclassification", exact=4, start=1).fit(*data)
    assert_chain_matches(model.chain, fit)
    found = np.array(model.emission_estimates()["probabilities"])
    expected = np.array([fit["E"][field] for field in FIELDS])[:, :3, :3]
    assert_allclose(found[0], expected[0], rtol=1e-3)
    assert_allclose(found[:, [0, 2]], expected[:, [0, 2]], rtol=2e-3)
    assert_allclose(found[1, 1], MIDDLE_ROW_ERRORS[name], rtol=1e-3)


def test_cav_decoded(fits, cav, data_dir):
    fit = fits["cav_misc_obstrue"]
    expected = pd.read_csv(data_dir / "ctmc" / "cav_misc_obstrue_viterbi.csv")
    chain = CTMC(fit["Q"]["estimate"], [1, 2, 3, 4])
    # viterbi.msm reads a death as a visit that finds the patient dead, so no state is exact here.
    readings = Categorical(fit["E"]["estimate"])
    model = HiddenCTMC.from_parameters(chain, readings, 1, misclassification=True)
    X, times, lengths, known = cav_readings(cav, True)
    shares = model.predict_proba(X, times, lengths, known)
    assert_allclose(shares, expected.filter(like="pstate"), atol=1e-12)

    # For 29 patients msm's path is not the most probable one.
    log_prob, path = model.decode(X, times, lengths, known)
    ours, theirs = (model.score_sequences(X, times, lengths, p) for p in (path, expected.fitted))
    differs = (path != expected.fitted).groupby(cav.PTNUM).any().to_numpy()
    assert differs.sum() == 29 and (ours[differs] > theirs[differs] + 1e-6).all()
    assert log_prob == pytest.approx(ours.sum())


def test_fev_hidden(fits, data_dir):
    fit, fev = fits["fev_normal"], pd.read_csv(data_dir / "ctmc" / "fev.csv")
    data = fev.fev, fev.days, fev.groupby("ptnum").size(), np.where(fev.fev == 999, 2, -1)
    readings = Gaussian([[100], [54]], [[16**2], [18**2]])
    initial = HiddenCTMC.from_parameters(CTMC.from_rates(fit["qmatrix_init"]), readings, 0, exact=2)
    assert -2 * initial.score(*data) == pytest.approx(fit["minus2loglik_at_init"], abs=1e-6)

    model = HiddenCTMC({0: [1, 2], 1: 2}, exact=2, start=0).fit(*data)
    assert_chain_matches(model.chain, fit)
    found = np.column_stack([model.emissions.means, np.sqrt(model.emissions.covars)])
    assert_allclose(found.ravel(), fit["emission_mean1_sd1_mean2_sd2_ident"][:4], rtol=1e-4)
    refitted = initial.fit(*data, warm_start=True)
    assert refitted.log_likelihood == pytest.approx(model.log_likelihood, abs=1e-5)
