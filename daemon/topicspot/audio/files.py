"""Finds recordings and reads them in blocks, so that length costs no memory."""

import os
import re
import stat
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from topicspot.arrays import Floats
from topicspot.audio import RATE, wav
from topicspot.audio.codecs import LINEAR_RATES, MAX_CHANNELS, MAX_RATE, MIN_RATE, decoder_for
from topicspot.audio.resample import Resampler
from topicspot.errors import AudioError, ProtocolError

# Asterisk's headerless files, with the codec of each.
HEADERLESS = {"." + name.replace("slin", "sln"): name for name in LINEAR_RATES} | {
    suffix: codec
    for codec, suffixes in [
        ("ulaw", ".ulaw .ul .mu .ulw"),
        ("alaw", ".alaw .al .alw"),
        ("gsm", ".gsm"),
        ("g722", ".g722"),
    ]
    for suffix in suffixes.split()
}
AUDIO_SUFFIXES = frozenset(HEADERLESS).union(
    ".wav .wav16 .wav49 .flac .mp3 .ogg .oga .opus .aif .aiff .au .sph .nist .caf".split()
)
_BLOCK_SECONDS = 8
_MOST_VALUES = 1 << 21  # in a block, however high the rate and however many the channels


def files_under(folder: Path, suffixes: frozenset[str] = AUDIO_SUFFIXES) -> list[Path]:
    """Return the files at any depth that have one of `suffixes`, leaving out hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def _headerless(file: BinaryIO, codec: str) -> Iterator[tuple[Floats, int]]:
    decoder = decoder_for(codec)
    size = 1650 if codec == "gsm" else decoder.rate * (2 if codec in LINEAR_RATES else 1)
    while data := file.read(_BLOCK_SECONDS * size):
        yield decoder.decode([data]), decoder.rate


def _promised_more(file: BinaryIO, sound: soundfile.SoundFile, n_read: int) -> bool:
    """libsndfile reads a cut file to its end, and at most mentions the cut in its log."""
    head = os.pread(file.fileno(), 1024, 0)
    if sound.format == "NIST" and (count := re.search(rb"sample_count -i (\d{1,12})", head)):
        return bool(n_read * sound.channels < int(count[1]))
    if sound.format == "MP3":  # without this header, its length is only a guess
        return bool(re.search(b"Xing|Info", head) and n_read < 0.95 * sound.frames)
    signs = r"lacks an end-of-stream|(SSND|Data Size) +: \d{1,9} \(should be"
    return bool(re.search(signs, sound.extra_info))


def _with_header(file: BinaryIO, regular: bool) -> Iterator[tuple[Floats, int]]:
    data = wav.data_chunk(file.fileno()) if regular else None
    # libsndfile closes a descriptor that it cannot read, so it gets one of its own.
    source = (
        wav.Finished(file.fileno(), data) if data and data.unfinished else os.dup(file.fileno())
    )
    try:
        sound = soundfile.SoundFile(source)
    except soundfile.LibsndfileError as error:
        raise AudioError(f"not audio that can be read: {error.error_string}") from error
    with sound:
        rate, total = sound.samplerate, 0
        if not MIN_RATE <= rate <= MAX_RATE:
            raise AudioError(f"{rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
        if sound.channels > MAX_CHANNELS:
            raise AudioError(f"it has {sound.channels} channels; the limit is {MAX_CHANNELS}")
        size = min(_BLOCK_SECONDS * rate, _MOST_VALUES // sound.channels)
        try:
            while len(block := sound.read(size, dtype="float32", always_2d=True)):
                if not np.isfinite(block).all():
                    raise AudioError("it holds samples that are not numbers")
                total += len(block)
                yield block.clip(-1, 1, out=block), rate
        except soundfile.LibsndfileError as error:
            raise AudioError(f"damaged after {total / rate:.1f} s: {error.error_string}") from error
        if (data and data.cut) or (regular and _promised_more(file, sound, total)):
            raise AudioError(f"it is cut short after {total / rate:.1f} s")


def read_blocks(path: str | Path, speed: float = 1.0, wanted: int = RATE) -> Generator[Floats]:
    """Yield a recording at the `wanted` rate, in blocks of shape (n_samples, n_channels).

    A `speed` above 1 plays it faster and higher. Raises AudioError, perhaps after some blocks.
    """
    resampler = None
    try:
        with open(path, "rb") as file:
            facts = os.fstat(file.fileno())
            if (regular := stat.S_ISREG(facts.st_mode)) and not facts.st_size:
                raise AudioError("the file is empty")
            codec = HEADERLESS.get(Path(path).suffix.lower())
            for block, rate in _headerless(file, codec) if codec else _with_header(file, regular):
                if len(block):
                    resampler = resampler or Resampler(round(rate * speed), block.shape[1], wanted)
                    yield resampler.feed(block)
    except OSError as error:
        raise AudioError(error.strerror) from error
    except (ProtocolError, ValueError) as error:  # or a name that no file can have
        raise AudioError(str(error)) from error
    if not resampler:
        raise AudioError("it holds no samples")
    yield resampler.finish()
