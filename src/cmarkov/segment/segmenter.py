"""The public face of a model and a user's dictionary."""

import _thread
import operator
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from cmarkov._archive import read_model
from cmarkov._native.host import Host
from cmarkov._native.segment import CLASS_CODES, REMOVED, Decoder, name_units, scan
from cmarkov._native.segment_calls import Calls, compiled
from cmarkov._native.segment_words import batches
from cmarkov._threads import map_chunks
from cmarkov.segment.characters import BOUNDARY, CLASS_NAMES, DATA_FOLDER, characters
from cmarkov.segment.dictionary import (
    Columns,
    Entry,
    as_columns,
    catch_up,
    checked_entry,
    is_proper_noun,
    read_columns,
)
from cmarkov.segment.model import MAX_VOCABULARY, FirstOrder, Model, checked_first_order
from cmarkov.segment.textfile import Source

# Cutting needs no NumPy, and starts in half the time without it. So whatever does is imported late.
if TYPE_CHECKING:
    from cmarkov._typing import IntArray
    from cmarkov.hmm import CategoricalHMM
    from cmarkov.segment.evaluation import Evaluation

Token = tuple[str, int, int]

BUNDLED_FILE = os.path.join(DATA_FOLDER, "bundled.cmarkov")


class Segmenter(Calls):
    """Splits Chinese text into words. Threads can share one, and it can be saved and pickled.

    ``Segmenter()`` uses the bundled model; `train` and `from_word_frequencies` make others.
    `cache_size` is how many recent sentences to remember the words of. `merge_singles` joins
    adjacent one-character words that spell a word of the dictionary or of the training data.
    """

    _takes_views = True

    def __init__(self, *, cache_size: int = 0, merge_singles: bool = False) -> None:
        self._start(_bundled_model())
        self.cache_size = cache_size
        self.merge_singles = merge_singles

    def _start(self, model: Model) -> None:
        self._model = model
        self._decoder = Decoder(model.decoding_tables)
        self._entries: dict[str, Entry] = {}
        self._lock = _thread.allocate_lock()
        self._cache_size, self._merge_singles = 0, False
        self._forget()

    @classmethod
    def _of(cls, model: Model) -> Self:
        segmenter = cls.__new__(cls)
        segmenter._start(model)
        return segmenter

    @classmethod
    def train(
        cls,
        sentences: Iterable[Sequence[str]],
        order: int = 3,
        *,
        epochs: int | None = None,
        smoothing: float | None = None,
        max_vocabulary: int = MAX_VOCABULARY,
        on_epoch: Callable[[], object] = lambda: None,
    ) -> Self:
        """Learn from sentences that are lists of words.

        Orders 2 and 3 are Kneser-Ney models of (character, tag) pairs, re-weighted in `epochs`
        passes (12 unless given; 0 leaves the counts alone) with a call of `on_epoch` after each.
        Order 1 is the classic 4-state HMM, with `smoothing` (0.5 unless given) added to its counts.
        Characters beyond the `max_vocabulary` most frequent share one symbol.
        """
        from cmarkov.segment import training

        return cls._of(
            training.from_sentences(sentences, order, epochs, smoothing, max_vocabulary, on_epoch)
        )

    @classmethod
    def from_word_frequencies(
        cls, frequencies: Mapping[str, float] | Iterable[tuple[str, float]], order: int = 3
    ) -> Self:
        """Learn from words and their counts, with history inside words only.

        Counts may be fractions. Scaling them all down trusts rare words less.
        """
        from cmarkov.segment import training

        return cls._of(training.from_frequencies(frequencies, order))

    @compiled
    def cut(self, text: str, *, punctuation: bool = True) -> list[str]:
        """The words, which join to give the text again.

        ``punctuation=False`` leaves out punctuation and white space.
        """
        return self._cut(text, punctuation, False)

    @compiled
    def tokenize(self, text: str, *, punctuation: bool = True) -> list[Token]:
        """Each word as ``(word, start, end)``, where ``text[start:end] == word``."""
        return self._cut(text, punctuation, True)

    def cut_many(
        self, texts: Iterable[str], *, punctuation: bool = True, n_jobs: int | None = None
    ) -> list[list[str]]:
        """`cut` for each text, on several threads if there is enough work."""
        chunks = list(batches(texts))
        if self._cache_size:
            return [self.cut(text, punctuation=punctuation) for batch in chunks for text in batch]
        host = Host()
        results = map_chunks(
            lambda batch: self._decoder.cut_many(batch, punctuation, host),
            chunks,
            n_jobs,
            host.cancel,
        )
        return list(chain.from_iterable(results))

    def score(self, text: str) -> float:
        """The log probability of the text over all its segmentations, per character.

        Natural text scores higher than garbled text. A number, a Latin word or a run of spaces
        is one character here, and above order 1 so is the end of the text. Empty text scores 0.
        """
        log_probability, units = self._model.scoring_tables.forward(text)
        return log_probability / (units - (self.order == 1)) if text else 0.0

    @compiled
    def add_word(self, word: str, frequency: float | None = None, tag: str | None = None) -> None:
        """Put a word in this segmenter's dictionary.

        Without a frequency it is kept whole wherever it occurs. With one it is preferred, the
        more so the higher the frequency, but strong context can overrule it. Frequency 0 splits
        the word. The tag tells `evaluate` about proper nouns.
        """
        self._changed(self._decoder.set_word(*checked_entry(word, frequency, tag)))

    def load_dictionary(
        self, source: Source, *, encoding: str = "utf-8", tag: str | None = None
    ) -> None:
        """Add the words of a file whose lines are ``word [frequency] [tag]``, all or none.

        `tag` goes to the words that have none: "nz" suits a list of proper nouns.
        """
        blocks = list(read_columns(source, encoding))
        if tag is not None:
            for words, _, tags in blocks:
                if not all(tags):
                    checked_entry(words[tags.index(None)], None, tag)
                tags[:] = [own or tag for own in tags]
        self._decoder.expect_words(sum(len(words) for words, _, _ in blocks))
        self._add(blocks)

    def remove_word(self, word: str) -> bool:
        """Take a word out of the dictionary, leaving it to the model. Tells if it was there."""
        folded = characters().fold(checked_entry(word).word)
        with self._lock:
            if (entry := catch_up(self._entries, self._decoder).get(folded)) is not None:
                self._decoder.set_word(entry.word, REMOVED, None)
                catch_up(self._entries, self._decoder)
        self._forget()
        return entry is not None

    def _add(self, blocks: Iterable[Columns]) -> None:
        has_repeats = False
        try:
            with self._lock:  # so that no other thread lists or saves half of them
                for block in blocks:
                    has_repeats = self._decoder.set_words(block)
        finally:
            self._changed(has_repeats)

    def _changed(self, has_repeats: bool) -> None:
        self._forget()
        if has_repeats:
            with self._lock:
                catch_up(self._entries, self._decoder)

    def evaluate(
        self,
        gold_sentences: Iterable[Sequence[str]],
        *,
        names: Iterable[str] = (),
        vocabulary: Iterable[str] | None = None,
    ) -> "Evaluation":
        """Compare with sentences that are lists of words.

        Words outside `vocabulary`, by default the training words, are out of vocabulary. Proper
        nouns are `names`, and the words tagged as such in the dictionary or the corpus.
        """
        evaluation = self._start_evaluation(names, vocabulary)
        deque(evaluation.compare(self.cut, gold_sentences), maxlen=0)
        return evaluation

    def _start_evaluation(
        self,
        names: Iterable[str],
        vocabulary: Iterable[str] | None,
        max_examples: int | None = None,
    ) -> "Evaluation":
        from cmarkov.segment.evaluation import Evaluation

        if isinstance(names, str) or isinstance(vocabulary, str):
            raise ValueError("names and vocabulary are collections of words, not strings")
        tagged = (entry.word for entry in self.dictionary if is_proper_noun(entry.tag))
        known = self._model.lexicon if vocabulary is None else frozenset(vocabulary)
        return Evaluation(known, {*names, *tagged}, max_examples)

    @property
    def order(self) -> int:
        """1 for the 4-state HMM, else the length of the model's n-grams."""
        return self._model.order

    @property
    def symbols(self) -> list[str]:
        """What each symbol stands for: the boundary, the unknown, then by falling frequency."""
        codes = self._model.vocabulary.tolist()
        return [CLASS_NAMES[code] if code < CLASS_CODES else chr(code) for code in codes]

    @property
    def dictionary(self) -> list[Entry]:
        """The words that were added."""
        with self._lock:
            return list(catch_up(self._entries, self._decoder).values())

    @property
    def cache_size(self) -> int:
        """How many results are remembered. Any change to the segmenter forgets them."""
        return self._cache_size

    @cache_size.setter
    def cache_size(self, size: int) -> None:
        if not 0 <= operator.index(size) <= sys.maxsize:
            raise ValueError(f"cache_size must be from 0 to {sys.maxsize}, not {size}")
        self._cache_size = int(size)
        self._forget()

    @property
    def merge_singles(self) -> bool:
        """Whether adjacent single characters that spell a known word are joined."""
        return self._merge_singles

    @merge_singles.setter
    def merge_singles(self, merge: bool) -> None:
        with self._lock:
            self._decoder.merge_with(self._model.mergeable if merge else None)
            self._merge_singles = bool(merge)
        self._forget()

    def _forget(self) -> None:
        """Start a new cache, after a change. Calls under way fill only the discarded one."""
        with self._lock:
            size = self._cache_size
            self._remembered = lru_cache(size)(self._decoder.cut) if size else None

    def encode(self, texts: Iterable[str]) -> tuple["IntArray", "IntArray"]:
        """``X, lengths`` for `to_hmm`'s model. Each stretch between white space is a sequence."""
        import numpy as np

        text = "\n".join(text for batch in batches(texts) for text in batch)
        units, _ = scan(characters().table, text)
        symbols, _ = name_units(self._model.symbol_of, units)
        lengths = np.diff(np.flatnonzero(symbols == BOUNDARY), prepend=-1) - 1
        inside = symbols[symbols != BOUNDARY]
        return inside.astype(np.int64)[:, None], lengths[lengths > 0].astype(np.int64)

    def to_hmm(self) -> "CategoricalHMM":
        """A copy of an order-1 model. Its states are B, M, E and S, and it emits `symbols`.

        Its ``fit`` runs Baum-Welch from these parameters, and `with_hmm` takes the result.
        """
        parameters = self._first_order()
        from cmarkov.hmm import CategoricalHMM

        hmm = CategoricalHMM(4, n_features=len(self._model.vocabulary), init_params="")
        hmm.startprob_, hmm.transmat_, hmm.emissionprob_ = (array.copy() for array in parameters)
        return hmm

    def with_hmm(self, hmm: "CategoricalHMM") -> Self:
        """A copy of this order-1 segmenter with the parameters of `hmm`."""
        import numpy as np

        from cmarkov.segment.first_order import lattice_weights

        arrays = {
            name: np.array(getattr(hmm, f"{name}_"), float) for name in self._first_order()._fields
        }
        parameters = checked_first_order(arrays, len(self._model.vocabulary))
        state = self._to_state()
        state["model"]["probabilities"] = lattice_weights(parameters)._asdict()
        state["model"]["first_order"] = parameters._asdict()
        return self._from_state(state)

    def _first_order(self) -> FirstOrder:
        if self._model.first_order is None:
            raise ValueError(
                f"only order=1 is a 4-state HMM, and this model has order={self.order}"
            )
        return self._model.first_order

    def _to_state(self) -> dict[str, Any]:
        return {
            "model": self._model.to_state(),
            "dictionary": [list(entry) for entry in self.dictionary],
            "cache_size": self._cache_size,
            "merge_singles": self._merge_singles,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        try:
            segmenter = cls._of(Model.from_state(state["model"]))
            segmenter._add(as_columns([checked_entry(*entry) for entry in state["dictionary"]]))
            segmenter.cache_size = state["cache_size"]
            segmenter.merge_singles = state["merge_singles"]
        except (LookupError, TypeError) as error:
            raise ValueError(f"the segmenter is malformed ({error!r:.80})") from error
        return segmenter

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_state, (self._to_state(),)

    def __repr__(self) -> str:
        return (
            f"<Segmenter of order {self.order}: {len(self._model.vocabulary)} symbols, "
            f"{len(self.dictionary)} dictionary words>"
        )


@cache
def _bundled_model() -> Model:
    segmenter: Segmenter = read_model(BUNDLED_FILE, {"Segmenter": Segmenter}.get)
    return segmenter._model
