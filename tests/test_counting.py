from collections import Counter

import numpy as np
import pytest

from conftest import cut_at_random
from topicspot.recognizer.base import Heard
from topicspot.recognizer.english import PHONES
from topicspot.recognizer.english.pronounce import pronounce
from topicspot.topics.counting import FIRST_WORD, Features
from topicspot.topics.methods import METHODS
from topicspot.topics.text import hear_text

SENTENCE = "i would like to cancel my insurance policy because the price keeps going up"


def clearly_said(text):
    phones = [phone for _, word in pronounce(text) for phone in word]
    return np.eye(len(PHONES), dtype=np.float32)[phones] * np.float32(0.96) + np.float32(0.001)


def totals(features, chunks):
    last = len(chunks) - 1
    heard = [Heard(rows, np.zeros((len(rows), 2)), 0, at == last) for at, rows in enumerate(chunks)]
    counted = Counter()
    for counts in features.count(heard):
        for code, share in zip(counts.codes.tolist(), counts.shares.tolist(), strict=True):
            counted[code] += share
    return counted


def words(features, chunks):
    counted = totals(features, chunks).items()
    return Counter({features.vocabulary.words[c - FIRST_WORD]: n for c, n in counted if c < 0})


@pytest.fixture(scope="module")
def features(recognizer):
    return Features(METHODS["linear"].counting, recognizer, {})


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_keystrings_are_the_same_however_the_phonemes_arrive(recognizer, method, seed):
    features = Features(METHODS[method].counting, recognizer, {})
    rows = np.concatenate([part.posteriors for part in hear_text(SENTENCE, recognizer)[0]])
    whole, chunked = (
        {code: n for code, n in totals(features, chunks).items() if code >= 0}
        for chunks in ([rows], cut_at_random(rows, seed, 12))
    )
    assert len(whole) > 30
    assert chunked == pytest.approx(whole, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_each_word_is_counted_once_however_the_phonemes_arrive(features, seed):
    found = words(features, cut_at_random(clearly_said(SENTENCE), seed, 2 * seed))
    for word in ("cancel", "insurance", "policy", "because", "price", "going"):
        assert found[word] == pytest.approx(1, abs=0.15)
    assert found.total() == pytest.approx(len(SENTENCE.split()), abs=1.5)


@pytest.mark.parametrize("seed", range(5))
def test_doubtful_words_keep_their_counts_and_times_across_pieces(recognizer, features, seed):
    rows = np.concatenate([part.posteriors for part in hear_text(SENTENCE, recognizer)[0]])

    def placed(chunks):
        times = np.split(np.arange(len(rows))[:, None] + [0.0, 1], np.cumsum([*map(len, chunks)]))
        heard = [Heard(each, times[at], 0, at == len(chunks) - 1) for at, each in enumerate(chunks)]
        return {
            (code, counts.times[first, 0], counts.times[last, 1]): share
            for counts in features.count(heard)
            for code, share, (first, last) in zip(*counts[:3], strict=True)
        }

    whole, chunked = placed([rows]), placed(cut_at_random(rows, seed, 6))
    sure = {key: share for key, share in whole.items() if share > 0.6}
    assert sum(code < 0 for code, _, _ in sure) >= 5
    assert {key: chunked.get(key, 0) for key in sure} == pytest.approx(sure, abs=0.3)


def test_words_survive_a_lost_a_wrong_and_an_extra_phoneme(features):
    rows = clearly_said("my subscription")
    wrong = rows.copy()
    wrong[4] = 0.9 * clearly_said("pa")[0] + 0.1 * rows[4]
    doubtful = 0.8 * rows[0] + 0.2 * np.eye(len(PHONES))[0]
    for damaged in (np.delete(rows, 4, 0), wrong, np.insert(rows, 6, doubtful, 0)):
        assert words(features, [damaged])["subscription"] > 0.7


def test_the_users_own_words_are_counted(recognizer, features):
    own = Features(features.counting, recognizer, dict(pronounce("zoomtastic")))
    assert words(own, [clearly_said("my zoomtastic is broken")])["zoomtastic"] > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_counts_of_babble_are_probabilities(features, seed):
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet([10.0 ** (seed - 3)] * len(PHONES), 400).astype(np.float32)
    shares = np.array([0, *totals(features, cut_at_random(rows, seed, seed)).values()])
    assert np.isfinite(shares).all()
    assert shares.min() >= 0
    assert shares.sum() <= 4 * len(rows)
