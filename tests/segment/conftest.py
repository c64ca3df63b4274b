import random

import pytest

from cmarkov import Segmenter

WORDS = (
    "我 我们 他们 今天 明天 天 学习 学 数学 数学家 "
    "家 大学 大学生 学生 生命 研究 研究生 的 大 天天向上"
)


@pytest.fixture(scope="session")
def corpus():
    """Made-up sentences whose words overlap a lot."""
    rng = random.Random(0)
    return [[*rng.choices(WORDS.split(), k=rng.randint(2, 7)), "。"] for _ in range(60)]


@pytest.fixture
def seg():
    return Segmenter()
