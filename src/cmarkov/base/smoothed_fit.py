"""A fit whose result is to be compared with others on new data."""

from typing import Any

from cmarkov._typing import Array, IntArray
from cmarkov.base import training


def fit_smoothed(
    model: Any, table: Array, lengths: IntArray, amount: float, progress: bool = False
) -> None:
    """EM on checked data with additive smoothing, so that nothing unseen becomes impossible."""

    def start(model: Any) -> None:
        model._start_unlabeled(table, lengths)
        model.smoothing_ = amount

    training.train(model, start, lambda model: model._expect(table, lengths), len(table), progress)
