"""Segmentation beside jieba and rjieba: word F1, then speed.

    CMARKOV_DATA=folder python benchmarks/segmentation.py [words of a row's name]

The folder holds segmentation/pku_train.txt, pku_test_gold.txt and the two UD test files.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from functools import cache
from pathlib import Path

import harness
import jieba
import rjieba

from cmarkov.segment import Evaluation, Segmenter, read_corpus

DEFAULT_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
DATA = Path(os.environ.get("CMARKOV_DATA", DEFAULT_DATA)) / "segmentation"
TRAINING = DATA / "pku_train.txt"
TESTS = {
    "PKU": "pku_test_gold.txt",
    "UD GSDSimp": "zh_gsdsimp-ud-test.conllu",
    "UD GSD (traditional)": "zh_gsd-ud-test.conllu",
}
JIEBAS_DICTIONARY = Path(jieba.__file__).with_name("dict.txt")
PEERS = {"jieba": jieba.lcut, "rjieba": rjieba.cut}
FIRST_CUT = """
import time
from cmarkov import Segmenter
start = time.perf_counter()
Segmenter().cut("我们今天学习数学")
print(time.perf_counter() - start)
"""
RJIEBA_COMMAND = """
import sys, rjieba
with open(sys.argv[1], encoding="utf-8") as lines:
    sys.stdout.writelines({row} for n, line in enumerate(map(str.rstrip, lines), 1))
"""
RJIEBA_ROWS = {
    "": r'" ".join(rjieba.cut(line)) + "\n"',
    "--offsets": r""""".join([f"{n}\t{a}\t{b}\t{w}\n" for w, a, b in rjieba.tokenize(line)])""",
}


@cache
def gold(test):
    return list(read_corpus(DATA / TESTS[test]))


def lines(test):
    return ["".join(sentence) for sentence in gold(test)]


def read_and_split():
    with open(TRAINING, encoding="utf-8") as file:
        return [line.split() for line in file]


@cache
def trained(order=3, epochs=None):
    return Segmenter.train(read_and_split(), order, epochs=epochs)


def print_accuracy():
    cutters = {
        **PEERS,
        "cmarkov, bundled": Segmenter().cut,
        "cmarkov, trained on PKU": trained().cut,
        "cmarkov, trained on PKU, `epochs=0`": trained(3, 0).cut,
        "cmarkov, trained on PKU, `order=2`": trained(2).cut,
        "cmarkov, trained on PKU, `order=1`": trained(1).cut,
    }
    print("\n### Segmentation: word F1\n")
    print(f"| Segmenter | {' | '.join(TESTS)} |\n|---|{'---|' * len(TESTS)}")
    for name, cut in cutters.items():
        scores = []
        for test in TESTS:
            evaluation = Evaluation(max_examples=0)
            deque(evaluation.compare(cut, gold(test)), maxlen=0)
            scores.append(f"{evaluation.f1:.4f}")
        print(f"| {name} | {' | '.join(scores)} |", flush=True)


def per_character(cut, texts):
    def run():
        for text in texts:
            cut(text)

    return harness.best_time(run) / sum(map(len, texts)) * 1e9


def with_dictionary():
    """A thousand words that the test text uses, so that the dictionary is busy."""
    segmenter = Segmenter()
    words = sorted({word for words in gold("PKU") for word in words if len(word) > 2})
    for word in words[::4][:1000]:
        segmenter.add_word(word, 10)
    return segmenter


def with_jiebas_dictionary():
    segmenter = Segmenter()
    segmenter.load_dictionary(JIEBAS_DICTIONARY)
    return segmenter


def queries(length):
    text = "".join(lines("PKU"))
    return [text[start : start + length] for start in range(0, 100_000, 7)]


def time_cuts():
    pku = lines("PKU")
    clauses = [clause for line in pku for clause in line.split("，")]
    english = (
        (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8").split("\n\n")
    )
    emoji = [f"{query}{chr(0x1F600 + n % 70)}𠮷" * 5 for n, query in enumerate(queries(3)[:2000])]
    rows = {
        "`cut` by line, PKU test, bundled": (Segmenter, pku),
        "`cut` by line, PKU test, trained on PKU": (trained, pku),
        "`cut` by line, PKU test, bundled with 1,000 added words": (with_dictionary, pku),
        "`cut` by line, PKU test, bundled with 349,000 added words": (with_jiebas_dictionary, pku),
        "`cut` by line, PKU test, `merge_singles`": (lambda: Segmenter(merge_singles=True), pku),
        "`cut` by line, UD GSD, bundled": (Segmenter, lines("UD GSD (traditional)")),
        "`cut` by clause, PKU test, bundled": (Segmenter, clauses),
        "`cut` of the PKU test as one text, bundled": (Segmenter, ["".join(pku)]),
        "`cut` of queries of 1 character": (Segmenter, queries(1)),
        "`cut` of queries of 2 characters": (Segmenter, queries(2)),
        "`cut` of queries of 5 characters": (Segmenter, queries(5)),
        "`cut` of English paragraphs": (Segmenter, english),
        "`cut` of text with emoji and astral characters": (Segmenter, emoji),
    }
    for name, (make, texts) in rows.items():
        if harness.selected(name):
            ours = per_character(make().cut, texts)
            peers = {peer: per_character(cut, texts) for peer, cut in PEERS.items()}
            harness.print_row(name, ours, peers, {"rjieba": 2}, "ns a character")
    for kind, texts in ("by line, PKU test, bundled", pku), ("of English paragraphs", english):
        if harness.selected(name := f"`tokenize` {kind}"):
            ours, theirs = (per_character(it.tokenize, texts) for it in (Segmenter(), rjieba))
            harness.print_row(name, ours, {"rjieba": theirs}, unit="ns a character")


def fill_rjieba():
    """It reads no dictionary files."""
    segmenter = rjieba.Jieba.empty()
    with open(JIEBAS_DICTIONARY, encoding="utf-8") as file:
        for word, frequency, tag in map(str.split, file):
            segmenter.add_word(word, int(frequency), tag)


def time_dictionary():
    if harness.selected(name := "`load_dictionary`, 349,000 words"):
        ours, theirs = map(harness.best_time, (with_jiebas_dictionary, fill_rjieba))
        harness.print_row(name, ours, {"rjieba `add_word` loop": theirs}, unit="s")
    words = list(dict.fromkeys(queries(3)))
    makers = {"": Segmenter, "jieba": jieba.Tokenizer, "rjieba": rjieba.Jieba}

    def add_all(segmenter, passes=1):
        """Ends with a cut, and takes many passes, so that work which is put off counts too."""
        start = time.perf_counter()
        for word in words * passes:
            segmenter.add_word(word, 5, "n")
        list(segmenter.cut("我们"))
        return (time.perf_counter() - start) / len(words) / passes * 1e6

    def microseconds(make, is_new):
        segmenter = make()
        segmenter.add_word("我们", 5, "r")  # jieba loads its dictionary now
        first = add_all(segmenter)
        return first if is_new else add_all(segmenter, 30)

    for kind, is_new in ("a new word", True), ("a word that was added before", False):
        if harness.selected(name := f"`add_word`, {kind}"):
            costs = {
                peer: min(microseconds(make, is_new) for _ in range(1 if peer == "jieba" else 3))
                for peer, make in makers.items()
            }
            harness.print_row(name, costs.pop(""), costs, unit="µs")


def process_seconds(*arguments):
    command = [sys.executable, *arguments]
    return harness.best_time(
        lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), 0.6
    )


def time_command():
    @cache
    def corpus():
        return "".join("".join(words) + "\n" for words in read_and_split())

    rows = [
        ("", "28 MB", lambda: corpus() * 5),
        ("", "one line of 5 MB", lambda: corpus().replace("\n", "") + "\n"),
        ("", "20 lines", lambda: "\n".join(lines("PKU")[:20]) + "\n"),
        ("--offsets", "5 MB", corpus),
    ]
    for option, size, text in rows:
        command = ["cmarkov", "segment", *option.split()]
        if harness.selected(name := f"`{' '.join(command)}` on {size}, start included"):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "text.txt")
                path.write_text(text(), "utf-8")
                ours = process_seconds("-m", *command, path)
                theirs = process_seconds("-c", RJIEBA_COMMAND.format(row=RJIEBA_ROWS[option]), path)
            harness.print_row(name, ours, {"rjieba script": theirs}, unit="s")


def time_start():
    if harness.selected(name := "Start: first result after import (limit 50 ms)"):
        runs = [subprocess.check_output([sys.executable, "-c", FIRST_CUT]) for _ in range(3)]
        harness.print_row(name, min(map(float, runs)) * 1e3, {}, unit="ms")
    if harness.selected(name := "Start: a whole process that cuts once"):
        ours, *theirs = (
            process_seconds("-c", f"{start}('我们今天学习数学')") * 1e3
            for start in (
                "from cmarkov import Segmenter; Segmenter().cut",
                "import jieba; jieba.setLogLevel(40); jieba.lcut",
                "import rjieba; rjieba.cut",
            )
        )
        harness.print_row(name, ours, dict(zip(PEERS, theirs, strict=True)), unit="ms")


def time_evaluation_and_training():
    if harness.selected(name := "`evaluate` on the PKU test"):
        segmenter = Segmenter()
        ours = harness.best_time(lambda: segmenter.evaluate(gold("PKU")))
        harness.print_row(name, ours * 1e3, {}, unit="ms")
    for model, epochs in ("count-based model (limit 10×)", 0), ("default model", None):
        if harness.selected(name := f"Train the {model}"):
            sentences, reading = read_and_split(), harness.best_time(read_and_split)
            ours = harness.best_time(lambda: Segmenter.train(sentences, epochs=epochs))  # noqa: B023
            name += f": {ours / reading:.1f}× reading and splitting the PKU file"
            harness.print_row(name, ours, {}, unit="s")


if __name__ == "__main__":
    jieba.setLogLevel(logging.ERROR)
    if harness.selected("word F1"):
        print_accuracy()
    harness.print_header("Segmentation: speed")
    time_cuts()
    time_dictionary()
    time_command()
    time_start()
    time_evaluation_and_training()
