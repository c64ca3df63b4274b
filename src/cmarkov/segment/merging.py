"""Joins runs of single characters that spell a known word."""

from collections.abc import Callable
from itertools import pairwise

from cmarkov.segment.characters import Kind, characters

Token = tuple[str, int, int]
MAX_MERGED = 8


def merge_singles(tokens: list[Token], is_word: Callable[[str], bool]) -> list[Token]:
    """Take the longest word from the left. `is_word` is given folded text."""
    table = characters()
    merged: list[Token] = []
    done = 0
    # Tokens are in order and never empty, so two span two characters only if both are single.
    pairs = enumerate(pairwise(tokens))
    for first in [index for index, (one, other) in pairs if other[2] - one[1] == 2]:
        if first < done:
            continue
        start, run, longest = tokens[first][1], "", ""
        for word, _, end in tokens[first : first + MAX_MERGED]:
            if end != start + len(run) + 1 or table.kind(word) > Kind.HAN_DIGIT:
                break
            run += word
            if len(run) > 1 and is_word(table.fold(run)):
                longest = run
        if longest:
            merged += [*tokens[done:first], (longest, start, start + len(longest))]
            done = first + len(longest)
    return merged + tokens[done:]
