import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import correlate

from conftest import json_lines, topicspot, write_wav
from peers import encode
from topicspot.audio.codecs import decoder_for
from topicspot.audio.files import read_blocks
from topicspot.errors import AudioError

HEADERLESS = {".ulaw": "ulaw", ".ALAW": "alaw", ".gsm": "gsm", ".g722": "g722"}
HEADERLESS |= {".sln": "slin", ".sln16": "slin16"}
FORMATS = {
    "pcm.wav": ("WAV", "PCM_24", 44100),
    "ulaw.wav": ("WAV", "ULAW", 8000),
    "alaw.wav": ("WAV", "ALAW", 8000),
    "ima.wav": ("WAV", "IMA_ADPCM", 8000),
    "ms.wav": ("WAV", "MS_ADPCM", 11025),
    "gsm.WAV": ("WAV", "GSM610", 8000),
    "a.flac": ("FLAC", "PCM_16", 16000),
    "a.mp3": ("MP3", "MPEG_LAYER_III", 22050),
    "a.ogg": ("OGG", "VORBIS", 16000),
    "a.opus": ("OGG", "OPUS", 48000),
    "a.sph": ("NIST", "ULAW", 8000),
    "a.aiff": ("AIFF", "PCM_16", 8000),
}


def read(path):
    return np.concatenate(list(read_blocks(path)))


def likeness(found, samples):
    return correlate(found, samples).max() / np.linalg.norm(found) / np.linalg.norm(samples)


def unfinish(data, size=0):
    at, stated = data.index(b"data") + 4, size.to_bytes(4, "little")
    return data[:4] + stated + data[8:at] + stated + data[at + 4 :]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, speech):
    folder, samples = tmp_path_factory.mktemp("formats"), speech["leaving"]
    for suffix, codec in HEADERLESS.items():
        (folder / f"bare{suffix}").write_bytes(encode(samples, codec))
    for name, (kind, subtype, rate) in FORMATS.items():
        sound = soxr.resample(samples, 8000, rate)
        soundfile.write(folder / name, sound, rate, subtype, format=kind)
    return folder


def test_every_format_gives_the_same_alert(folder, speech):
    lines = json_lines(topicspot("scan", "--json", folder))
    assert len(lines) == len(HEADERLESS) + len(FORMATS)
    for line in lines:
        assert [alert["topic"] for alert in line["alerts"]] == ["cancellation"], line["path"]
        assert likeness(read(line["path"])[:, 0], speech["leaving"]) > 0.95


@pytest.mark.parametrize("name", ["pcm.wav", "ulaw.wav", "gsm.WAV"])
@pytest.mark.parametrize("size", [0, 3900, 0x7FFFFFFF, 0xFFFFFFFF])
def test_an_unfinished_header_hides_no_audio(folder, tmp_path, name, size):
    (tmp_path / name).write_bytes(unfinish((folder / name).read_bytes(), size))
    whole, found = read(folder / name), read(tmp_path / name)
    assert 0 <= len(found) - len(whole) <= 320  # the pad byte may be read as a block
    np.testing.assert_allclose(found[: len(whole) - 320], whole[:-320], atol=1e-4)


def test_a_tag_after_the_audio_is_not_audio(folder, tmp_path):
    (tmp_path / "a.wav").write_bytes((folder / "ulaw.wav").read_bytes() + b"ID3" + bytes(9000))
    assert len(read(tmp_path / "a.wav")) == len(read(folder / "ulaw.wav"))


@pytest.mark.parametrize("name", ["ulaw.wav", "a.flac", "a.mp3", "a.opus", "a.sph", "a.aiff"])
def test_a_cut_file_says_so(folder, tmp_path, name):
    data = (folder / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(AudioError, match=r"cut short|damaged"):
        read(tmp_path / name)


def test_what_is_not_gsm_is_refused(tmp_path):
    (tmp_path / "a.gsm").write_text("not audio at all" * 10)
    with pytest.raises(AudioError, match="not GSM"):
        read(tmp_path / "a.gsm")


@pytest.mark.parametrize("name", ["long.ulaw", "long.wav"])
def test_length_costs_no_memory(tmp_path, name):
    header = unfinish(write_wav(tmp_path / "a.wav", np.zeros(1)).read_bytes())
    with (tmp_path / name).open("wb") as file:
        file.write(header)
        file.truncate(50_000_000)
    tracemalloc.start()
    try:
        assert sum(map(len, read_blocks(tmp_path / name))) > 24_000_000
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("codec", ["ulaw", "alaw", "gsm", "g722", "slin", "slin16", "l16"])
def test_a_stream_decodes_alike_however_it_is_cut(speech, codec):
    data = encode(speech["leaving"], codec)
    cuts = sorted([0, 1, 1, *np.random.default_rng(0).integers(len(data), size=80)])
    decoder = decoder_for(codec)
    parts = [decoder.decode([data[a:b]]) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
    whole = decoder_for(codec).decode([data])
    assert whole.std() > 0.01
    assert (np.concatenate(parts) - whole).std() <= (0.05 * whole.std() if codec == "gsm" else 0)
