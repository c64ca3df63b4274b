"""Chinese word segmentation. See docs/segmentation.md."""

from typing import TYPE_CHECKING

from cmarkov._lazy import lazy_names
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

__getattr__, __dir__ = lazy_names(globals(), _HOMES)
__all__ = [
    "Entry",
    "Evaluation",
    "Mistake",
    "Segmenter",
    "Sentence",
    "read_corpus",
    "read_dictionary",
]
