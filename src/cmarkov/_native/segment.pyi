from typing import Literal, overload

from cmarkov._typing import Array

CODES: int
KIND_SHIFT: int
CLASS_CODES: int
LANE_BITS: int
MAX_WEIGHT: int
NAT: int
GROUPS: int
KEEP: int
MAX_WORD: int

def scan(characters: Array, text: str) -> tuple[Array, Array]: ...
def name_units(symbol_of: Array, units: Array) -> tuple[Array, Array]: ...
def learn(
    features: Array,
    rates: Array,
    states: Array,
    forced: Array,
    sharing: Array,
    margin: float,
    firsts: Array,
    ends: Array,
    remaining: float,
    tick: float,
    weights: Array,
    averages: Array,
) -> None: ...

class Trie: ...

def mergeable_words(characters: Array, lines: str) -> Trie: ...

class Tables:
    def __init__(
        self,
        characters: Array,
        symbol_of: Array,
        unigrams: Array,
        groups: Array,
        group_pairs: Array,
        repeats: Array,
        bigrams: list[tuple[Array, Array]],
        trigrams: tuple[Array, Array],
    ) -> None: ...
    def forward(self, text: str) -> tuple[float, int]: ...

class Decoder:
    def __init__(self, tables: Tables) -> None: ...
    def merge_with(self, lexicon: Trie | None) -> None: ...
    def set_word(self, word: str, value: int) -> None: ...
    @overload
    def cut(self, text: str, punctuation: bool, offsets: Literal[False], /) -> list[str]: ...
    @overload
    def cut(
        self, text: str, punctuation: bool, offsets: Literal[True], /
    ) -> list[tuple[str, int, int]]: ...
    def cut_many(self, texts: tuple[str, ...], punctuation: bool) -> list[list[str]]: ...
    def join(self, separator: str, punctuation: bool, text: str, /) -> str: ...
