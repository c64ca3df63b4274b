"""A part-of-speech tagger: words to numbers, a fit from tags, a rule, and one saved file.

The sentences come from a toy grammar, in which "watch", "duck" and others are both noun and verb.
"""

import random
import tempfile
from pathlib import Path

import numpy as np

import cmarkov
from cmarkov import Vocabulary, hmm

BOTH = ["watch", "duck", "park", "train", "fish", "book"]
WORDS = {
    "DET": ["the", "a", "every", "some"],
    "ADJ": ["old", "quick", "green", "quiet", "tall"],
    "NOUN": ["dog", "child", "river", "garden", *BOTH],
    "VERB": ["sees", "likes", "follows", "paints", *BOTH],
}


def sentences(count, rng):
    """Lists of words, and lists of their tags."""
    tags = [
        [*noun_phrase(rng), "VERB", *(noun_phrase(rng) if rng.random() < 0.7 else [])]
        for _ in range(count)
    ]
    return [[word(tag, rng) for tag in each] for each in tags], tags


def noun_phrase(rng):
    return ["DET", *["ADJ"] * rng.choice([0, 0, 1, 2]), "NOUN"]


def word(tag, rng):
    if tag != "DET" and rng.random() < 0.1:
        return f"rare{rng.randrange(10**6)}"
    return rng.choice(WORDS[tag])


rng = random.Random(0)
(words, tags), validation, test = (sentences(count, rng) for count in (300, 100, 500))

# Words seen once become "<unk>", from which the model learns which tags new words take.
vocabulary = Vocabulary.from_sequences(words, max_size=1000, min_count=2)


def encoded(words, tags):
    X, lengths = vocabulary.encode_many(words)
    return X, [tag for each in tags for tag in each], lengths


def accuracy(model):
    X, truth, lengths = encoded(*test)
    return np.mean(np.array(model.state_names_.decode(model.predict(X, lengths))) == truth)


X, states, lengths = encoded(words, tags)
tagger = hmm.CategoricalHMM(len(WORDS), n_features=len(vocabulary))
tagger.fit_labeled(X, states, lengths, smoothing="auto", validation=encoded(*validation))
print(f"All words tagged: smoothing {tagger.smoothing_}, accuracy {accuracy(tagger):.3f}")

few = [tag if rng.random() < 0.03 else None for tag in states]
partly = hmm.CategoricalHMM(len(WORDS), random_state=0).fit_labeled(X, few, lengths)
print(f"{len(few) - few.count(None)} words tagged: accuracy {accuracy(partly):.3f}")

tagger.vocabulary_ = vocabulary
tagger.endprob_ = [tag in ("NOUN", "VERB") for tag in tagger.state_names_]
tagger.set_transition("DET", "VERB", 0).set_emission("DET", "<unk>", 0)

with tempfile.TemporaryDirectory() as folder:
    cmarkov.save(tagger, Path(folder) / "tagger.cmarkov")
    tagger = cmarkov.load(Path(folder) / "tagger.cmarkov")

sentence = ["the", "old", "duck", "watch", "a", "zeppelin"]
path = tagger.predict(tagger.vocabulary_.encode(sentence))
print(*map("{}/{}".format, sentence, tagger.state_names_.decode(path)))
