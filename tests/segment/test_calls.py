"""The compiled `cut`, `tokenize` and `add_word` act as methods written in Python would."""

import copy
import inspect
import pickle
import random
import sys
import threading
from fractions import Fraction

import pytest

from cmarkov import Segmenter
from cmarkov.segment import Entry, dictionary

TEXT = "今天学习，数学"


@pytest.mark.parametrize("name", ["cut", "tokenize", "add_word"])
def test_help(seg, name):
    takes = "word, frequency=None, tag=None" if name == "add_word" else "text, *, punctuation=True"
    assert str(inspect.signature(getattr(seg, name))) == f"({takes})"
    assert "word" in getattr(Segmenter, name).__doc__


@pytest.mark.parametrize("name", ["cut", "tokenize", "add_word"])
def test_a_method_can_be_sent_to_another_process(name):
    method = getattr(Segmenter, name)
    assert method.__qualname__ == f"Segmenter.{name}"
    assert pickle.loads(pickle.dumps(method)) is method


def test_words_that_wait_act_as_if_they_did_not():
    choose = random.Random(0)
    for use in Segmenter.cut, lambda seg, text: copy.copy(seg).cut(text):
        lazy, prompt = Segmenter(cache_size=4), Segmenter()
        for step in range(1, 1000):
            word = TEXT[(start := choose.randrange(6)) : start + choose.randint(1, 3)]
            frequency = choose.choice([None, 0, 5, 1e9])
            for seg in lazy, prompt:
                seg.add_word(word, frequency) if step % 50 else seg.remove_word(word)
            expected = prompt.cut(TEXT)
            if step % 333 == 0:
                assert use(lazy, TEXT) == expected and lazy.dictionary == prompt.dictionary


def test_a_word_that_is_removed_and_added_again_comes_last(seg):
    seg.add_word("甲乙"), seg.remove_word("甲乙"), seg.add_word("丙丁"), seg.add_word("甲乙")
    assert seg.dictionary == [Entry("丙丁"), Entry("甲乙")]


def test_no_thread_lists_half_of_a_file(seg):
    listed = []
    lister = threading.Thread(target=lambda: listed.extend(seg.dictionary))

    def blocks():
        yield ["甲乙"], [None], [None]
        lister.start()
        lister.join(0.05)
        yield ["丙丁"], [None], [None]

    seg._add(blocks())
    lister.join()
    assert listed == [Entry("甲乙"), Entry("丙丁")]


def test_ways_to_pass_arguments(seg):
    built = "punctuation!"[: len(TEXT) + 4]  # a string that Python has not interned
    for given in {"punctuation": False}, {"punctuation": []}, {built: 0}:
        assert seg.cut(TEXT, **given) == seg.cut(text=TEXT, **given) == ["今天", "学习", "数学"]
        assert seg.tokenize(TEXT, **given)[2] == ("数学", 5, 7)
    seg.add_word("甲乙", 5, "n"), seg.add_word(tag="n", word="丙丁"), seg.add_word("戊己", tag="v")
    seg.add_word("庚辛", frequency=Fraction(1, 2)), seg.add_word("壬癸", True)
    assert repr(list(map(tuple, seg.dictionary))) == repr(
        [
            *[("甲乙", 5.0, "n"), ("丙丁", None, "n"), ("戊己", None, "v")],
            *[("庚辛", 0.5, None), ("壬癸", 1.0, None)],
        ]
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda seg: seg.cut(),
        lambda seg: seg.cut(punctuation=False),
        lambda seg: seg.cut(TEXT, False),
        lambda seg: seg.cut(TEXT, text=TEXT),
        lambda seg: seg.tokenize(TEXT, mode="search"),
        lambda seg: seg.add_word(),
        lambda seg: seg.add_word("甲乙", 1, "n", 2),
        lambda seg: seg.add_word("甲乙", 1, frequency=2),
        lambda seg: Segmenter.cut(TEXT, TEXT),
        lambda seg: Segmenter.__new__(Segmenter).cut(TEXT),
    ],
)
def test_wrong_calls(seg, call):
    with pytest.raises(TypeError):
        call(seg)


@pytest.mark.parametrize("frequency", [10**400, 1e300, float("nan"), -2])
def test_frequencies_out_of_range(seg, frequency):
    with pytest.raises(ValueError, match="frequency"):
        seg.add_word("甲乙", frequency)


def test_every_kind_of_space_is_trimmed(seg):
    spaces = [*filter(str.isspace, map(chr, range(sys.maxunicode // 17))), *dictionary._PADDING]
    for space in spaces:
        seg.add_word(f"甲乙{space}")
    assert seg.dictionary == [Entry("甲乙")]


def test_the_latest_spelling_of_a_word_stands(seg, tmp_path):
    (tmp_path / "words").write_text("數學 7\n今天 8\n", "utf-8")
    seg.add_word("数学", 1), seg.add_word("數學", 2), seg.add_word("今天", 1)
    seg.load_dictionary(tmp_path / "words")
    seg.add_word("數學", 3), seg.add_word("数学", 4)
    assert seg.dictionary == [Entry("数学", 4), Entry("今天", 8)]


def test_repeated_words_are_not_all_kept(seg):
    for frequency in range(70_000):
        seg.add_word("甲乙", frequency)
    assert sum(len(words) for words, _, _ in seg._decoder.changes) < 5000
    assert seg.dictionary == [Entry("甲乙", 69_999)]


def test_an_interrupted_listing_loses_no_word(seg, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    seg.add_word("甲乙")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(dictionary, "Entry", interrupt)
        repr(seg)
    assert seg.dictionary == [Entry("甲乙")]


def test_a_subclass_may_override_them():
    class Upper(Segmenter):
        def cut(self, text, **options):
            return super().cut(text.upper(), **options)

    assert Upper().cut("a，b", punctuation=False) == ["A", "B"]
