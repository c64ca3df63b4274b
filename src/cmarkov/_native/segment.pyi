from typing import Any, TypeAlias

from cmarkov._native.host import Host
from cmarkov._typing import Array, Buffer

_Columns: TypeAlias = tuple[list[str], list[float | None], list[str | None]]

CODES: int
KIND_SHIFT: int
CLASS_CODES: int
LANE_BITS: int
MAX_WEIGHT: int
NAT: int
GROUPS: int
REMOVED: int
MAX_WORD: int

def fold(characters: Buffer, text: str) -> str: ...
def scan(characters: Buffer, text: str) -> tuple[Array, Array]: ...
def name_units(symbol_of: Buffer, units: Array) -> tuple[Array, Array]: ...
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

def mergeable_words(characters: Buffer, lines: str) -> Trie: ...

class Tables:
    def __init__(
        self,
        characters: Buffer,
        symbol_of: Buffer,
        unigrams: Buffer,
        groups: Buffer,
        group_pairs: Buffer,
        repeats: Buffer,
        bigrams: list[tuple[Buffer, Buffer]],
        trigrams: tuple[Buffer, Buffer],
    ) -> None: ...
    def forward(self, text: str) -> tuple[float, int]: ...

class Decoder:
    changes: list[_Columns]
    def __init__(self, tables: Tables) -> None: ...
    def merge_with(self, lexicon: Trie | None) -> None: ...
    def expect_words(self, count: int) -> None: ...
    def set_word(self, word: str, frequency: float | None, tag: str | None) -> bool: ...
    def set_words(self, columns: _Columns) -> bool: ...
    def settled_changes(self) -> list[_Columns]: ...
    def cut(self, text: str, punctuation: bool, offsets: bool) -> list[Any]: ...
    def cut_many(
        self, texts: tuple[str, ...], punctuation: bool, host: Host
    ) -> list[list[str]]: ...
    def tabulate(self, text: str, line: int, offset: int, punctuation: bool) -> str: ...
    def join(self, separator: str, punctuation: bool, text: str, /) -> str: ...
