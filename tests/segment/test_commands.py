import json
import random
import subprocess
import sys

import pytest

import cmarkov
from cmarkov.cli import GROUPS, build_parser, main
from cmarkov.segment import streaming

COMMAND = [sys.executable, "-m", "cmarkov", "segment"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds the files given by name."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, **files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        assert main(line.split()) == status
        output, errors = capsys.readouterr()
        assert len(errors.splitlines()) == bool(status)
        return errors if status else output

    return run


def test_each_command_is_listed_under_its_group():
    def commands(*first):
        return tuple(build_parser(*first)._subparsers._group_actions[0].choices)

    assert commands() == tuple(name for group in GROUPS.values() for name in group)
    assert all(commands(group[0]) == group for group in GROUPS.values())


def test_segment_keeps_lines(run):
    text = "\ufeff我们今天 学习。\r\n\r\n数学"
    assert run("segment a a", a=text) == "我们 今天 学习 。\n\n数学\n" * 2
    assert run("segment a -s / --no-punctuation") == "我们/今天/学习\n\n数学\n"
    assert run("segment a --offsets").splitlines()[2::2] == ["1\t5\t7\t学习", "3\t0\t2\t数学"]
    assert run("segment a -d d", d="们今").startswith("我 们今 天")


@pytest.mark.parametrize(("encoding", "words"), [("gbk", "学习 数学\n"), ("big5", "學習 數學\n")])
def test_encodings(run, encoding, words):
    content = words.replace(" ", "").encode(encoding)
    assert run(f"segment a --encoding {encoding}", a=content) == words
    assert "a, line 1" in run("segment a", status=1)
    assert "--dictionary-encoding" in run("segment b -d a", status=1, b="好")


def test_word_lists_do_not_take_the_encoding_of_the_text(run):
    word = "今天学习"  # in UTF-8 it is also valid GBK
    assert run("segment a --encoding gbk -d d", a=word.encode("gbk"), d=word) == f"{word}\n"
    assert run("segment a --encoding gbk -d a --dictionary-encoding gbk") == f"{word}\n"


@pytest.mark.parametrize(
    "line",
    [
        "train-segmenter a -o ./a",
        "train-segmenter -o a",
        "evaluate a --errors a",
        "evaluate b --names a --errors a",
        "evaluate b --vocabulary a --errors a",
        "segment b -d a -o a",
        "segment b -m a -o a",
    ],
)
def test_an_output_never_replaces_a_corpus_word_list_or_model(run, tmp_path, monkeypatch, line):
    (tmp_path / "a").write_text("我们 学习", "utf-8")
    with open(tmp_path / "a", encoding="utf-8") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert "also an input" in run(line, status=1, b="我们 学习")
    assert (tmp_path / "a").read_text("utf-8") == "我们 学习"


def test_useless_outputs_are_refused_before_any_work(run):
    assert "standard output" in run("train-segmenter unread -o -", status=1)
    assert "no folder new" in run("train-segmenter unread -o new/model", status=1)
    assert "name a file" in run("evaluate unread --json --errors -", status=1)


def test_a_failure_leaves_the_output_file_alone(run, tmp_path):
    assert "--encoding" in run("segment a -o out", status=1, a=b"fine\n\xff", out="old")
    assert "missing: No such file" in run("segment missing -o out", status=1)
    assert "not a cmarkov model" in run("segment a -m out", status=1)
    assert (tmp_path / "out").read_text() == "old"
    run("segment a -o a", a="我们学习")
    assert (tmp_path / "a").read_text("utf-8") == "我们 学习\n"


@pytest.mark.parametrize("unit", ["我们今天学习数学", "增长了3.5%，好。", "ab cd", "abc"])
def test_a_very_long_line_is_cut_as_if_whole(run, seg, monkeypatch, unit):
    monkeypatch.setattr(streaming, "PIECE", 3001)
    text = unit * 5000
    tokens = [token for token in seg.tokenize(text) if token[0] != " "]
    assert run("segment a", a=text) == " ".join(word for word, _, _ in tokens) + "\n"
    assert run("segment a --offsets") == "".join(f"1\t{a}\t{b}\t{w}\n" for w, a, b in tokens)
    longest = max(map(len, streaming.read_pieces(seg, "a", "utf-8")))
    assert longest <= 2 * 3001 + max(len(word) for word, _, _ in tokens)


@pytest.mark.parametrize("options", ["", "--no-punctuation", "--merge-singles"])
def test_blocks_of_lines_are_cut_as_each_line_alone(run, seg, monkeypatch, options):
    monkeypatch.setattr(streaming, "PIECE", 1001)
    monkeypatch.setattr(streaming, "_CHUNK", 50)
    seg.merge_singles = "merge" in options
    seg.add_word("a 学")
    rng, blanks = random.Random(5), " \t\0\u200b\u3000"
    letters = "我们今天学习𠮷·，。-5a\u0301" + blanks
    lines = ["".join(rng.choices(letters, k=rng.randrange(20))) for _ in range(500)]
    tokens = [seg.tokenize(line, punctuation="punctuation" not in options) for line in lines]
    tokens = [[token for token in line if token[0].strip(blanks)] for line in tokens]
    expected = "".join("<>".join(word for word, _, _ in line) + "\n" for line in tokens)
    text = "".join(f"{line}\r\n" for line in lines)
    assert run(f"segment a -d d -s <> {options}", a=text, d="a 学") == expected
    rows = [f"{n}\t{a}\t{b}\t{w}\n" for n, line in enumerate(tokens, 1) for w, a, b in line]
    assert run(f"segment a -d d --offsets {options}") == "".join(rows)


def test_train_then_evaluate(run, corpus, tmp_path):
    run("train-segmenter a -o model --order 2", a="\n".join(map(" ".join, corpus)))
    expected = cmarkov.Segmenter.train(corpus, 2).evaluate([["我们今", "天"], *corpus])
    line = "evaluate g a -m model --errors errors.csv --names n"
    figures = json.loads(run(f"{line} --json", g="我们今 天", n="我们今"))
    assert figures["f1"] == expected.f1
    assert figures["errors"]["proper noun"] == 1
    rows = (tmp_path / "errors.csv").read_text("utf-8").splitlines()
    assert len(rows) == 1 + len(expected.errors)
    assert f"{expected.f1:.4f}" in run(line)


def test_train_from_frequencies(run):
    run("train-segmenter a --format frequencies -o model", a="天学 50 n\n今 20\n习")
    assert run("segment b -m model", b="今天学习") == "今 天学 习\n"


def test_a_pipe_gets_each_line_at_once_and_may_close():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(COMMAND, bufsize=0, **pipes) as process:
        process.stdin.write("我们学习\n".encode())
        assert process.stdout.readline() == "我们 学习\n".encode()
        process.stdout.close()
        process.stdin.write("数学\n".encode())
        process.stdin.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
