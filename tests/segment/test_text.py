import random
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cmarkov import Segmenter

TRICKY = (
    "我们今天学习數學一二〇○年𠮷丄·，。.,-+%:/@'_ \n\r\0aZé5５w"
    "\u200d\ufe0f\u0301\u20e3👨🇨\ud800\U000e0061"
)


@pytest.mark.parametrize(
    "words",
    [
        "丄/我们/今天/学习/数学",
        "我们/今天/學習/數學",
        "二〇二五年",
        "二○○一年",
        "统一/一九九八年",
        "𠮷田/先生",
        "２０/名/学生",
        "他/在/café/工作",
        "他/在/cafe\u0301/工作",
        "增长/了/3.5%/。",
        "增长/了/３．５％/。",
        "共/1,234,567/人",
        "1/，/234",
        "1/,/2/,/3",
        "他/买/了/iPhone12/手机",
        "5G/网络",
        "COVID-19/ /don't/ \t/e-mail",
        "气温/-5/度",
        "3/-/5/个",
        "1998/年/-/2000/年",
        "3/小时/-/5/小时",
        "1.5/公里/-/2.5/公里",
        "8/点/气温/-5/度",
        "学习/C++/和/C++/11",
        "a/+/+/b",
        "soft\xadware",
        "联系/123_a@qq.com/或/12.li@qq.com/或/12-a+b@qq.com",
        "访问/360.net/。",
        "2024_01_02.txt",
        "1/./combine",
        "3/./IO",
        "10:30/出发",
        "联系/li.ming@example.com/。",
        "联系/li+news@example.com/或/a/+/b",
        "访问/163.com/。",
        "你好/👨‍👩‍👧‍👦/👍🏽/🇨🇳/🇯🇵/❤️/1️⃣/#️⃣/世界",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f/好",
        "他/说/：/“/好/”/——/是/……",
        "我们/\r\n/今天",
    ],
)
def test_known_cuts(seg, words):
    assert seg.cut(words.replace("/", "")) == words.split("/")


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/a/b?q=1&r=%20#top",
        "www.example.com/path",
        "t.cn/a?b=1",
        "example.com?q=1",
        "example.com:8080/a",
        "HTTP://example.com:8080/wiki/Python_(language)",
    ],
)
@pytest.mark.parametrize("after", ["。", "了解", ".", ")", ""])
def test_urls_stay_whole(seg, url, after):
    assert seg.cut(f"访问{url}{after}") == ["访问", url, *filter(None, [after])]


def test_a_slash_between_words_is_no_url(seg):
    assert seg.cut("Node.js/React") == ["Node.js", "/", "React"]


def test_a_variation_selector_stays_with_its_character(seg):
    assert not any(word[0] == "\U000e0100" for word in seg.cut("葛\U000e0100城"))


def test_extension_characters_are_han():
    seg = Segmenter.train([["𠮷田", "和", "㐀\U00031350", "〇"]] * 3)
    assert seg.cut("𠮷田和㐀\U00031350") == ["𠮷田", "和", "㐀\U00031350"]


def test_numbers_join_their_units_if_the_corpus_does(corpus):
    dates = [["今天", "是", f"{year}年", "。"] for year in range(1990, 1999)]
    assert Segmenter.train(corpus + dates).cut("今天是２０２５年。")[2] == "２０２５年"
    assert "2025" in Segmenter.train(corpus).cut("数学2025家")


def test_a_name_keeps_its_dot_if_the_corpus_does(seg, corpus):
    trained = Segmenter.train([*corpus, *[["比尔·盖茨", "的", "家"]] * 3])
    assert trained.cut("比尔·盖茨的家", punctuation=False) == ["比尔·盖茨", "的", "家"]
    assert seg.cut("比尔·盖茨", punctuation=False) == ["比尔", "盖茨"]


def test_punctuation_can_be_dropped(seg):
    text = "你好， 世界！👍 $3.5"
    assert seg.cut(text, punctuation=False) == ["你好", "世界", "👍", "$", "3.5"]
    assert seg.tokenize(text, punctuation=False)[1] == ("世界", 4, 6)
    assert seg.cut_many([text], punctuation=False) == [seg.cut(text, punctuation=False)]


@given(st.text(TRICKY, max_size=60) | st.text(max_size=30))
@example("")
def test_words_spell_the_text_at_their_offsets(seg, text):
    words, tokens = seg.cut(text), seg.tokenize(text)
    assert "".join(words) == text
    assert all(words)
    assert [text[start:end] for _, start, end in tokens] == [word for word, _, _ in tokens] == words


def test_every_code_point_survives(seg):
    text = "".join(map(chr, range(0x110000)))
    assert "".join(seg.cut(text)) == text


def test_width_and_script_do_not_change_the_cuts(seg):
    forms = (
        "這個國家的經濟在２０２４年增長了５．２％，ＧＤＰ很高",
        "这个国家的经济在2024年增长了5.2%,GDP很高",
    )
    assert unicodedata.normalize("NFKC", forms[0]) != forms[1]
    first, second = ([end for _, _, end in seg.tokenize(text)] for text in forms)
    assert first == second


def test_white_space_makes_texts_independent(corpus):
    seg, rng = Segmenter.train(corpus), random.Random(1)
    for _ in range(500):
        a, b = ("".join(rng.choices("我们天学生大研究", k=rng.randint(1, 6))) for _ in "ab")
        assert seg.cut(f"{a} {b}") == [*seg.cut(a), " ", *seg.cut(b)]


def test_a_long_text_without_punctuation(seg):
    assert seg.cut("我们今天学习数学" * 50_000) == ["我们", "今天", "学习", "数学"] * 50_000


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_cut_many_equals_cut(seg, corpus, n_jobs):
    texts = ["".join(sentence) for sentence in corpus] * 150 + ["", "a"]
    assert seg.cut_many(iter(texts), n_jobs=n_jobs) == [seg.cut(text) for text in texts]
    assert seg.cut_many([]) == []


def test_only_strings_are_text(seg):
    with pytest.raises(TypeError, match="not bytes"):
        seg.cut("中".encode())
    with pytest.raises(TypeError, match="text 1 must be a str"):
        seg.cut_many(["中", None])
    with pytest.raises(TypeError, match="not one str"):
        seg.cut_many("中文")


def test_score_tells_natural_from_garbled(seg):
    text = "经济的发展需要稳定的社会环境，也需要不断提高教育水平。"
    shuffled = "".join(random.Random(0).sample(text, len(text)))
    misread = text.encode().decode("gbk", "replace")
    assert seg.score(text) > seg.score(shuffled) + 1
    assert seg.score(shuffled) > seg.score(misread) + 1
    assert seg.score("") == 0
