"""Chinese word segmentation. See docs/segmentation.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cmarkov.segment.dictionary import Entry, read_dictionary
from cmarkov.segment.segmenter import Segmenter

# Cutting needs none of these, so they load on first use.
_HOMES = {
    "Evaluation": "evaluation",
    "Mistake": "evaluation",
    "Sentence": "corpus",
    "read_corpus": "corpus",
}

if TYPE_CHECKING:
    from cmarkov.segment.corpus import Sentence, read_corpus
    from cmarkov.segment.evaluation import Evaluation, Mistake


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


__all__ = [
    "Entry",
    "Evaluation",
    "Mistake",
    "Segmenter",
    "Sentence",
    "read_corpus",
    "read_dictionary",
]
