import numpy as np
import pytest

from conftest import cut_at_random, quiet
from topicspot.audio import RATE
from topicspot.errors import TopicspotError
from topicspot.recognizer.base import load_recognizer
from topicspot.recognizer.english.pronounce import pronounce
from topicspot.recognizer.network import NETWORK_FILE, SHIPPED
from topicspot.recognizer.profile import Profile, load_profile
from topicspot.recognizer.recordings import best_phones, hear_whole, joined
from topicspot.recognizer.segments import merge_rows

LEAVING = (
    "Hello, yes, it's Mrs Carter here. I've been thinking it over, and I would like to "
    "cancel my contract, and close the account for good."
)


@pytest.fixture(scope="module", params=["accurate", "fast"])
def recognizer(request):
    return load_recognizer(request.param)


def heard_in(recognizer, samples):
    return next(hear_whole(recognizer, [[samples[:, None]]])).channels[0]


def test_it_hears_what_was_said(recognizer, speech):
    posteriors, _ = joined(heard_in(recognizer, speech["leaving"]), len(recognizer.phones))
    said = np.array([phone for _, word in pronounce(LEAVING) for phone in word])
    np.testing.assert_allclose(posteriors.sum(1), 1, atol=1e-4)
    most = {"accurate": 0.2, "fast": 0.35}[recognizer.name]
    assert Profile.measure([(posteriors, said)]).error < most


def test_it_keeps_hearing_past_its_longest_stretch(recognizer, speech):
    unbroken = speech["leaving"][int(3.5 * RATE) : int(6.5 * RATE)]
    phones = best_phones(heard_in(recognizer, np.tile(unbroken, 25)), recognizer.phones)
    counts = np.bincount([int(phone.start // 3) for phone in phones])
    assert len(counts) == 25
    assert counts.min() > 0.8 * np.median(counts) > 10


def test_phonemes_keep_their_times_and_come_promptly(recognizer, speech):
    samples = speech["leaving"]
    heard = heard_in(recognizer, np.concatenate([quiet(7), samples, quiet(5)]))
    starts = np.array([phone.start for phone in best_phones(heard, recognizer.phones)])
    loud = 7 + np.flatnonzero(np.abs(samples) > 0.03) / RATE
    assert (np.diff(starts) > 0).all()
    assert starts[[0, -1]] == pytest.approx(loud[[0, -1]], abs=0.25)
    assert all(0 <= part.until - end <= 2 for part in heard for _, end in part.times)


def test_a_call_is_heard_the_same_alone_in_chunks_and_among_others(recognizer, speech):
    alone = joined(heard_in(recognizer, speech["leaving"]), len(recognizer.phones))
    others = [[np.float32(gain) * s[:, None]] for s in speech.values() for gain in (0.05, 2)]
    for blocks in ([speech["leaving"][:, None]], cut_at_random(speech["leaving"][:, None], 0)):
        among = next(hear_whole(recognizer, [blocks, *others])).channels[0]
        for one, other in zip(alone, joined(among, len(recognizer.phones)), strict=True):
            np.testing.assert_allclose(one, other, atol=1e-6)


def test_rows_merge_into_phonemes_and_doubt_is_kept():
    rows = np.array([[1, 0, 0], [0.5, 0.5, 0], [0.5, 0.5, 0], [0.8, 0, 0.2]], np.float32)
    posteriors, spans, used = merge_rows(rows, True)
    np.testing.assert_allclose(posteriors, [[0.25, 0.75, 0], [0.8, 0, 0.2]], atol=1e-6)
    assert (spans.tolist(), used) == ([[1, 3], [3, 4]], 4)
    assert merge_rows(rows, False)[2] == 3


def test_simulated_hearing_errs_as_often_as_the_recogniser(recognizer):
    profile = load_profile(recognizer.profile)
    said = profile.said[profile.said > 0][:3000]
    simulated = Profile.measure([(profile.simulate(said, np.random.default_rng(0)), said)])
    assert simulated.error == pytest.approx(profile.error, rel=0.2)
    assert np.trace(profile.confusion) > 0.6 * profile.confusion[1:, 1:].sum()


def test_the_networks_are_small_and_told_apart():
    accurate, fast = (folder / NETWORK_FILE for folder in (SHIPPED, SHIPPED / "fast"))
    assert fast.stat().st_size < accurate.stat().st_size <= 12e6
    assert load_recognizer("fast").fingerprint != load_recognizer("accurate").fingerprint


@pytest.mark.parametrize(
    ("name", "cause"), [("best", "accurate"), ("accurate:none", "cannot load")]
)
def test_a_wrong_name_is_explained(name, cause):
    with pytest.raises(TopicspotError, match=cause):
        load_recognizer(name)
