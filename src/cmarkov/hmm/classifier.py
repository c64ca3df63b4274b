"""Classifies whole sequences with one HMM per class."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from cmarkov._checks import as_lengths, check_distributions
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray
from cmarkov.base import _AbstractHMM
from cmarkov.base.estimator import Estimator, not_fitted
from cmarkov.base.joining import joined
from cmarkov.base.smoothed_fit import fit_smoothed
from cmarkov.emissions.categorical import count_symbols
from cmarkov.emissions.parameters import non_negative
from cmarkov.hmm.categorical import CategoricalHMM, SymbolModel
from cmarkov.hmm.multinomial import MultinomialHMM
from cmarkov.hmm.poisson import PoissonHMM


class HMMClassifier(Estimator):
    """Fits a copy of an estimator to each class, and classifies by Bayes' rule.

    The methods take ``X, lengths``; or, without ``lengths``, a list or array of sequences, which
    scikit-learn's cross-validation and searches can split.

    Args:
        estimator: any HMM estimator. Parameters set on it are copied too.
        priors: the probability of each class, as a dict or in the order of ``classes_``; or
            "uniform". By default the class's share of the training sequences.
        smoothing: a count added to every symbol in every state of a `CategoricalHMM` with no prior
            of its own, so that a symbol which one class never showed does not rule it out.
            Multinomial and Poisson models are smoothed by it as in ``fit_labeled``.

    Attributes:
        classes_: the sorted labels.
        class_prior_: their probabilities.
        models_: their fitted estimators.
    """

    _estimator_type = "classifier"
    classes_: Array
    class_prior_: FloatArray
    models_: list[_AbstractHMM]

    def __init__(self, estimator: Any, priors: Any = None, smoothing: float = 0.5) -> None:
        self.estimator = estimator
        self.priors = priors
        self.smoothing = smoothing

    def fit(self, X: Any, y: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Estimate the models from one label per sequence. A failure changes nothing."""
        if not isinstance(self.estimator, _AbstractHMM):
            raise ValueError(f"estimator must be an HMM estimator, not {self.estimator!r}")
        template = copy.deepcopy(self.estimator)
        X, lengths = _end_to_end(X, lengths)
        columns, table = template._training_columns(X), template._table(X)
        sizes = as_lengths(lengths, len(table))
        classes, codes = _encode(_labels(y, len(sizes)))
        prior = self._prior(classes, np.bincount(codes))
        self._share_alphabet(template, table)
        row_codes, models = np.repeat(codes, sizes), []
        for code, label in enumerate(classes.tolist()):
            model = copy.deepcopy(template)
            try:
                models.append(
                    self._fit_class(model, table[row_codes == code], sizes[codes == code])
                )
            except ValueError as error:
                raise ValueError(f"among the sequences of class {label!r}: {error}") from error
            if columns is not None:
                model.feature_names_in_ = columns
        self.classes_, self.class_prior_, self.models_ = classes, prior, models
        return self

    def log_likelihoods(self, X: Any, lengths: ArrayLike | None = None) -> FloatArray:
        """(n_sequences, n_classes) log P(sequence | class)."""
        if not hasattr(self, "models_"):
            raise not_fitted(self, "classes_, class_prior_ and models_")
        X, lengths = _end_to_end(X, lengths)
        return np.array([model.score_sequences(X, lengths) for model in self.models_]).T

    def predict_log_proba(self, X: Any, lengths: ArrayLike | None = None) -> FloatArray:
        """(n_sequences, n_classes) log P(class | sequence)."""
        joint = self._joint(X, lengths)
        return np.asarray(joint - np.log(np.exp(joint).sum(axis=1, keepdims=True)))

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> FloatArray:
        """(n_sequences, n_classes) P(class | sequence)."""
        weights = np.exp(self._joint(X, lengths))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Array:
        """The most probable class of each sequence."""
        best = self._joint(X, lengths).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """The share of sequences that are classified as ``y``."""
        predicted = self.predict(X, lengths)
        return float(np.mean(predicted == _labels(y, len(predicted))))

    def _fit_class(self, model: _AbstractHMM, rows: Array, sizes: IntArray) -> _AbstractHMM:
        if not (self.smoothing and isinstance(model, MultinomialHMM | PoissonHMM)):
            return model.fit(rows, sizes)
        fit_smoothed(model, *model._training_data(rows, sizes)[:2], float(self.smoothing))
        return model

    def _joint(self, X: Any, lengths: ArrayLike | None) -> FloatArray:
        """log P(sequence, class), less the largest for that sequence."""
        likelihoods = self.log_likelihoods(X, lengths)
        with np.errstate(divide="ignore"):
            joint = likelihoods + np.log(self.class_prior_)
        top = joint.max(axis=1, keepdims=True)
        for sequence in np.flatnonzero(top == -np.inf)[:1]:
            raise ValueError(f"sequence {sequence} is impossible under the model of every class")
        return np.asarray(joint - top)

    def _prior(self, classes: Array, counts: Array) -> FloatArray:
        priors = self.priors
        if priors is None:
            return np.asarray(counts / counts.sum())
        if isinstance(priors, str) and priors == "uniform":
            return np.full(len(classes), 1 / len(classes))
        if isinstance(priors, Mapping) and set(priors) == set(classes.tolist()):
            priors = [priors[label] for label in classes.tolist()]
        if isinstance(priors, str | Mapping) or np.shape(priors) != classes.shape:
            raise ValueError(
                f"priors must be None, 'uniform', or a probability for each of {classes.tolist()}, "
                f"not {priors!r}"
            )
        return check_distributions("priors", priors).copy()

    def _share_alphabet(self, template: _AbstractHMM, table: Array) -> None:
        """Every class must know the symbols of all the others."""
        smoothing = non_negative("smoothing", self.smoothing)
        if not isinstance(template, SymbolModel):
            return
        kept = "e" not in template.init_params and hasattr(template, "emissionprob_")
        if template._given("n_features") is None and not kept:
            template.n_features = count_symbols(table)
        if isinstance(template, CategoricalHMM) and np.array_equal(template.emissionprob_prior, 1):
            template.emissionprob_prior = 1 + smoothing.item()

    def __sklearn_clone__(self) -> Self:
        # A plain clone would drop what was set on the estimator, such as forbidden transitions.
        return type(self)(**copy.deepcopy(self.get_params(deep=False)))

    def __sklearn_tags__(self) -> Any:
        from importlib import import_module

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "classifier", True
        tags.classifier_tags = import_module("sklearn.utils").ClassifierTags()
        return tags

    def _to_state(self) -> dict[str, Any]:
        fitted = (
            [self.classes_, self.class_prior_, self.models_] if "models_" in vars(self) else None
        )
        return {"arguments": self.get_params(deep=False), "fitted": fitted}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        try:
            classifier = cls(**state["arguments"])
            if state["fitted"] is None:
                return classifier
            classes, prior, models = state["fitted"]
            prior = check_distributions("class_prior_", prior)
            if not classes.shape == prior.shape == (len(models),):
                raise ValueError("there must be one prior and one model for each class")
            if not all(isinstance(model, _AbstractHMM) for model in models):
                raise ValueError("each class must have an HMM estimator")
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"the saved classifier is malformed: {error!r}") from None
        classifier.classes_, classifier.class_prior_, classifier.models_ = classes, prior, models
        return classifier


def _end_to_end(X: Any, lengths: ArrayLike | None) -> tuple[Any, ArrayLike]:
    """``X, lengths`` from either form of the data."""
    if lengths is not None:
        return X, lengths
    if type(X) is np.ndarray and X.dtype != object and X.ndim in (2, 3):
        width = X.shape[2] if X.ndim == 3 else 1
        return X.reshape(-1, width), np.full(len(X), X.shape[1])
    sequences = [] if hasattr(X, "columns") else list(X)
    if not sequences or not all(hasattr(each, "__len__") for each in sequences):
        raise ValueError("pass lengths, or X as a list of sequences")
    return joined(sequences, "X[{}]")


def _labels(y: ArrayLike, n_sequences: int) -> Array:
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        plain = all(isinstance(label, str) for label in y)  # NumPy spells NaN and 1 as text
        labels = labels if plain else np.array(y, object)
    if labels.shape != (n_sequences,) or not n_sequences:
        raise ValueError(
            f"y must have one label for each of the {n_sequences} sequences, not shape "
            f"{labels.shape}"
        )
    return labels


def _encode(labels: Array) -> tuple[Array, Array]:
    for index, label in enumerate(labels.tolist()):
        if label is None or str(label == label) != "True":
            raise ValueError(f"y[{index}] is {label}, but every sequence needs a label")
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"the labels in y must be sortable: {error}") from None
