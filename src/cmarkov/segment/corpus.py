"""Reads segmented corpora: words with spaces between, word/POS, or CoNLL-U."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice

from cmarkov.segment.characters import HAN_PATTERN as _HAN
from cmarkov.segment.textfile import Source, name_of, read_lines

_SAMPLE_LINES = 200
# People's Daily files bracket compounds, as in "[中央/n 电视台/n]nt" or "...]/nt", give readings,
# as in "好{hao3}/a", and number their lines.
_TAGGED_WORD = r"(?:\[(?!/))?(.+?)(?:\{[a-z]+\d\})?/([A-Za-z][A-Za-z0-9_-]{0,11})(?:\]/?[a-z0-9]*)?"
_PENN_WORD = rf"(.+)[_#]([A-Z]{{1,5}}|(?<={_HAN}_)[a-z]{{1,4}}|(?<=\W_)w[a-z]{{0,2}})"
_TAGGED_CHARACTER = r"./[BMESI]"
_LINE_NUMBER = r"\d{8}-\d\d-\d{3}-\d{3}"
_CONLLU_ROW = r"\d+([-.]\d+)?\t[^\t]+\t"

# Layouts that would train a useless model if read as words: what most words, or lines, then match.
_WRONG_WORDS = {
    rf"(?=.*{_HAN}).{{9,}}": "has no spaces between its words",
    _TAGGED_CHARACTER: "has a tag on each character, not on each word",
    rf'(?=.*{_HAN}).*[/|,_#"，。！？、].*': "has no spaces between its words, or more than spaces",
}
_WRONG_LINES = {
    r"\S+": "has no spaces between its words, or one word on each line",
    r"[^\s!-~]+\s+[BMESIO](-\w+)?": "has a column of character tags",
    r"[^\s!-~]+\s+[\d.]+(\s+[a-z]+)?": "is a list of word frequencies (--format frequencies)",
    r"[^\s!-~]+(\t[!-~]+)+|[^\s!-~]+ [a-z]{1,2}": "has a word and its tag on each line",
    r"[!-~]+\t\S+ .*": "has a column of numbers or labels before its sentences",
    r"\S+\s+([/|])(\s+\S+\s+\1)*\s+\S+": "has more than spaces between its words",
}

Lines = Iterable[tuple[int, str]]


class Sentence(list[str]):
    """A list of words. `tags` has the part of speech of each, if the corpus gives them."""

    tags: list[str] | None = None


def words_of(sentence: Iterable[str], index: int) -> list[str]:
    """The words of one of a caller's sentences, which may be any iterable of strings."""
    if isinstance(sentence, str | bytes) or not isinstance(sentence, Iterable):
        raise ValueError(
            f"sentence {index} is not a list of words but {sentence!r:.40}; split it, or read the "
            "file with cmarkov.segment.read_corpus"
        )
    words = list(sentence)
    try:
        "".join(words)  # far quicker than asking each word
    except TypeError:
        word = next(word for word in words if not isinstance(word, str))
        raise ValueError(f"sentence {index} holds {word!r:.40}, which is not a string") from None
    return words


def read_corpus(
    source: Source, format: str = "auto", encoding: str = "utf-8"
) -> Iterator[Sentence]:
    """The sentences of a file, given as a path or open in binary, one at a time.

    `format` is "words", "tagged" (word/POS), "conllu", or "auto" to tell from the first lines.
    """
    if format != "auto" and format not in _READERS:
        raise ValueError(f"format must be auto, words, tagged or conllu, not {format!r}")
    lines = dropwhile(lambda line: not line[1].strip(), read_lines(source, encoding))
    if format == "auto":
        sample = list(islice(lines, _SAMPLE_LINES))
        format = _recognise([line for _, line in sample if line.strip()], name_of(source))
        return _READERS[format](chain(sample, lines), name_of(source))
    return _READERS[format](lines, name_of(source))


def _recognise(lines: list[str], name: str) -> str:
    # Counting numbered rows, not columns, lets a damaged CoNLL-U file be reported as one.
    rows = [line for line in lines if not line.lstrip().startswith("#")]
    tabbed = sum(bool(re.match(_CONLLU_ROW, row)) and row.count("\t") == 9 for row in rows)
    numbered = sum(bool(re.match(r"\s*\d+\W.*_", row)) for row in rows)
    if 2 * max(tabbed, numbered) > len(rows) or (len(lines) >= _SAMPLE_LINES // 2 and not rows):
        return "conllu"
    words = [word for line in lines for word in line.split(maxsplit=50)[:50]]
    if _mostly(f"{_TAGGED_WORD}|{_PENN_WORD}", words) and not _mostly(_TAGGED_CHARACTER, words):
        return "tagged"
    for problems, parts in (_WRONG_WORDS, words), (_WRONG_LINES, lines):
        for pattern, problem in problems.items():
            if _mostly(pattern, parts):
                raise ValueError(
                    f"{name} {problem}. A corpus has a sentence on each line, with spaces between "
                    "its words; to read this anyway, give the format as words"
                )
    return "words"


def _mostly(pattern: str, parts: list[str]) -> bool:
    matches = (re.fullmatch(pattern, part.strip()) for part in parts)
    return 2 * sum(map(bool, matches)) > len(parts)


def _match_tagged(token: str) -> re.Match[str] | None:
    return re.fullmatch(_TAGGED_WORD, token) or re.fullmatch(_PENN_WORD, token)


def _read_words(lines: Lines, name: str) -> Iterator[Sentence]:
    return filter(None, (Sentence(line.split()) for _, line in lines))


def _sentence(pairs: list[tuple[str, str]]) -> Sentence:
    sentence = Sentence(word for word, _ in pairs)
    sentence.tags = [tag for _, tag in pairs]
    return sentence


def _read_tagged(lines: Lines, name: str) -> Iterator[Sentence]:
    parse = re.compile(_TAGGED_WORD).fullmatch
    for number, line in lines:
        pairs = []
        for token in line.split():
            if not (match := parse(token) or _match_tagged(token)):
                raise ValueError(f"{name}, line {number}: {token!r:.40} is not word/POS")
            pairs.append((match[1], match[2]))
        if pairs and re.fullmatch(_LINE_NUMBER, pairs[0][0]):
            del pairs[0]
        if pairs:
            yield _sentence(pairs)


def _read_conllu(lines: Lines, name: str) -> Iterator[Sentence]:
    pairs: list[tuple[str, str]] = []
    for number, line in chain(lines, [(0, "")]):
        line = line.strip()
        if line.startswith("#"):
            continue
        fields = line.split("\t")
        if line and not (len(fields) == 10 and re.match(_CONLLU_ROW, line)):
            raise ValueError(
                f"{name}, line {number}: a CoNLL-U row is a word's number and nine more fields, "
                "with tabs between"
            )
        # A sentence ends where the numbers start again, however many blank lines there are.
        if pairs and (fields[0] == "1" or not number):
            yield _sentence(pairs)
            pairs = []
        if fields[0].isdecimal():  # ranges and empty nodes repeat or add to the text
            pairs.append((fields[1].strip(), fields[4] if fields[3] == "_" else fields[3]))


_READERS = {"words": _read_words, "tagged": _read_tagged, "conllu": _read_conllu}
