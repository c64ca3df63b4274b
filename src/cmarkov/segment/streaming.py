"""Feeds a file to a segmenter in bounded memory, however long its lines are."""

from collections.abc import Iterator
from typing import NamedTuple

from cmarkov.segment.segmenter import Segmenter
from cmarkov.segment.textfile import Source, read_lines

PIECE = 1 << 17
# Words this near the end of a piece may depend on what follows, so they wait for it.
_UNSETTLED = 1 << 10


class Piece(NamedTuple):
    """A line without its line end, or a part of a very long one."""

    line: int
    offset: int
    text: str
    ends_line: bool


def read_pieces(segmenter: Segmenter, source: Source, encoding: str) -> Iterator[Piece]:
    """Lines longer than `PIECE` are divided between words, and no word is ever divided."""
    number, offset, held = 0, 0, ""
    retry_length = PIECE
    for number, part in read_lines(source, encoding, PIECE):
        held += part
        if part.endswith("\n"):
            yield Piece(number, offset, held[:-1], True)
            offset, held, retry_length = 0, "", PIECE
        elif len(held) >= retry_length:
            if end := _settled_length(segmenter, held):
                yield Piece(number, offset, held[:end], False)
                offset, held = offset + end, held[end:]
            # Doubling keeps the time linear inside one enormous word.
            retry_length = max(PIECE, 2 * len(held))
    if held:
        yield Piece(number, offset, held, True)


def _settled_length(segmenter: Segmenter, text: str) -> int:
    """A late word end: after white space if there is some, which changes no word, or else after
    a full stop or comma, which the model hardly sees across."""
    tokens = segmenter.tokenize(text)
    late = [token for token in tokens[-4 * _UNSETTLED :] if token[2] <= len(text) - _UNSETTLED]
    for is_pause in str.isspace, "。！？".__contains__, "，；".__contains__, bool:
        for word, _, end in reversed(late):
            if is_pause(word):
                return end
    return 0
