"""Scores a segmentation as the SIGHAN bakeoffs did, and sorts its mistakes by cause."""

import math
import os
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import accumulate, compress, repeat
from operator import contains
from typing import IO, NamedTuple

from cmarkov._atomic import atomic_write
from cmarkov.segment.characters import Kind, characters
from cmarkov.segment.corpus import words_of
from cmarkov.segment.dictionary import is_proper_noun

CATEGORIES = ("unknown word", "proper noun", "digits and letters", "ambiguity")
UNKNOWN_WORD, PROPER_NOUN, DIGITS_AND_LETTERS, AMBIGUITY = CATEGORIES
_ALPHANUMERIC = {Kind.DIGIT, Kind.LETTER}


class Mistake(NamedTuple):
    """A stretch of a sentence between two places where both segmentations end a word."""

    category: str
    sentence: int
    start: int
    gold: tuple[str, ...]
    predicted: tuple[str, ...]


class Evaluation:
    """Running totals of a comparison with gold sentences. A ratio of nothing is NaN.

    A gold word is in vocabulary if `vocabulary` holds it, and a proper noun if `names` does or
    its tag says so. `errors` keeps every mistake, or the first `max_examples` of each category.
    """

    def __init__(
        self,
        vocabulary: Container[str] = (),
        names: Container[str] = (),
        max_examples: int | None = None,
    ) -> None:
        self.sentences = self.gold_words = self.predicted_words = self.correct_words = 0
        self.oov_words = self.correct_oov_words = 0
        self.errors: list[Mistake] = []
        self.error_counts = dict.fromkeys(CATEGORIES, 0)
        self._vocabulary, self._names = vocabulary, names
        self._max_examples = math.inf if max_examples is None else max_examples

    @property
    def precision(self) -> float:
        """The share of predicted words that are right."""
        return _ratio(self.correct_words, self.predicted_words)

    @property
    def recall(self) -> float:
        """The share of gold words that were found."""
        return _ratio(self.correct_words, self.gold_words)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return _ratio(2 * self.correct_words, self.gold_words + self.predicted_words)

    @property
    def oov_rate(self) -> float:
        """The share of gold words that are out of vocabulary."""
        return _ratio(self.oov_words, self.gold_words)

    @property
    def oov_recall(self) -> float:
        """Recall among the words that are out of vocabulary."""
        return _ratio(self.correct_oov_words, self.oov_words)

    @property
    def iv_recall(self) -> float:
        """Recall among the words that are in vocabulary."""
        return _ratio(self.correct_words - self.correct_oov_words, self.gold_words - self.oov_words)

    @property
    def error_shares(self) -> dict[str, float]:
        """Each category's share of the mistakes."""
        total = max(1, sum(self.error_counts.values()))
        return {category: count / total for category, count in self.error_counts.items()}

    def examples(self, category: str, count: int = 3) -> list[Mistake]:
        """The first mistakes of one category."""
        if category not in CATEGORIES:
            raise ValueError(f"category must be one of {', '.join(CATEGORIES)}; not {category!r}")
        return [mistake for mistake in self.errors if mistake.category == category][:count]

    def compare(
        self, cut: Callable[[str], Iterable[str]], gold: Iterable[Sequence[str]]
    ) -> Iterator[Mistake]:
        """Count any segmenter's words on each sentence without its spaces, yielding mistakes."""
        for sentence in gold:
            words, tags = _words_and_tags(sentence, self.sentences)
            text = "".join(words)
            predicted = list(filter(None, cut(text)))
            if "".join(predicted) != text:
                raise ValueError(f"the words cut from sentence {self.sentences} do not spell it")
            yield from self._compare_sentence(words, tags, predicted)
        if not self.gold_words:
            raise ValueError("there are no gold words to compare with")

    def _compare_sentence(
        self, words: list[str], tags: list[str], predicted: list[str]
    ) -> Iterator[Mistake]:
        self.sentences += 1
        self.gold_words += len(words)
        self.predicted_words += len(predicted)
        unknown = self._count_unknown(words)
        self.oov_words += unknown
        self.correct_words += len(words)  # until the mistakes are taken off
        self.correct_oov_words += unknown
        gold_ends, ends = (list(accumulate(map(len, cut), initial=0)) for cut in (words, predicted))
        agreed = set(gold_ends).intersection(ends)
        end = 0
        for disputed in sorted(set(gold_ends).symmetric_difference(ends)):
            if disputed < end:
                continue
            after = bisect_left(gold_ends, disputed)
            first = after - 1
            while gold_ends[after] not in agreed:
                after += 1
            start, end = gold_ends[first], gold_ends[after]
            missed = tuple(words[first:after])
            given = tuple(predicted[bisect_left(ends, start) : bisect_left(ends, end)])
            unknown = self._count_unknown(missed)
            self.correct_words -= len(missed)
            self.correct_oov_words -= unknown
            category = self._classify(missed, tags[first:after], unknown)
            mistake = Mistake(category, self.sentences - 1, start, missed, given)
            self.error_counts[category] += 1
            if self.error_counts[category] <= self._max_examples:
                self.errors.append(mistake)
            yield mistake

    def _count_unknown(self, words: Sequence[str]) -> int:
        return len(words) - sum(map(contains, repeat(self._vocabulary), words))

    def _classify(self, words: Sequence[str], tags: Sequence[str], unknown: int) -> str:
        if not _ALPHANUMERIC.isdisjoint(map(characters().kind, "".join(words))):
            return DIGITS_AND_LETTERS
        if any(map(is_proper_noun, tags)) or any(map(contains, repeat(self._names), words)):
            return PROPER_NOUN
        return UNKNOWN_WORD if unknown else AMBIGUITY

    def scores(self) -> dict[str, float]:
        """The six headline figures by name."""
        names = "precision", "recall", "f1", "oov_rate", "oov_recall", "iv_recall"
        return {name: getattr(self, name) for name in names}

    def export_errors(self, path: str | os.PathLike[str]) -> None:
        """Write `errors` as a CSV file."""
        with atomic_write(path, "w", encoding="utf-8", newline="") as file:
            write_mistakes(self.errors, file)

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={value:.4f}" for name, value in self.scores().items())
        return f"Evaluation({scores})"

    def __str__(self) -> str:
        lines = [f"{'sentences':<12}{self.sentences}", f"{'gold words':<12}{self.gold_words}"]
        lines += [f"{name:<12}{value:.4f}" for name, value in self.scores().items()]
        for category, share in self.error_shares.items():
            lines.append(f"\n{category}: {self.error_counts[category]} ({share:.1%} of errors)")
            lines += [
                f"  {' '.join(mistake.gold)}  cut as  {' '.join(mistake.predicted)}"
                for mistake in self.examples(category)
            ]
        return "\n".join(lines)


def write_mistakes(mistakes: Iterable[Mistake], file: IO[str]) -> None:
    """One CSV row for each mistake, with spaces between the words."""
    import csv

    def as_text(words: Sequence[str]) -> str:
        cell = " ".join(words)
        # A spreadsheet would run such a cell as a formula.
        return f"'{cell}" if cell.startswith(tuple("=+-@＝＋－＠")) else cell

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(Mistake._fields)
    writer.writerows((*row[:3], as_text(row.gold), as_text(row.predicted)) for row in mistakes)


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


def _words_and_tags(sentence: Sequence[str], index: int) -> tuple[list[str], list[str]]:
    words = words_of(sentence, index)
    if (text := "".join(words)).split(maxsplit=1) != [text]:
        words = ["".join(word.split()) for word in words]
    tags = getattr(sentence, "tags", None) or []
    return list(filter(None, words)), list(compress(tags, words))
