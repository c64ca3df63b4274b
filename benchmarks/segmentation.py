"""Segmentation beside jieba and rjieba: word F1, then speed.

    CMARKOV_DATA=folder python benchmarks/segmentation.py [words of a row's name]

The folder holds segmentation/pku_train.txt, pku_test_gold.txt and the two UD test files.
"""

import logging
import os
import subprocess
import sys
import tempfile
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
PEERS = {"jieba": jieba.lcut, "rjieba": rjieba.cut}
FIRST_CUT = """
import time
{before}
start = time.perf_counter()
{timed}("我们今天学习数学")
print(time.perf_counter() - start)
"""

RJIEBA_COMMAND = """
import sys, rjieba
with open(sys.argv[1], encoding="utf-8") as lines, open(sys.argv[2], "w", encoding="utf-8") as out:
    out.writelines(" ".join(rjieba.cut(line[:-1])) + "\\n" for line in lines)
"""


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
    segmenter.load_dictionary(Path(jieba.__file__).with_name("dict.txt"))
    return segmenter


def time_cuts():
    pku = lines("PKU")
    clauses = [clause for line in pku for clause in line.split("，")]
    rows = {
        "`cut` by line, PKU test, bundled": (Segmenter, pku),
        "`cut` by line, PKU test, trained on PKU": (trained, pku),
        "`cut` by line, PKU test, bundled with 1,000 added words": (with_dictionary, pku),
        "`cut` by line, PKU test, bundled with 349,000 added words": (with_jiebas_dictionary, pku),
        "`cut` by line, PKU test, `merge_singles`": (lambda: Segmenter(merge_singles=True), pku),
        "`cut` by line, UD GSD, bundled": (Segmenter, lines("UD GSD (traditional)")),
        "`cut` by clause, PKU test, bundled": (Segmenter, clauses),
        "`cut` of the PKU test as one text, bundled": (Segmenter, ["".join(pku)]),
    }
    for name, (make, texts) in rows.items():
        if harness.selected(name):
            ours = per_character(make().cut, texts)
            peers = {peer: per_character(cut, texts) for peer, cut in PEERS.items()}
            harness.print_row(name, ours, peers, {"rjieba": 2}, "ns a character")
    if harness.selected(name := "`tokenize` by line, PKU test, bundled"):
        ours, theirs = (per_character(it.tokenize, pku) for it in (Segmenter(), rjieba))
        harness.print_row(name, ours, {"rjieba": theirs}, unit="ns a character")


def time_command():
    if not harness.selected(name := "`cmarkov segment` on 28 MB, start included"):
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "text.txt")
        path.write_text("".join("".join(words) + "\n" for words in read_and_split()) * 5, "utf-8")

        def seconds(*arguments):
            command = [sys.executable, *arguments]
            with open(os.devnull, "wb") as nowhere:
                return harness.best_time(
                    lambda: subprocess.run(command, stdout=nowhere, check=True)
                )

        ours = seconds("-m", "cmarkov", "segment", path)
        theirs = seconds("-c", RJIEBA_COMMAND, path, os.devnull)
    harness.print_row(name, ours, {"rjieba script": theirs}, unit="s")


def first_cut(before, timed):
    command = [sys.executable, "-c", FIRST_CUT.format(before=before, timed=timed)]
    runs = [subprocess.run(command, capture_output=True, check=True) for _ in range(3)]
    return min(float(run.stdout) for run in runs) * 1e3


def time_start_and_training():
    imports = "from cmarkov import Segmenter"
    if harness.selected(name := "Start: first result after import (limit 50 ms)"):
        harness.print_row(name, first_cut(imports, "Segmenter().cut"), {}, unit="ms")
    # rjieba loads its dictionary as it is imported.
    if harness.selected(name := "Start: import and first result"):
        ours = first_cut("", f"{imports}; Segmenter().cut")
        peers = {
            peer: first_cut("", f"import {peer}; {peer}.{cut.__name__}")
            for peer, cut in PEERS.items()
        }
        harness.print_row(name, ours, peers, unit="ms")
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
    time_command()
    time_start_and_training()
