"""Chinese word segmentation. See docs/segmentation.md."""

from cmarkov.segment.corpus import Sentence, read_corpus
from cmarkov.segment.dictionary import Entry, read_dictionary
from cmarkov.segment.evaluation import Evaluation, Mistake
from cmarkov.segment.segmenter import Segmenter

__all__ = [
    "Entry",
    "Evaluation",
    "Mistake",
    "Segmenter",
    "Sentence",
    "read_corpus",
    "read_dictionary",
]
