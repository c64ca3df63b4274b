"""Segments a file in bounded memory, however long its lines are."""

from collections.abc import Iterator
from functools import partial

from cmarkov._threads import map_chunks
from cmarkov.segment.characters import Kind, characters
from cmarkov.segment.segmenter import Segmenter, Token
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
    number, offset = 1, 0
    for piece in read_pieces(segmenter, source, encoding):
        for index, line in enumerate(piece.split("\n")):
            if index:
                number, offset = number + 1, 0
            line = line if offset else line.lstrip("\ufeff")
            tokens, label = _visible_tokens(segmenter, line, punctuation), f"{number}\t"
            yield "".join([f"{label}{offset + a}\t{offset + b}\t{word}\n" for word, a, b in tokens])
            offset += len(line)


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


def _visible_tokens(segmenter: Segmenter, line: str, punctuation: bool) -> list[Token]:
    tokens = segmenter.tokenize(line, punctuation=punctuation)
    if not punctuation or (line.isprintable() and " " not in line):
        return tokens
    return [token for token in tokens if token[0].isalnum() or not _is_blank(token[0])]


def _is_blank(word: str) -> bool:
    return all(characters().kind(character) == Kind.SPACE for character in word)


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
