"""Labels, batches, names, sorting, diagnostics and plots, used together."""

import copy

import numpy as np
import pytest
from hmm_kinds import assert_same_parameters, data, each_class, make, with_gaps
from scipy.sparse import csr_array

from cmarkov import HMMClassifier, Vocabulary, diagnose_hmm, hmm, plot, select_n_components

STATES = np.random.default_rng(0).integers(2, size=25).repeat(5)[:120]  # those behind `data`
NAMES = np.array(["dry", "wet"])[STATES]
X = np.random.default_rng(1).normal(5 * STATES)


def gaussian(**attributes):
    model = hmm.GaussianHMM(2, random_state=0)
    vars(model).update(attributes)
    return model


@each_class
@pytest.mark.parametrize("states", [STATES, 1 - STATES])
def test_a_first_labelled_batch_is_a_labelled_fit(kind, states):
    rows = data(kind)
    batch, whole = make(kind).partial_fit(rows, states=states), make(kind).fit_labeled(rows, states)
    assert batch.score(rows) == pytest.approx(whole.score(rows), abs=0.05)
    np.testing.assert_allclose(batch.predict_proba(rows), whole.predict_proba(rows), atol=0.01)


def test_equally_weighted_labelled_batches_give_the_means_of_all():
    model = gaussian(state_names_=["dry", "wet"])
    for name in ("wet", "dry"):
        rows = X[name == NAMES]
        model.partial_fit(rows, states=[name] * len(rows), learning_rate=lambda n: 1 / n)
    np.testing.assert_allclose(model.means_[:, 0], [X[STATES == 0].mean(), X[STATES == 1].mean()])
    assert model.state_names_.decode([1]) == ["wet"]


def test_names_are_never_pinned_on_states_that_em_numbered():
    with pytest.raises(ValueError, match="which state has which"):
        gaussian().fit(X).partial_fit(X, states=NAMES)
    assert not hasattr(gaussian().partial_fit(X, states=NAMES).fit(X), "state_names_")


def test_a_refit_may_have_other_states():
    model = gaussian(state_names_=["wet", "dry"]).fit_labeled(X, NAMES)
    assert model.fit_labeled(X, NAMES).state_names_.labels == ["wet", "dry"]
    assert model.fit_labeled(X, np.array(["a", "b"])[STATES]).state_names_.labels == ["a", "b"]
    model.set_params(n_components=3).fit_labeled(X, np.arange(120) % 3)
    assert not hasattr(model, "state_names_")
    with pytest.raises(ValueError, match="3 names, but n_components is 2"):
        gaussian(state_names_=["dry", "wet", "fog"]).fit_labeled(X, NAMES)


@pytest.mark.parametrize("names", [[1, 0], [10, 20], [-1, 1]])
def test_integer_names_are_names(names):
    labels = np.array(names)[STATES]
    model = gaussian(state_names_=names).fit_labeled(X, labels)
    assert model.state_names_.decode(model.predict(X)) == labels.tolist()
    assert model.set_start(names[0], 0.9).startprob_[0] == 0.9


def test_a_forbidden_step_is_reported_by_name():
    with pytest.raises(ValueError, match="from 'wet' to 'dry'"):
        gaussian(transmat_=[[0.5, 0.5], [0, 1]]).fit_labeled(X, NAMES)


@each_class
def test_sorting_between_batches_changes_nothing(kind):
    rows, model = with_gaps(data(kind, n_states=3)), make(kind, 3)
    if "variational" not in kind:
        model.transmat_ = csr_array((np.eye(3) + np.roll(np.eye(3), 1, axis=1)) / 2)
    twin = copy.deepcopy(model.partial_fit(rows))
    twin.sort_states([1, 2, 0])
    scores = [each.partial_fit(rows[::-1]).score(rows) for each in (model, twin)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-10)


def test_a_malformed_average_is_left_for_the_next_batch_to_report():
    model = gaussian().partial_fit(X)
    model.stepwise_ = {}
    model.sort_states()
    with pytest.raises(ValueError, match="stepwise_ is malformed"):
        model.partial_fit(X)


def test_batches_outdate_the_history_of_a_fit():
    model = gaussian(n_iter=2).fit(X)
    assert "not_converged" in [advice.kind for advice in diagnose_hmm(model, X).advice]
    assert not diagnose_hmm(model.partial_fit(X), X).advice


@pytest.mark.parametrize("maker", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_frames_of_one_column(maker):
    library, name = maker.split(".")
    frame = getattr(pytest.importorskip(library), name)
    column = frame({"weather": [*NAMES[:-1].tolist(), None]})
    names = gaussian().fit_labeled(X, column).state_names_
    assert names.decode(names.encode(column)) == [*NAMES[:-1], None]
    sequences = [frame({"level": X + shift}) for shift in (0, 20)]
    assert HMMClassifier(gaussian()).fit(sequences, [0, 1]).predict(sequences).tolist() == [0, 1]


def test_a_stream_takes_the_missing_value_of_pandas():
    streams = [gaussian().fit(X).stream() for _ in range(2)]
    missing = pytest.importorskip("pandas").NA
    np.testing.assert_array_equal(streams[0].update(missing), streams[1].update(None))


def test_the_vocabulary_reaches_reports_and_plots():
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    template = hmm.CategoricalHMM(random_state=0)
    template.vocabulary_ = Vocabulary(["$a$", "unused"], "?")
    model = select_n_components(template, STATES, candidates=[1]).model
    report = diagnose_hmm(model, STATES)
    assert set(report.top_symbols[0]) == {"?", "$a$"}
    assert "poor_coverage" in [advice.kind for advice in report.advice]
    ax = plot.plot_states(model, STATES, ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["?", r"\$a\$", "unused"]


def test_the_filtered_plot_does_not_know_of_the_end():
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    model = gaussian().fit(X)
    model.startprob_, model.endprob_ = [1, 0], [0, 1]
    assert plot.plot_posteriors(model, X[:1], filtered=True, ax=Figure().add_subplot()).collections


def test_a_cloned_classifier_keeps_forbidden_transitions():
    clone = pytest.importorskip("sklearn.base").clone
    template = gaussian(transmat_=csr_array([[0.5, 0.5], [0, 1]]))
    twin = clone(HMMClassifier(template).fit([X, -X], [0, 1]))
    assert not hasattr(twin, "models_") and twin.estimator is not template
    assert twin.fit([X, -X], [0, 1]).models_[0].transmat_[1, 0] == 0


@pytest.mark.parametrize("family", [hmm.MultinomialHMM, hmm.PoissonHMM])
def test_one_unseen_count_does_not_rule_a_class_out(family):
    classifier = HMMClassifier(family(1)).fit([[[9, 0, 0]] * 5, [[1, 7, 1]] * 5], ["a", "b"])
    assert classifier.predict([[[9, 0, 0]] * 5 + [[8, 0, 1]]]).tolist() == ["a"]


def test_a_missing_class_among_names_is_refused():
    with pytest.raises(ValueError, match=r"y\[1\] is nan"):
        HMMClassifier(gaussian()).fit([X, X], ["a", np.nan])


@pytest.mark.parametrize("smoothing", [0, 0.5])
@pytest.mark.parametrize("n_features", [None, 5])
def test_a_plain_table_is_fitted_as_any_other(smoothing, n_features):
    class General(hmm.CategoricalHMM):
        pass

    rows, options = with_gaps(data("categorical")), {"sample_weight": [2, 0.5]}
    plain, general = (
        kind(3, n_features=n_features).fit_labeled(rows, STATES, [50, 70], smoothing, **options)
        for kind in (hmm.CategoricalHMM, General)
    )
    assert_same_parameters(plain, general, 1e-14)
    assert vars(plain).keys() == vars(general).keys() and plain.n_features == general.n_features


@pytest.mark.parametrize("symbol", [-1, 3, 0.5, np.inf])
def test_a_labelled_symbol_outside_the_alphabet_is_refused(symbol):
    model = hmm.CategoricalHMM(2, n_features=3)
    with pytest.raises(ValueError, match="in row 1"):
        model.fit_labeled([0, symbol], [0, 1])
    assert not hasattr(model, "emissionprob_")
