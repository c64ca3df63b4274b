"""Segments a file in bounded memory, however long its lines are."""

from collections.abc import Iterator
from functools import partial

from cmarkov._threads import map_chunks
from cmarkov.segment.segmenter import Segmenter
from cmarkov.segment.textfile import Source, read_blocks

PIECE = 1 << 18
# Words this near the end of a piece may depend on what follows, so they wait for it.
_UNSETTLED = 1 << 10
_CHUNK = 1 << 13  # characters whose lattice stays in the cache


def joined_words(
    segmenter: Segmenter, source: Source, encoding: str, separator: str, punctuation: bool
) -> Iterator[str]:
    """The file's text with `separator` between words, and no white space but its line ends."""
    join = partial(segmenter._decoder.join, separator, punctuation)
    line_started = False
    for piece in read_pieces(segmenter, source, encoding):
        if joined := "".join(map_chunks(join, list(_chunks(piece)), None)):
            yield separator + joined if line_started and joined[0] != "\n" else joined
            line_started = joined[-1] != "\n"


def offset_rows(
    segmenter: Segmenter, source: Source, encoding: str, punctuation: bool
) -> Iterator[str]:
    """A row for each word: its line, start, end and text, with tabs between."""
    tabulate = segmenter._decoder.tabulate
    line, offset = 1, 0
    for piece in read_pieces(segmenter, source, encoding):
        placed = []
        for chunk in _chunks(piece):
            placed.append((chunk, line, offset))
            line += chunk.count("\n")
            offset = (
                0 if chunk[-1] == "\n" else offset + len(chunk.lstrip("" if offset else "\ufeff"))
            )
        yield from map_chunks(lambda job: tabulate(*job, punctuation), placed, None)


def read_pieces(segmenter: Segmenter, source: Source, encoding: str) -> Iterator[str]:
    """Whole lines with their ends, or a part of a line longer than `PIECE` that ends a word."""
    held, retry_length = "", PIECE
    for block in read_blocks(source, encoding, PIECE):
        if end := block.rfind("\n") + 1:
            yield held + block[:end]
            held, retry_length = block[end:], PIECE
            continue
        held += block
        if len(held) >= retry_length:
            if end := _settled_length(segmenter, held):
                yield held[:end]
                held = held[end:]
            # Doubling keeps the time linear inside one enormous word.
            retry_length = max(PIECE, 2 * len(held))
    if held:
        yield held + "\n"


def _chunks(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK) + 1 or len(text)
        yield text[start:end]
        start = end


def _settled_length(segmenter: Segmenter, text: str) -> int:
    """A late word end: after white space if there is some, which changes no word, or else after
    a full stop or comma, which the model hardly sees across."""
    pauses = str.isspace, "。！？".__contains__, "，；".__contains__
    # A pause is seen from nearby, but any other end might lie inside one enormous word.
    for start, kinds in (max(0, len(text) - 8 * _UNSETTLED), pauses), (0, [bool]):
        tokens = segmenter.tokenize(text[start:])
        first, last = _UNSETTLED if start else 0, len(text) - start - _UNSETTLED
        for is_wanted in kinds:
            for word, _, end in reversed(tokens):
                if first <= end <= last and is_wanted(word):
                    return start + end
    return 0
