import csv
import io
import itertools
import math
import random
from collections import deque

import numpy as np
import pytest

from cmarkov import Segmenter
from cmarkov.segment import Evaluation, Mistake, read_corpus

SENTENCES = [["中央", "电视台", "报道", "1/2", "["], ["我们", "学习", "/"]]
PLAIN = "中央  电视台\u3000报道\t1/2 [\n\n我们 学习 /\n"
TAGGED = "19980101-01-001-001/m [中央/n 电视台/n]nt 报道/v 1/2/m [/w\n我们/r 学习/v //w\n"


def conllu(sentences):
    rows = []
    for words in sentences:
        rows += ["# text = " + "".join(words), "1-2\t合\t" + "\t".join("_" * 8)]
        rows += [f"{i}\t{word}\t_\tX\t" + "\t".join("_" * 6) for i, word in enumerate(words, 1)]
        rows += ["3.1\t空\t" + "\t".join("_" * 8), ""]
    return "\n".join(rows)


@pytest.mark.parametrize("text", [PLAIN, TAGGED, conllu(SENTENCES)], ids=["words", "pos", "conllu"])
@pytest.mark.parametrize(
    ("start", "newline", "encoding"),
    [("", "\n", "utf-8"), ("\ufeff\n", "\r\n", "utf-8"), ("", "\r", "gbk"), ("", "\n", "utf-16")],
)
def test_every_format_reads_alike(text, start, newline, encoding):
    file = io.BytesIO((start + text).replace("\n", newline).encode(encoding))
    assert list(read_corpus(file, encoding=encoding)) == SENTENCES


def test_penn_treebank_tags():
    (sentence,) = read_corpus(io.BytesIO("上海_NR 1/2_CD a_b_NN 。_PU".encode()))
    assert (sentence, sentence.tags) == (["上海", "1/2", "a_b", "。"], ["NR", "CD", "NN", "PU"])


def test_ideographic_spaces_do_not_make_a_sentence_a_row():
    assert list(read_corpus(io.BytesIO("共\u3000有\u300012".encode()))) == [["共", "有", "12"]]


def test_tags_are_kept():
    assert next(read_corpus(io.BytesIO(TAGGED.encode()))).tags == ["n", "n", "v", "m", "w"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            "好 的\n".encode() * 9000 + "我们".encode("gbk"),
            {},
            "line 9001: .* not utf-8.*--encoding",
        ),
        ("好\n".encode("utf-16") + b"\0\xd8a\0", {"encoding": "utf-16"}, "line 2: .* not utf-16"),
        (b"", {"encoding": "klingon"}, "no text encoding called 'klingon'"),
        (b"", {"format": "xml"}, "format must be"),
        ((TAGGED + "没有 标记/n").encode(), {}, "line 3: '没有' is not word/POS"),
        (conllu(SENTENCES).replace("\t", " ").encode(), {}, "line 2: a CoNLL-U row"),
        ("我们/今天/学习/数学\n".encode(), {}, "no spaces between its words"),
        ("我们今天学习数学。\n".encode(), {}, "no spaces between its words"),
        ("我\tB\n们\tE\n\n好\tS\n".encode(), {}, "column of character tags"),
    ],
    ids=range(9),
)
def test_bad_corpora(content, options, message):
    with pytest.raises(ValueError, match=message):
        list(read_corpus(io.BytesIO(content), **options))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("你好。\n我们学习。\n天气好", "no spaces"),
        ("我们\n学习\n\n好", "one word on each line"),
        ("我们/学习/。\n好/的", "no spaces"),
        ("我们|学习\n好|的", "no spaces"),
        ("我们/ 学习/ 数学", "more than spaces"),
        ("我们 / 学习 / 数学", "more than spaces"),
        ('["我们", "学习"]', "more than spaces"),
        ("我们/代词 学习/动词", "more than spaces"),
        ("我/B 们/E 好/S", "tag on each character"),
        ("我们\tr\n学习\tv", "a word and its tag"),
        ("我们 5 r\n学习 3", "word frequencies"),
        ("1\t我们 学习\n2\t他们 好", "column of numbers"),
    ],
)
def test_other_layouts_are_not_taken_for_words(text, message):
    with pytest.raises(ValueError, match=message):
        read_corpus(io.BytesIO(text.encode()))
    forced = read_corpus(io.BytesIO(text.encode()), "words")
    assert list(forced) == [line.split() for line in text.split("\n") if line]


@pytest.mark.parametrize(
    "text", ["[中/j 美/j]/nz 好{hao3}/a 。/w", "中#NR 美#NR 好#VA 。#PU", "中_j 美_j 好_a 。_wp"]
)
def test_other_spellings_of_tags(text):
    assert list(read_corpus(io.BytesIO(text.encode()))) == [["中", "美", "好", "。"]]


@pytest.mark.parametrize("container", [tuple, iter, np.array])
def test_a_sentence_is_any_iterable_of_words(seg, container):
    assert seg.evaluate(map(container, SENTENCES)).scores() == seg.evaluate(SENTENCES).scores()
    text = "中央电视台报道我们学习"
    assert Segmenter.train(map(container, SENTENCES)).cut(text) == Segmenter.train(SENTENCES).cut(
        text
    )


def test_wrong_arguments_are_named(seg):
    with pytest.raises(ValueError, match="sentence 1 is not a list of words but nan"):
        seg.evaluate([["好"], math.nan])
    with pytest.raises(ValueError, match="smoothing is for order=1"):
        Segmenter.train(SENTENCES, smoothing=2)
    for frequencies in "dict.txt", ["我们"], {1: 1}:
        with pytest.raises(ValueError, match="expected a word and its count"):
            Segmenter.from_word_frequencies(frequencies)
    with pytest.raises(ValueError, match="frequency of '好' must be"):
        Segmenter.from_word_frequencies({"好": 10**400})
    with pytest.raises(TypeError, match=r"give a path .* not list"):
        seg.load_dictionary(["云计算"])


def compared(gold, predicted, **options):
    evaluation, answers = Evaluation(**options), iter(predicted)
    deque(evaluation.compare(lambda text: next(answers), gold), maxlen=0)
    return evaluation


def test_scores_and_categories(tmp_path):
    gold = ["研究 生命 起源", "李小福 喜欢 云计算", "+3 号 飞船"]
    predicted = ["研究生 命 起源", "李 小福 喜欢 云 计算", "+3号 飞船"]
    result = compared(
        map(str.split, gold),
        map(str.split, predicted),
        vocabulary={"研究", "生命", "起源", "喜欢", "号"},
        names={"李小福"},
    )
    assert result.scores() == pytest.approx(
        {"precision": 3 / 10, "recall": 3 / 9, "f1": 6 / 19}
        | {"oov_rate": 4 / 9, "oov_recall": 1 / 4, "iv_recall": 2 / 5}
    )
    assert result.errors == [
        Mistake("ambiguity", 0, 0, ("研究", "生命"), ("研究生", "命")),
        Mistake("proper noun", 1, 0, ("李小福",), ("李", "小福")),
        Mistake("unknown word", 1, 5, ("云计算",), ("云", "计算")),
        Mistake("digits and letters", 2, 0, ("+3", "号"), ("+3号",)),
    ]
    assert set(result.error_shares.values()) == {0.25}
    assert "云计算  cut as  云 计算" in str(result)
    result.export_errors(tmp_path / "errors.csv")
    rows = list(csv.reader((tmp_path / "errors.csv").read_text("utf-8").splitlines()))
    assert rows[1] == ["ambiguity", "0", "0", "研究 生命", "研究生 命"]
    assert rows[4][3:] == ["'+3 号", "'+3号"]


def test_correct_words_are_the_shared_spans():
    rng = random.Random(5)
    for _ in range(200):
        ends = [[0, *sorted(rng.sample(range(1, 12), rng.randint(0, 11))), 12] for _ in "ab"]
        spans = [list(itertools.pairwise(cuts)) for cuts in ends]
        gold, predicted = (["字" * (end - start) for start, end in side] for side in spans)
        assert compared([gold], [predicted]).correct_words == len({*spans[0]} & {*spans[1]})


def test_proper_nouns_come_from_tags_names_or_the_dictionary(seg):
    gold = [["我们今天", "学习"]]
    tagged = read_corpus(io.BytesIO("我们今天/nr 学习/v".encode()))
    assert seg.evaluate(gold).errors[0].category == "unknown word"
    assert seg.evaluate(gold, vocabulary=gold[0]).errors[0].category == "ambiguity"
    assert seg.evaluate(tagged).errors[0].category == "proper noun"
    assert seg.evaluate(gold, names=["我们今天"]).errors[0].category == "proper noun"
    seg.add_word("我们今天", 0, "nz")
    assert seg.evaluate(gold).errors[0].category == "proper noun"


def test_nothing_to_count(seg):
    assert math.isnan(seg.evaluate([["我们"]]).oov_recall)
    with pytest.raises(ValueError, match="no gold words"):
        seg.evaluate([])
    with pytest.raises(ValueError, match="sentence 0 is not a list"):
        seg.evaluate(["我们 学习"])


@pytest.mark.parametrize(
    ("options", "lowest"), [({}, 0.957), ({"epochs": 0}, 0.950), ({"order": 1}, 0.81)]
)
def test_pku_f1(data_dir, options, lowest):
    seg = Segmenter.train(read_corpus(data_dir / "segmentation/pku_train.txt"), **options)
    result = seg.evaluate(read_corpus(data_dir / "segmentation/pku_test_gold.txt"))
    assert result.gold_words == 104_372
    assert result.f1 >= lowest


@pytest.mark.parametrize(
    ("name", "lowest"),  # jieba 0.42.1 scores 0.8183, 0.7954 and 0.7419
    [
        ("pku_test_gold.txt", 0.8183 + 0.05),
        ("zh_gsdsimp-ud-test.conllu", 0.7954),
        ("zh_gsd-ud-test.conllu", 0.7419),
    ],
)
def test_the_bundled_model_beats_jieba(seg, data_dir, name, lowest):
    assert seg.evaluate(read_corpus(data_dir / "segmentation" / name)).f1 > lowest
