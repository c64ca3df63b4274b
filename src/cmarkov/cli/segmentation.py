"""The commands ``segment``, ``train-segmenter`` and ``evaluate``."""

import argparse
import io
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from cmarkov.cli.streams import Subparsers, blaming, open_output, progress

if TYPE_CHECKING:
    from cmarkov.segment import Segmenter, Sentence

EXAMPLES_SHOWN = 3


def register(subparsers: Subparsers) -> None:
    """Add the three commands."""
    parser = _command(subparsers, "segment", "split Chinese text into words", _segment)
    _add_model_options(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    layout = parser.add_mutually_exclusive_group()
    layout.add_argument("-s", "--separator", default=" ", help="between words (default: a space)")
    layout.add_argument(
        "--offsets", action="store_true", help="one word a row: line, start, end and word"
    )
    parser.add_argument("--no-punctuation", action="store_true", help="leave punctuation out")

    parser = _command(subparsers, "train-segmenter", "learn from a segmented corpus", _train)
    _add_format_option(parser, "frequencies")
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    parser.add_argument(
        "--order", type=int, choices=(1, 2, 3), default=3, help="1 is the 4-state HMM (default: 3)"
    )
    parser.add_argument("--epochs", type=int, help="re-weighting passes, or 0 (default: 12)")
    parser.add_argument("--smoothing", type=float, help="for order 1 (default: 0.5)")
    parser.add_argument("--max-vocabulary", type=int, metavar="N", help="characters to keep")

    parser = _command(subparsers, "evaluate", "score a segmenter on a gold corpus", _evaluate)
    _add_model_options(parser)
    _add_format_option(parser)
    parser.add_argument("--names", metavar="FILE", help="proper nouns, for sorting the errors")
    parser.add_argument("--vocabulary", metavar="FILE", help="default: the training words")
    parser.add_argument("--errors", metavar="CSV", help="write every error to this file")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def _command(
    subparsers: Subparsers, name: str, purpose: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = subparsers.add_parser(name, help=purpose, description=purpose)
    parser.set_defaults(run=run)
    parser.add_argument(
        "files", nargs="*", default=["-"], metavar="FILE", help="default: standard input"
    )
    parser.add_argument("--encoding", default="utf-8", help="of the input: gbk, big5, ...")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    return parser


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", help="from train-segmenter (default: the bundled model)")
    parser.add_argument(
        "-d",
        "--dictionary",
        action="append",
        default=[],
        metavar="FILE",
        help="lines of 'word [frequency] [tag]'; may be repeated",
    )
    parser.add_argument(
        "--dictionary-encoding",
        default="utf-8",
        metavar="ENCODING",
        help="of word lists (default: utf-8)",
    )
    parser.add_argument(
        "--merge-singles", action="store_true", help="join single characters that spell a word"
    )


def _add_format_option(parser: argparse.ArgumentParser, *more: str) -> None:
    formats = ("auto", "words", "tagged", "conllu", *more)
    parser.add_argument("--format", choices=formats, default="auto", help="default: auto")


class _Counted(io.RawIOBase):
    """Reports the bytes read from a file, and calls `before_read` in case the read has to wait."""

    def __init__(
        self,
        file: Any,
        name: str,
        advance: Callable[[int], object],
        before_read: Callable[[], None],
    ) -> None:
        self.name = name
        self._file, self._advance, self._before_read = file, advance, before_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._before_read()
        count: int = self._file.readinto1(buffer)
        self._advance(count)
        return count


def _inputs(
    arguments: argparse.Namespace,
    before_read: Callable[[], None] = lambda: None,
    shown: bool = True,
) -> Iterator[IO[bytes]]:
    """Each input file in turn, under one progress bar."""
    paths = arguments.files
    total = sum(os.path.getsize(path) for path in paths if path != "-")
    with progress("reading", "B", total or None, shown and not arguments.quiet) as advance:
        for path in paths:
            with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
                name = "standard input" if path == "-" else path
                yield io.BufferedReader(_Counted(file, name, advance, before_read))


def _sentences(arguments: argparse.Namespace) -> Iterator["Sentence"]:
    from cmarkov.segment import read_corpus

    for file in _inputs(arguments):
        yield from read_corpus(file, arguments.format, arguments.encoding)


@contextmanager
def _word_list_encoding(arguments: argparse.Namespace) -> Iterator[str]:
    """The encoding of word lists. A complaint about it names their own option."""
    try:
        yield arguments.dictionary_encoding
    except ValueError as error:
        advice = str(error).replace("with --encoding", "with --dictionary-encoding")
        raise ValueError(advice) from None


def _protect(output: str | None, *inputs: str | None) -> None:
    """Refuse an output that would replace one of the inputs, under any name."""
    if output is None or output == "-" or not os.path.isfile(output):
        return
    for path in filter(None, inputs):
        status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)
        if os.path.samestat(status, os.stat(output)):
            raise ValueError(f"{output} is also an input, and would be lost; name another file")


def _load_segmenter(arguments: argparse.Namespace) -> "Segmenter":
    from cmarkov.io import load
    from cmarkov.segment import Segmenter

    segmenter = Segmenter() if arguments.model is None else load(arguments.model)
    if not isinstance(segmenter, Segmenter):
        raise ValueError(f"{arguments.model} holds a {type(segmenter).__name__}, not a Segmenter")
    with _word_list_encoding(arguments) as encoding:
        for path in arguments.dictionary:
            segmenter.load_dictionary(path, encoding=encoding)
    segmenter.merge_singles |= arguments.merge_singles
    return segmenter


def _segment(arguments: argparse.Namespace) -> None:
    from cmarkov.segment.streaming import joined_words, offset_rows

    _protect(arguments.output, arguments.model, *arguments.dictionary)  # text may be cut in place
    segmenter = _load_segmenter(arguments)
    write = (
        offset_rows if arguments.offsets else partial(joined_words, separator=arguments.separator)
    )
    with open_output(arguments.output) as output:
        for file in _inputs(arguments, output.flush, shown=not output.isatty()):
            output.writelines(
                write(segmenter, file, arguments.encoding, punctuation=not arguments.no_punctuation)
            )


def _train(arguments: argparse.Namespace) -> None:
    from cmarkov.io import save
    from cmarkov.segment import Segmenter, read_dictionary
    from cmarkov.segment.training import DEFAULT_EPOCHS

    if arguments.output == "-":
        raise ValueError("a model cannot go to standard output; name a file")
    if not os.path.isdir(folder := os.path.dirname(arguments.output) or os.curdir):
        raise ValueError(f"there is no folder {folder} for the model")  # before the long work
    _protect(arguments.output, *arguments.files)
    names = "epochs", "smoothing", "max_vocabulary"
    options = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if arguments.format == "frequencies":
        if options:
            raise ValueError("of the training options, --format frequencies takes only --order")
        counts = [
            (word, 1.0 if frequency is None else frequency)
            for file in _inputs(arguments)
            for word, frequency, _ in read_dictionary(file, arguments.encoding)
        ]
        segmenter = Segmenter.from_word_frequencies(counts, arguments.order)
    else:
        epochs = options.get("epochs", DEFAULT_EPOCHS)
        with progress("training", "pass", epochs, not arguments.quiet) as advance:
            segmenter = Segmenter.train(
                _sentences(arguments), arguments.order, on_epoch=lambda: advance(1), **options
            )
    with blaming(arguments.output):
        save(segmenter, arguments.output)


def _evaluate(arguments: argparse.Namespace) -> None:
    import json
    import math

    from cmarkov.segment import read_dictionary
    from cmarkov.segment.evaluation import write_mistakes

    if arguments.json and arguments.errors == "-":
        raise ValueError("--json takes standard output, so name a file for --errors")
    word_lists = arguments.names, arguments.vocabulary, *arguments.dictionary
    _protect(arguments.errors, *arguments.files, arguments.model, *word_lists)
    segmenter = _load_segmenter(arguments)
    with _word_list_encoding(arguments) as encoding:
        names, vocabulary = (
            path and [entry.word for entry in read_dictionary(path, encoding)]
            for path in (arguments.names, arguments.vocabulary)
        )
    evaluation = segmenter._start_evaluation(names or (), vocabulary, EXAMPLES_SHOWN)
    mistakes = evaluation.compare(segmenter.cut, _sentences(arguments))
    if arguments.errors:
        with open_output(arguments.errors) as file:
            write_mistakes(mistakes, file)
    else:
        deque(mistakes, maxlen=0)
    scores = {name: None if math.isnan(x) else x for name, x in evaluation.scores().items()}
    figures = {**scores, "gold_words": evaluation.gold_words, "errors": evaluation.error_counts}
    with open_output(None) as output:
        print(json.dumps(figures) if arguments.json else evaluation, file=output)
