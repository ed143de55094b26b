"""The shipped English model, and the parts that run during a call."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats

from conftest import cut_at_random, json_lines, quiet, topicspot
from test_recognizer import LEAVING, heard_in
from topicspot.audio import RATE
from topicspot.audio.pieces import Cutter
from topicspot.cli.demo import CALLS
from topicspot.errors import TopicspotError
from topicspot.recognizer.base import load_recognizer
from topicspot.recognizer.english.pronounce import pronounce
from topicspot.recognizer.profile import Profile, load_profile
from topicspot.recognizer.recordings import best_phones, hear_whole, joined
from topicspot.recognizer.stream import PhoneStream, hear
from topicspot_plugins.recognizers.hmm import SHIPPED, features, load
from topicspot_plugins.recognizers.hmm.adaptation import Adapter, interpolation_weights
from topicspot_plugins.recognizers.hmm.decoder import Decoder
from topicspot_plugins.recognizers.hmm.gaussians import Mixtures, component_scores, expand, mix
from topicspot_plugins.recognizers.hmm.spotter import Spotter
from topicspot_plugins.recognizers.hmm.storage import MODEL_FILE, PROFILE_FILE
from topicspot_plugins.recognizers.hmm.training.corpus import speech_cepstra


@pytest.fixture(scope="module")
def hmm():
    return load_recognizer("hmm")


@pytest.fixture(scope="module")
def frames(hmm, speech):
    return features.splice(speech_cepstra(speech["leaving"])[0])[:300] @ hmm.model.projection


def rows_of(recognizer, samples):
    return joined(heard_in(recognizer, samples), len(recognizer.phones))[0]


def test_cepstra_are_those_of_the_all_pole_spectrum(speech):
    samples = speech["leaving"][4 * RATE :][: features.WINDOW + 1].astype(float)
    frame = scipy.signal.lfilter([1, -0.98], 1, samples)[1:] * np.hamming(features.WINDOW)
    lags = np.correlate(frame, frame, "full")[features.WINDOW - 1 :][: features.ORDER + 1]
    lags[0] *= 1 + features._WHITE_NOISE
    poles = scipy.linalg.solve_toeplitz(lags[:-1], lags[1:])
    expected = np.fft.irfft(-2 * np.log(np.abs(np.fft.rfft([1, *-poles], 4096))))
    expected[0] = np.log(lags[0])
    np.testing.assert_allclose(features.lpc_cepstra(samples), [expected[:13]], atol=2e-3)


def test_it_hears_what_was_said_at_any_level(hmm, speech):
    said = np.array([phone for _, word in pronounce(LEAVING) for phone in word])
    for gain in (1, 0.1):
        rows = rows_of(hmm, speech["leaving"] * np.float32(gain))
        np.testing.assert_allclose(rows.sum(1), 1, atol=1e-4)
        assert Profile.measure([(rows, said)]).error < 0.55


def test_commands_find_it_by_name_and_by_folder():
    shipped, copy = (
        json_lines(topicspot("phones", CALLS / "leaving.opus", "--recognizer", name, "--json"))
        for name in ("hmm", f"hmm:{SHIPPED}")
    )
    assert len(shipped[0]["phones"]) > 60
    assert shipped == copy


@pytest.mark.extras
def test_the_incremental_decoder_agrees_with_hmmlearn(hmm, frames):
    from topicspot_plugins.recognizers.hmm.reference import loop_hmm

    spotter = Spotter(replace(hmm.model, weights=hmm.model.weights._replace(duration=0.0)))
    offline = loop_hmm(spotter.model).decode(frames)[1]
    assert len(set(spotter.loop.phone[offline])) > 10
    whole, bounded, decided = Decoder(spotter.loop), Decoder(spotter.loop), []
    for part in cut_at_random(spotter.score(frames), 0, n_cuts=10):
        whole.feed(part)
        bounded.feed(part)
        settled = bounded.path()[0][: features.REACH - spotter.framing.lookahead]
        bounded.forget(len(settled))
        decided += settled.tolist()
    np.testing.assert_array_equal(whole.path()[0], offline)
    assert np.mean([*decided, *bounded.path()[0]] == offline) > 0.95


@pytest.mark.extras
def test_a_phoneme_is_a_left_to_right_hmm_with_one_skip(hmm):
    from topicspot_plugins.recognizers.hmm.reference import phoneme_hmm

    model = phoneme_hmm(hmm.model, "ae", "k", "n")
    allowed = [[1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 1, 1]]
    np.testing.assert_array_equal(model.transmat_[:3] > 1e-6, allowed)
    assert np.isfinite(model.score(model.means_[:3, 0]))


def test_scores_are_those_of_full_covariance_mixtures(hmm, frames):
    mixtures = hmm.model.mixtures
    parts = mixtures.weights[:, 7], mixtures.means[:, 7], mixtures.precisions[:, 7].astype(float)
    each = [
        np.log(weight)
        + scipy.stats.multivariate_normal(mean, np.linalg.inv(inverse)).logpdf(frames)
        for weight, mean, inverse in zip(*parts, strict=True)
    ]
    np.testing.assert_allclose(hmm.score(frames)[:, 7], np.logaddexp.reduce(each), atol=0.01)


def test_adaptation_interpolates_the_best_four_of_eight(hmm, frames):
    fits = np.array([-9.0, -1, -5, -2, -8, -3, -7, -6])
    weights = interpolation_weights(fits)
    np.testing.assert_allclose(weights, np.array([0, 8, 4, 7, 0, 6, 0, 0]) / 25, atol=1e-6)
    common, clusters = hmm.model.mixtures, hmm.model.clusters

    def scores(weights):
        means = common.means + np.tensordot(weights, clusters.shifts, 1)
        mixed = Mixtures(np.tensordot(weights, clusters.weights, 1), means, common.roots)
        return mix(component_scores(expand(frames), mixed.coefficients))

    np.testing.assert_allclose(hmm.score(frames, fits), scores(weights), atol=0.01)
    path = hmm.score(frames).argmax(1)
    third = scores(np.eye(8, dtype=np.float32)[3])[np.arange(len(path)), path].sum()
    assert Adapter(common, clusters).fits(expand(frames), path)[3] == pytest.approx(third, abs=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_a_call_is_heard_the_same_alone_in_chunks_and_among_others(hmm, speech, seed):
    samples = np.concatenate([speech["leaving"], quiet(2), speech["stolen-card"]])
    alone = joined(heard_in(hmm, samples), len(hmm.phones))
    calls = [cut_at_random(samples[:, None], seed), *([s[:, None]] for s in speech.values())]
    among = joined(next(hear_whole(hmm, calls)).channels[0], len(hmm.phones))
    assert len(alone[0]) > 100
    for one, other in zip(alone, among, strict=True):
        np.testing.assert_array_equal(one, other)


def test_phonemes_keep_their_times_and_come_promptly(hmm, speech):
    heard = heard_in(hmm, np.concatenate([quiet(7), speech["leaving"], quiet(5)]))
    starts = np.array([phone.start for phone in best_phones(heard, hmm.phones)])
    loud = 7 + np.flatnonzero(np.abs(speech["leaving"]) > 0.03) / RATE
    assert starts[[0, -1]] == pytest.approx(loud[[0, -1]], abs=0.3)
    assert all(0 <= part.until - end <= 1.35 for part in heard for _, end in part.times)


def test_a_channel_stays_small_and_remembers_its_speaker_over_a_pause(hmm, speech):
    stream = PhoneStream(hmm)
    stream.feed(np.tile(speech["leaving"][int(3.5 * RATE) : int(6.5 * RATE)], 10)[:, None])
    hear(hmm, [stream])
    stretch = stream.channels[0].stretch.state.stretch
    assert len(stretch.decoder.path()[0]) == len(stretch.scores[0]) < 60
    stream.feed(quiet(4)[:, None])
    hear(hmm, [stream])
    assert stream.channels[0].stretch.state.stretch is None
    assert np.ptp(stream.channels[0].stretch.state.fits) > 0


@pytest.mark.parametrize("n_frames", [1, 2, 3, 30, 109, 110, 111, 131])
def test_a_call_may_end_anywhere(hmm, n_frames):
    noise = np.random.default_rng(0).uniform(-1, 1, 80 * n_frames).astype(np.float32)
    cutter, states = Cutter(hmm.framing), [None]
    for piece in [*cutter.feed(noise), *cutter.finish()]:
        (rows,) = hmm.recognize([piece], states)
        assert rows.shape == (piece.n_frames // 2, 40)
        np.testing.assert_allclose(rows.sum(1), 1, atol=1e-4)


def test_the_model_is_small_and_its_posteriors_are_calibrated(hmm):
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 5e6
    profile = load_profile(hmm.profile)
    assert np.trace(profile.confusion) > 0.4 * profile.confusion[1:, 1:].sum()
    right, sure = profile.posteriors.argmax(1) == profile.said, profile.posteriors.max(1)
    heard = profile.posteriors.argmax(1) > 0
    assert right[heard & (sure > 0.8)].mean() > right[heard & (sure < 0.4)].mean() + 0.3


def test_a_bad_folder_is_explained(tmp_path):
    with pytest.raises(TopicspotError, match="No such file"):
        load(str(tmp_path))
    with np.load(SHIPPED / MODEL_FILE) as stored:
        arrays = dict(stored)
    for change in ({"densities": arrays["densities"] + 1}, {"moves": np.array([print], object)}):
        np.savez(tmp_path / MODEL_FILE, **arrays | change)
        with pytest.raises(TopicspotError, match="damaged"):
            load(str(tmp_path))
    (tmp_path / MODEL_FILE).write_bytes(pickle.dumps(arrays["moves"]))
    with pytest.raises(TopicspotError, match="damaged"):
        load(str(tmp_path))
    shutil.copy(SHIPPED / MODEL_FILE, tmp_path)
    with pytest.raises(TopicspotError, match=f"{PROFILE_FILE}: No such file"):
        load_profile(load(str(tmp_path)).profile)
