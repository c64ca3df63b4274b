"""The estimators and the decoder against the textbook formulas and path enumeration."""

import itertools
import math
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

from cmarkov import Segmenter, inference
from cmarkov.segment import kneser_ney

EDGE = ("<boundary>", "S")
ROUNDING = 3 / 256  # three terms a character, each to the nearest 1/128 of a nat


def pairs_of(words):
    tags = "".join("S" if len(word) == 1 else f"B{'M' * (len(word) - 2)}E" for word in words)
    return list(zip("".join(words), tags, strict=True))


def segmentations(text):
    for cuts in itertools.product(["", " "], repeat=len(text) - 1):
        yield "".join(map(str.__add__, text, [*cuts, ""])).split()


def random_texts(count):
    rng = random.Random(2)
    return [
        "".join(rng.choices("我们天学生大研究数家丄", k=rng.randint(1, 7))) for _ in range(count)
    ]


def textbook_kneser_ney(sequences, order, symbols):
    """P(pair | history), from (pairs, count, first position to count) triples."""
    counts = Counter()
    for pairs, count, first in sequences:
        for end in range(first + 1, len(pairs) + 1):
            counts[tuple(pairs[max(0, end - order) : end])] += count
    for length in range(order, 1, -1):
        for gram in [gram for gram in counts if len(gram) == length]:
            counts[gram[1:]] += min(1, counts[gram])

    def discount(gram):
        return min(counts[gram], (0.75, 1, 1.25)[min(3, max(1, int(counts[gram]))) - 1])

    @cache
    def probability(gram):
        if len(gram) == 1:
            tags = "BS" if gram[0][1] in "BS" else "ME"
            total = sum(counts[((symbol, tag),)] + 0.1 for symbol in symbols for tag in tags)
            return (counts[gram] + 0.1) / total
        siblings = [other for other in counts if other[:-1] == gram[:-1]]
        if not siblings:
            return probability(gram[1:])
        spared = sum(map(discount, siblings)) * probability(gram[1:])
        return (counts[gram] - discount(gram) + spared) / sum(counts[other] for other in siblings)

    return probability


def check_against(seg, log_probability, closing=1):
    for text in random_texts(40):
        scores = [log_probability(words) for words in segmentations(text)]
        length = len(text) + closing
        assert seg.score(text) == pytest.approx(np.logaddexp.reduce(scores) / length, abs=ROUNDING)
        assert log_probability(seg.cut(text)) >= max(scores) - 2 * ROUNDING * length


@pytest.mark.parametrize("order", [2, 3])
def test_counts_give_the_textbook_model(corpus, order):
    corpus = [sentence[:-1] for sentence in corpus[:12]]
    seg = Segmenter.train(corpus, order, epochs=0)
    sequences = [([EDGE, *pairs_of(words), EDGE], 1, 1) for words in corpus]
    probability = textbook_kneser_ney(sequences, order, seg.symbols)

    def log_probability(words):
        pairs = [EDGE, *pairs_of(words), EDGE]
        grams = (tuple(pairs[max(0, end - order) : end]) for end in range(2, len(pairs) + 1))
        return sum(math.log(probability(gram)) for gram in grams)

    check_against(seg, log_probability)


def test_word_frequencies_give_the_textbook_model(corpus):
    counts = {word: count / 8 for word, count in Counter(itertools.chain(*corpus)).items()}
    seg = Segmenter.from_word_frequencies(counts)
    sequences = [(pairs_of([word]), count, 0) for word, count in counts.items()]
    sequences.append(([EDGE], 0.002 * sum(counts.values()), 0))
    probability = textbook_kneser_ney(sequences, 3, seg.symbols)

    def log_probability(words):
        return sum(
            math.log(probability(tuple(pairs[max(0, end - 3) : end])))
            for pairs in [*(pairs_of([word]) for word in words), [EDGE]]
            for end in range(1, len(pairs) + 1)
        )

    check_against(seg, log_probability)


def test_discounts_follow_chen_and_goodman():
    counts = np.repeat([1.0, 2, 3, 4, 9], [100, 50, 20, 10, 1])
    discounts = kneser_ney._discounts(counts, weighted=False)
    assert discounts[[0, 100, 150, 180]] == pytest.approx([0.5, 1.4, 2, 2])


def test_order_1_is_the_classic_hmm(corpus):
    seg = Segmenter.train(corpus, order=1, smoothing=0.5)
    sentences = [pairs_of(words) for words in corpus]
    emissions = Counter(itertools.chain(*sentences))
    tags = ["^" + "".join(tag for _, tag in pairs) for pairs in sentences]
    moves = Counter(move for line in tags for move in itertools.pairwise(line))

    def log_probability(words):
        total, last = 0, "^"
        for symbol, tag in pairs_of(words):
            leaving = sum(count for move, count in moves.items() if move[0] == last)
            emitted = sum(count for pair, count in emissions.items() if pair[1] == tag)
            total += math.log((moves[last, tag] + 0.5) / (leaving + 1))
            total += math.log(
                (emissions[symbol, tag] + 0.5) / (emitted + (len(seg.symbols) - 1) / 2)
            )
            last = tag
        return total

    check_against(seg, log_probability, closing=0)


def test_the_vocabulary_is_ranked_and_capped():
    seg = Segmenter.train([["甲乙", "乙", "丙丙丙"]], order=1, max_vocabulary=2)
    assert seg.symbols == ["<boundary>", "<unknown>", "丙", "乙"]
    X, lengths = seg.encode(["甲乙 丙", "", "丁"])
    assert (X.tolist(), lengths.tolist()) == ([[1], [3], [2], [1]], [2, 1, 1])


def test_reweighting_fits_the_corpus_better_and_leaves_scores_alone():
    rng = random.Random(3)
    letters = [chr(0x5100 + i) for i in range(60)]

    def sentence():
        """Doubled characters are words, which no count can tell of a character not seen doubled."""
        return [letter * rng.choice([1, 1, 1, 2]) for letter in rng.sample(letters, 8)]

    training, held_out = [sentence() for _ in range(30)], [sentence() for _ in range(100)]
    counted, reweighted = Segmenter.train(training, epochs=0), Segmenter.train(training)
    assert counted.evaluate(held_out).f1 < 0.95
    assert reweighted.evaluate(held_out).f1 > counted.evaluate(held_out).f1 + 0.03
    assert counted.score("".join(held_out[0])) == reweighted.score("".join(held_out[0]))


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("sentences", [[["我"]], [["我们"], [], [""]], [["。"]], [["a b", " "]]])
def test_tiny_corpora_give_usable_models(order, sentences):
    seg = Segmenter.train(sentences, order, smoothing=0)
    assert "".join(seg.cut("我们学习，abc")) == "我们学习，abc"
    assert math.isfinite(seg.score("我们学习"))


@pytest.mark.parametrize(
    ("sentences", "options", "message"),
    [
        ([], {}, "no words"),
        ([[" "], []], {}, "no words"),
        ([["我"], "我 们"], {}, "sentence 1 is not a list of words"),
        ([["我"], ["们", 3]], {}, "sentence 1 holds 3"),
        ([["我"]], {"order": 4}, "order must be from 1 to 3"),
        ([["我"]], {"order": 1, "epochs": 2}, "no epochs"),
        ([["我"]], {"epochs": 10**12}, "epochs must be"),
        ([["我"]], {"smoothing": math.nan}, "smoothing must be"),
        ([["我"]], {"max_vocabulary": 10**12}, "max_vocabulary must be"),
    ],
)
def test_bad_training_input(sentences, options, message):
    with pytest.raises(ValueError, match=message):
        Segmenter.train(sentences, **options)


@pytest.mark.parametrize("count", [-1, math.nan, math.inf, None, "3"])
def test_bad_frequencies(count):
    with pytest.raises(ValueError, match="frequency of '你们'"):
        Segmenter.from_word_frequencies({"我们": 1, "你们": count})


def test_order_1_is_exposed_as_a_categorical_hmm(corpus):
    seg = Segmenter.train(corpus, order=1)
    hmm = seg.to_hmm()
    for text in random_texts(40):
        X, _ = seg.encode([text])
        emissions = np.log(hmm.emissionprob_[:, X[:, 0]].T)
        legal = hmm.startprob_, hmm.transmat_, emissions
        total = inference.forward(*legal, endprob=[0, 0, 1, 1]).log_prob[0]
        assert seg.score(text) == pytest.approx(total / len(text), abs=ROUNDING)
    assert seg.with_hmm(hmm).cut_many(random_texts(40)) == seg.cut_many(random_texts(40))


def test_baum_welch_adapts_a_copy(corpus):
    seg, texts = Segmenter.train(corpus, order=1), random_texts(200)
    seg.add_word("天学")
    before = [seg.score(text) for text in texts]
    X, lengths = seg.encode(texts)
    hmm = seg.to_hmm().set_params(n_iter=5).fit(X, lengths)
    assert hmm.score(X, lengths) > seg.to_hmm().score(X, lengths)
    assert ((hmm.transmat_ == 0) >= (seg.to_hmm().transmat_ == 0)).all()
    adapted = seg.with_hmm(hmm)
    assert (adapted.to_hmm().emissionprob_ == hmm.emissionprob_).all()
    assert adapted.dictionary == seg.dictionary
    assert "".join(adapted.cut("他们的学习。")) == "他们的学习。"
    assert [seg.score(text) for text in texts] == before


def test_only_a_matching_hmm_is_taken(corpus):
    with pytest.raises(ValueError, match="only order=1"):
        Segmenter.train(corpus).to_hmm()
    with pytest.raises(ValueError, match="emissionprob"):
        Segmenter.train(corpus, 1).with_hmm(Segmenter.train([["我"]], 1).to_hmm())
