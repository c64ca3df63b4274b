"""Saving, seeded fuzzing, and growth. CMARKOV_FUZZ_ROUNDS makes the fuzzing longer."""

import contextlib
import copy
import io
import os
import pickle
import random
import signal
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import cmarkov
from cmarkov import Segmenter
from cmarkov.segment import read_corpus
from cmarkov.segment.segmenter import BUNDLED_FILE

ROUNDS = int(os.environ.get("CMARKOV_FUZZ_ROUNDS", 150))
PIECES = [
    *"我们今天学生數一二〇○年𠮷·，。.,-+%:/@'_[]#()\t \n\r\0aZé5５\u200d\ufe0f\u0301\u20e3👨🇨—",
    *("http://", "www.", "/n", " 5 ", " 0\n", "\ufeff", "\U0010ffff", "1\t词" + "\t_" * 8 + "\n"),
]


def noise(rng, longest=40):
    return "".join(rng.choices(PIECES, k=rng.randrange(longest)))


def exercise(seg, rng):
    texts = [noise(rng), noise(rng, 700), "我们今天学习数学。"]
    assert ["".join(seg.cut(text)) for text in texts] == texts
    assert ["".join(words) for words in seg.cut_many(texts)] == texts
    assert all(np.isfinite(seg.score(text)) for text in texts)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_saving_pickling_and_copying(corpus, order, tmp_path):
    seg = Segmenter.train(corpus, order)
    seg.add_word("天学", 5, "nz")
    seg.add_word("数学", 0)
    seg.cache_size, seg.merge_singles = 7, True
    cmarkov.save(seg, tmp_path / "model")
    text = "".join(map("".join, corpus))
    for twin in cmarkov.load(tmp_path / "model"), pickle.loads(pickle.dumps(seg)), copy.copy(seg):
        assert (twin.cut(text), twin.score(text)) == (seg.cut(text), seg.score(text))
        assert twin.evaluate(corpus).errors == seg.evaluate(corpus).errors
        assert (twin.dictionary, twin.cache_size, twin.merge_singles) == (seg.dictionary, 7, True)
        twin.remove_word("天学")
        assert len(seg.dictionary) == 2


def test_training_is_reproducible(corpus):
    assert pickle.dumps(Segmenter.train(corpus)) == pickle.dumps(Segmenter.train(corpus))


@pytest.mark.parametrize("order", [1, 3])
def test_files_of_earlier_releases_still_cut(order):
    seg = cmarkov.load(Path(__file__).parents[1] / f"fixtures/Segmenter-order{order}.cmarkov")
    assert seg.cut("李小福今天学习云计算。") == ["李小福", "今天", "学习", "云计算", "。"]


def test_the_bundled_data_is_small():
    assert sum(path.stat().st_size for path in Path(BUNDLED_FILE).parent.iterdir()) < 5_000_000


@pytest.mark.fuzz
def test_fuzzed_text_and_dictionaries():
    rng = random.Random(6)
    for _ in range(ROUNDS):
        seg, text = Segmenter(merge_singles=rng.random() < 0.3), noise(rng, 400) + "\ud800"
        for _ in range(20):
            word = text[rng.randrange(len(text)) :][: rng.choice([1, 2, 3, 5, 255])]
            if len(word.strip().splitlines()) == 1:
                seg.add_word(word, rng.choice([None, 0, 1, 1e200]))
        assert "".join(seg.cut(text)) == text
        exercise(seg, rng)


def noisy_file(rng, longest):
    content = bytearray(noise(rng, longest).encode())
    if content and rng.random() < 0.2:
        content[rng.randrange(len(content))] = rng.randrange(256)
    return io.BytesIO(content)


@pytest.mark.fuzz
def test_fuzzed_corpora():
    rng, accepted = random.Random(7), 0
    for _ in range(ROUNDS):
        format = rng.choice(["auto", "auto", "words", "words", "tagged", "conllu"])
        try:
            sentences = list(read_corpus(noisy_file(rng, 80), format))
            seg = Segmenter.train(sentences, rng.randint(1, 3))
        except ValueError:
            continue
        assert 0 <= seg.evaluate(sentences).f1 <= 1
        exercise(seg, rng)
        accepted += 1
    assert accepted > ROUNDS // 5


@pytest.mark.fuzz
def test_fuzzed_dictionary_files():
    rng, accepted = random.Random(9), 0
    for _ in range(ROUNDS):
        seg = Segmenter()
        try:
            seg.load_dictionary(noisy_file(rng, 30), encoding=rng.choice(["utf-8"] * 3 + ["gbk"]))
        except ValueError:
            assert not seg.dictionary
            continue
        exercise(seg, rng)
        accepted += 1
    assert accepted > ROUNDS // 5


def slots(state):
    for key, value in state.items():
        yield state, key
        if isinstance(value, dict):
            yield from slots(value)


def damaged(value, rng):
    if not isinstance(value, np.ndarray) or not value.size or rng.random() < 0.1:
        return rng.choice([None, -1, 2, 10**30, "x", [], [[1]], {}, np.zeros(3)])
    if rng.random() < 0.3:
        return rng.choice([value[:-1], value[::-1], value[:0], value[None], value.astype(float)])
    raw = np.frombuffer(bytearray(value.tobytes()), np.uint8)
    raw[rng.randrange(raw.size)] = rng.randrange(256)
    return raw.view(value.dtype).reshape(value.shape)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.fuzz
def test_fuzzed_tables(corpus, order):
    rng, original, accepted = random.Random(8), Segmenter.train(corpus, order)._to_state(), 0
    for _ in range(4 * ROUNDS):
        state = copy.deepcopy(original)
        holder, key = rng.choice(list(slots(state)))
        holder[key] = damaged(holder[key], rng)
        with contextlib.suppress(ValueError):
            seg = Segmenter._from_state(state)
            seg.add_word("天学", 3)
            exercise(seg, rng)
            accepted += 1
    assert 0 < accepted < 4 * ROUNDS


def test_the_largest_weights_do_not_overflow(corpus):
    state = Segmenter.train(corpus)._to_state()
    for name in "unigrams", "group_pairs", "repeats":
        weights = state["model"]["corrections"][name]
        weights[..., 1::2], weights[..., ::2] = 4095, -4095
    text = "我们今天学习数学" * 2000
    assert Segmenter._from_state(state).cut(text) == list(text)


@pytest.mark.parametrize("piece", ["学", "一", "1,", "1.", "a-", "a+", "-", "\u200d", "(", "a://"])
def test_repetitive_text_takes_one_pass(seg, piece):
    """Quadratic work on a million characters would not finish."""
    seg.add_word(piece * 20, 5)
    text = piece * (1_000_000 // len(piece))
    assert "".join(seg.cut(text)) == text


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("method", ["cut", "tokenize", "score", "cut_many"])
@pytest.mark.parametrize("words", [[], ["天学", "习数学我"]])
def test_a_signal_acts_inside_one_huge_text(seg, method, words):
    """Outside compiled code, all the signals that came meanwhile would be handled as one."""
    handled = []

    def interrupt_the_third_time(*_):
        handled.append(None)
        if len(handled) == 3:
            raise TimeoutError

    for word in words:
        seg.add_word(word)
    text = "我们今天学习数学" * 400_000
    call = partial(getattr(seg, method), [text] if method == "cut_many" else text)
    before = seg.cut(text[:600])
    previous = signal.signal(signal.SIGALRM, interrupt_the_third_time)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
        with pytest.raises(TimeoutError):
            call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert seg.cut(text[:600]) == before


def test_cutting_imports_nothing_heavy(tmp_path):
    (tmp_path / "words").write_text("天学 5\nC++\n", "utf-8")
    code = f"""if True:
        import argparse, sys
        argparse.ArgumentParser()  # which itself imports dataclasses from Python 3.14 on
        before = set(sys.modules)
        from cmarkov.cli import main
        words, model = {str(tmp_path / "words")!r}, {BUNDLED_FILE!r}
        assert main(["segment", words, "-d", words, "--merge-singles"]) == 0
        assert main(["segment", words, "-m", model, "--offsets"]) == 0
        heavy = {{"numpy", "dataclasses"}} & (set(sys.modules) - before)
        assert not heavy, heavy
    """
    subprocess.run([sys.executable, "-c", code], stdout=subprocess.DEVNULL, check=True)


def test_memory_is_linear_in_the_text(seg):
    def peak(text):
        tracemalloc.start()
        seg.cut(text)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak("我们今天学习数学" * 20_000) < 11 * peak("我们今天学习数学" * 2_000)


@pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="reads /proc, and a sanitizer holds on to freed memory",
)
def test_no_memory_growth_over_many_calls():
    code = """if True:
        from cmarkov import Segmenter
        from cmarkov._native.host import Host
        seg = Segmenter(cache_size=50)
        def pages_after(calls):
            for i in range(calls):
                text = f"我们今天学习{i}𠮷数学。"
                seg.cut(text), seg.tokenize(text, punctuation=False), seg.score(text)
                if i % 10 == 0:
                    seg.add_word("天学", 3), seg.remove_word("天学")
                    seg._decoder.cut_many((text, text), True, Host())
            return int(open("/proc/self/statm").read().split()[1])
        before = pages_after(5_000)
        print(pages_after(100_000) - before)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert int(done.stdout) < 100
