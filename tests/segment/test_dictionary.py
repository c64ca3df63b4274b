import io
import itertools
import math
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cmarkov import Segmenter
from cmarkov.segment import Entry, read_dictionary


def test_words_come_and_go_in_one_instance_only(seg):
    text, other = "我们研究隐马尔可夫模型", Segmenter()
    before = seg.cut(text)
    for segmenter in seg, other:
        segmenter.add_word("隐马尔可夫模型")
        assert segmenter.cut(text) == ["我们", "研究", "隐马尔可夫模型"] != before
    assert seg.remove_word("隱馬爾可夫模型")
    assert not seg.remove_word("隐马尔可夫模型")
    assert seg.cut(text) == Segmenter().cut(text) == before != other.cut(text)


@pytest.mark.parametrize("word", ["C++", ".NET", "比尔·盖茨", "Edu Trust认证", "3号线", "天学"])
def test_a_word_without_a_frequency_is_always_kept(seg, word):
    seg.add_word(word)
    assert word in seg.cut(f"我们今{word}习数学", punctuation=False)


def test_a_word_never_splits_a_latin_word_or_number(seg):
    seg.add_word("12手机")
    assert seg.cut("iPhone12手机") == ["iPhone12", "手机"]


def test_context_can_overrule_a_word_with_a_frequency(seg):
    seg.add_word("天学", 5)
    assert seg.cut("天学") == ["天学"]
    assert seg.cut("我们今天学习数学") == ["我们", "今天", "学习", "数学"]


def test_kept_words_that_overlap(seg):
    for word in "研究", "研究生", "生命", "北京", "大学", "北京大学":
        seg.add_word(word)
    assert seg.cut("北京大学研究生命") == ["北京大学", "研究", "生命"]


def test_frequency_0_splits_a_word(seg):
    assert seg.cut("数学家") == ["数学家"]
    seg.add_word("数学家", 0)
    assert seg.cut("他是数学家") == ["他", "是", "数学", "家"]
    seg.add_word("数学", 0)
    assert seg.cut("他是数学家") == ["他", "是", "数", "学", "家"]


def path_weight(model, words):
    """Adds up a path's weights straight from the model's arrays."""
    symbols = [0, 0, *(model.symbol_of[ord(c)] for c in "".join(words)), 0, 0]
    bits = "111" + "".join("0" * (len(word) - 1) + "1" for word in words) + "1"
    total = 0
    for i in range(len(symbols) - 3):
        a, b, c, following = symbols[i : i + 4]
        edge = int(bits[i : i + 4], 2)
        for layer in model.probabilities, model.corrections:
            rows = [
                *(layer.unigrams[c, 0], layer.unigrams[b, 1], layer.unigrams[following, 2]),
                layer.group_pairs[layer.groups[b], layer.groups[c]],
                layer.repeats[(b == c) + 2 * (a == c and b != 0)],
            ]
            total += sum(int(row[edge & 7]) for row in rows)
            total += layer.bigram_weights[layer.bigram_entries == b << 20 | c << 4 | edge & 7].sum()
            trigram = a << 36 | b << 20 | c << 4 | edge
            total += layer.trigram_weights[layer.trigram_entries == trigram].sum()
    return total


def all_cuts(text):
    for cuts in itertools.product(["", " "], repeat=len(text) - 1):
        yield "".join(map(str.__add__, text, [*cuts, ""])).split()


def test_decoding_with_a_dictionary_is_exact(corpus):
    seg, rng = Segmenter.train(corpus), random.Random(4)
    model = seg._model
    for _ in range(60):
        text = "".join(rng.choices("我们天学生大", k=7))
        bonuses = {}
        for _ in range(rng.randint(0, 5)):
            word = text[(start := rng.randrange(6)) : start + rng.randint(2, 5)]
            seg.add_word(word, frequency := rng.choice([None, 1, 1000]))
            shortfall = max(path_weight(model, cut) for cut in all_cuts(word))
            shortfall -= path_weight(model, [word])
            soft = shortfall + round(128 * (3 + math.log1p(frequency or 0) / 2)) * (len(word) - 1)
            bonuses[word] = soft if frequency else (2 * len(word) - 1) << 20
        weights = {
            tuple(cut): path_weight(model, cut) + sum(bonuses.get(word, 0) for word in cut)
            for cut in all_cuts(text)
        }
        assert weights[tuple(seg.cut(text))] == max(weights.values())
        for word in bonuses:
            seg.remove_word(word)


def test_long_runs_of_kept_words_stay_exact(seg):
    long_word = "".join(map(chr, range(0x5000, 0x50FF)))
    for word in "天学", "习数学", "学，我", long_word:
        seg.add_word(word)
    words = ["天学", "习数学"] * 700 + [long_word, "学，我", "天学"] * 3
    assert seg.cut("".join(words)) == words


def test_words_added_together_act_as_if_added_one_by_one(seg):
    rng, text = random.Random(5), "我们今天学习-5数学，一〇\x01ab·大学生"
    pieces = [text[(i := rng.randrange(len(text))) : i + rng.randint(1, 6)] for _ in range(400)]
    for piece in pieces:
        seg.add_word(piece, rng.choice([None, 0, 0.1, 30]))
        seg.add_word(piece[::-1], 2)
    together = Segmenter._from_state(seg._to_state())
    texts = ["".join(rng.choices(pieces, k=3)) for _ in range(300)]
    assert together.cut_many(texts) == seg.cut_many(texts)


def test_lines_are_counted_across_blocks(seg):
    lines = "云计算 5 n\n\n# 注释\nC++ 3\n".encode() * 5000
    assert list(read_dictionary(io.BytesIO(lines))) == [("云计算", 5, "n"), ("C++", 3, None)] * 5000
    with pytest.raises(ValueError, match="line 20001"):
        seg.load_dictionary(io.BytesIO(lines + "词语 -5".encode()))


def test_merging_single_characters():
    seg = Segmenter.from_word_frequencies({"我": 900, "很": 900, "好": 900, "很好": 0.1})
    assert seg.cut("我很好") == ["我", "很", "好"]
    seg.merge_singles = True
    assert seg.tokenize("我很好") == [("我", 0, 1), ("很好", 1, 3)]
    assert seg.cut_many(["很，好", "很好"], punctuation=False) == [["很", "好"], ["很好"]]
    seg.add_word("很好", 0)
    assert seg.cut("我很好") == ["我", "很", "好"]


def test_merging_takes_the_longest_known_word_from_the_left():
    rng, letters = random.Random(4), "甲乙丙丁"
    known = {"".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(60)}
    seg = Segmenter.from_word_frequencies(dict.fromkeys(known, 1e-3) | dict.fromkeys(letters, 1e6))
    seg.add_word(banned := min(known, key=lambda word: (len(word), word)), 0)
    texts = ["".join(rng.choices([*letters, "，", *sorted(known)], k=6)) for _ in range(200)]
    assert seg.cut_many(texts) == [list(text) for text in texts]
    words = sorted((word for word in known - {banned} if len(word) <= 8), key=len, reverse=True)
    seg.merge_singles = True
    assert seg.cut_many(texts) == [re.findall("|".join([*words, "."]), text) for text in texts]
    seg.merge_singles = False
    assert seg.cut(texts[0]) == list(texts[0])


def test_a_large_dictionary_acts_like_the_words_that_occur(seg):
    small, texts = Segmenter(), ["我们今天学习数学" * 30, "今天", "天学", "好的人", "很好的人"]
    for segmenter in seg, small:
        segmenter.add_word("天学"), segmenter.add_word("数学我们", 9)
        segmenter.add_word("好的人"), segmenter.add_word("习数学我们今")
    others = (f"今{chr(0x6000 + i // 200)}{chr(0x7000 + i % 200)} 3\n" for i in range(20_000))
    seg.load_dictionary(io.BytesIO("".join(others).encode()))
    assert seg.cut_many(texts) == small.cut_many(texts) != Segmenter().cut_many(texts)


def test_the_cache_never_shows(seg, tmp_path):
    cached, text = Segmenter(cache_size=2), "今天学习，数学"
    (tmp_path / "words").write_text("习，数\n", "utf-8")
    changes = [
        lambda segmenter: segmenter.cut(text).clear(),
        lambda segmenter: segmenter.add_word("天学"),
        lambda segmenter: segmenter.load_dictionary(tmp_path / "words"),
        lambda segmenter: setattr(segmenter, "merge_singles", True),
        lambda segmenter: segmenter.remove_word("天学"),
    ]
    for change in changes:
        for segmenter in seg, cached:
            change(segmenter)
        for _ in range(2):
            assert cached.cut(text) == seg.cut(text)
        assert cached.tokenize(text, punctuation=False) == seg.tokenize(text, punctuation=False)
        assert cached.cut(text)[0] is cached.cut(text)[0]
    assert cached.cut("我们")[0] is cached.cut("我们")[0]


@pytest.mark.parametrize("cache_size", [0, 8])
def test_threads_cut_while_the_dictionary_changes(cache_size):
    seg, text = Segmenter(cache_size=cache_size), "我们今天学习数学" * 100
    without = seg.cut(text)
    seg.add_word("天学")
    allowed = [without, seg.cut(text)]

    def change():
        for i in range(3000):  # enough words to move the table several times
            seg.add_word(chr(0x3400 + i) * 3)
            seg.remove_word("天学") if i % 2 else seg.add_word("天学")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            changing = pool.submit(change)
            assert all(pool.map(lambda _: seg.cut(text) in allowed, range(1000)))
            changing.result()
    finally:
        sys.setswitchinterval(interval)
    assert seg.cut(text) == without


def test_the_file_format():
    lines = {
        "云计算 5": ("云计算", 5, None),
        " 李小福\t2\tnr ": ("李小福", 2, "nr"),
        "": None,
        "凯特琳\u3000NR": ("凯特琳", None, "NR"),
        "台中": ("台中", None, None),
        "easy_install 3 eng": ("easy_install", 3, "eng"),
        "Edu Trust认证 2000": ("Edu Trust认证", 2000, None),
        "big data": ("big data", None, None),
        "C++ nz": ("C++", None, "nz"),
        "# 我的 词典": None,
        "\u200b新冠\u200b 7": ("新冠", 7, None),
        "\x1a": None,
        "维生素 C": ("维生素 C", None, None),
        "华为 Mate": ("华为 Mate", None, None),
        "华为\tBrand": ("华为", None, "Brand"),
        "１，２３４": ("１，２３４", None, None),
        "一而再，再而三，三而竭 3": ("一而再，再而三，三而竭", 3, None),
        "北京 上海 3 ns": ("北京 上海", 3, "ns"),
        "985": ("985", None, None),
        "先天下之忧而忧，后天下之乐而乐 0.5": ("先天下之忧而忧，后天下之乐而乐", 0.5, None),
    }
    for encoding in "utf-8", "gb18030", "utf-16-le":
        file = io.BytesIO(("\ufeff" + "\r\n".join(lines)).encode(encoding))
        assert list(read_dictionary(file, encoding)) == list(filter(None, lines.values()))
        assert not file.closed


@pytest.mark.parametrize(
    "line", ["词语 -5", "词语 1,000 n", "词语,5,n", "词语;5", '"词语" 5', "词语 1e999", "长" * 256]
)
def test_a_bad_line_is_named_and_nothing_is_added(seg, line):
    with pytest.raises(ValueError, match="line 2"):
        seg.load_dictionary(io.BytesIO(f"云计算\n{line}\n".encode()))
    assert seg.dictionary == []


def test_a_default_tag(seg):
    seg.load_dictionary(io.BytesIO("李小福\n云计算 5 n".encode()), tag="nr")
    assert seg.dictionary == [Entry("李小福", None, "nr"), Entry("云计算", 5, "n")]


@pytest.mark.parametrize("entry", [("",), (" ",), (3,), ("甲\n乙",), ("甲乙", -1), ("甲乙", "5")])
def test_bad_words(seg, entry):
    with pytest.raises(ValueError, match="must be"):
        seg.add_word(*entry)


@pytest.mark.parametrize(
    "line", ["云计算 n 5", "云计算 5 名词", "云计算 5 n extra", "云计算\t术语"]
)
def test_stray_fields_do_not_become_part_of_the_word(seg, line):
    with pytest.raises(ValueError, match=r"line 1: the fields are word, frequency"):
        seg.load_dictionary(io.BytesIO(line.encode()))


def test_a_phrase_that_looks_like_fields_takes_both(seg):
    seg.load_dictionary(io.BytesIO("维生素 c 5 n\n第 5 大道 3 ns".encode()))
    assert [entry.word for entry in seg.dictionary] == ["维生素 c", "第 5 大道"]


@pytest.mark.parametrize(
    "line",
    [
        *("云计算 大数据", "云计算 名词", "词语 词频 词性", "5 云计算", "云计算 5%"),
        *("云计算/n", "云计算:5", "云计算：5", "云计算=5", "C++,5"),
        *("云计算，大数据，区块链", "云计算、大数据、区块链", "['云计算', '大数据', '区块链']"),
    ],
)
def test_other_layouts_are_not_taken_for_one_word(seg, line):
    with pytest.raises(ValueError, match=r"line 1: .* is one word, give it a frequency and a tag"):
        seg.load_dictionary(io.BytesIO(line.encode()))


def test_invisible_characters_around_a_word_are_dropped(seg):
    seg.add_word("\ufeff今天学习\u200b\r\n")
    assert seg.cut("今天学习") == ["今天学习"]
