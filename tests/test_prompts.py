import numpy as np
import pytest
import scipy.signal

from conftest import cut_at_random, quiet, write_wav
from peers import encode
from test_engine import events_of, raised
from topicspot.audio.codecs import decoder_for
from topicspot.errors import TopicspotError
from topicspot.runtime.config import Config
from topicspot.runtime.pipeline import Pipeline


@pytest.fixture(scope="module")
def deaf(tmp_path_factory, speech):
    """Two of the demo calls stand for the menu and the queue's announcement."""
    folder = tmp_path_factory.mktemp("prompts")
    write_wav(folder / "en" / "menu.wav", speech["stolen-card"])
    (folder / "queue.gsm").write_bytes(encode(speech["late-parcel"], "gsm"))
    return Pipeline.of(Config(ignore=[folder / "en", folder / "queue.gsm"]))


def music(seconds):
    rng, time = np.random.default_rng(0), np.arange(2000) / 8000
    notes = 220 * 2 ** (rng.choice([0, 2, 4, 7, 9, 12], (4 * seconds, 3, 1)) / 12)
    chords = sum(np.sin(2 * np.pi * k * notes * time).sum(1) / k for k in (1, 2, 3))
    return (0.04 * chords * np.exp(-6 * time)).ravel()


def over_a_line(parts, codec):
    band = scipy.signal.butter(2, [250, 3500], "band", fs=8000)
    samples = 0.6 * scipy.signal.lfilter(*band, np.concatenate(parts))
    return decoder_for(codec).decode([encode(samples + quiet(len(samples) / 8000), codec)])[:, 0]


def topics(pipeline, *chunks):
    return [alert["topic"] for alert in raised(events_of(pipeline, chunks))]


@pytest.mark.parametrize("codec", ["ulaw", "gsm"])
def test_a_menu_a_queue_and_hold_music_raise_nothing_but_the_caller_does(
    pipeline, deaf, speech, codec
):
    queue = [music(6), speech["late-parcel"]] * 2
    call = over_a_line([quiet(0.333), speech["stolen-card"], *queue, speech["leaving"]], codec)
    assert {"fraud", "delivery"} < set(topics(pipeline, call))
    assert topics(deaf, call) == ["cancellation"]
    assert events_of(deaf, cut_at_random(call, 0)) == events_of(deaf, [call])


def test_a_prompt_may_be_cut_short(deaf, speech):
    call = over_a_line([speech["stolen-card"][:40_000], speech["leaving"]], "ulaw")
    assert topics(deaf, call) == ["cancellation"]


def test_talk_over_a_prompt_is_heard(deaf, speech):
    talk = speech["leaving"]
    assert "cancellation" in topics(deaf, talk + 0.2 * np.resize(speech["late-parcel"], len(talk)))


def test_the_same_words_from_a_caller_are_heard(deaf, speech):
    slower = scipy.signal.resample_poly(speech["stolen-card"], 53, 50)
    assert topics(deaf, slower) == ["fraud"]


def test_a_missing_prompt_is_an_error(tmp_path):
    for path, cause in ((tmp_path, "no audio files"), (tmp_path / "a.wav", "No such file")):
        with pytest.raises(TopicspotError, match=f"ignore: .*{cause}"):
            Pipeline.of(Config(ignore=[path]))
