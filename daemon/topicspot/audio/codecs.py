"""Decoders for the audio of live calls. Each keeps the state of one stream."""

import ctypes
import ctypes.util
import io
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Protocol

import numpy as np
import soundfile
from G722 import G722

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.errors import ProtocolError

MAX_CHANNELS = 32
MIN_RATE, MAX_RATE = 4000, 384_000
GSM_FRAME = 33  # bytes for 20 ms
_SCALE = np.float32(1 / 32768)
# Asterisk's names for little-endian PCM, with their rates.
LINEAR_RATES = {"slin": RATE, "slin44": 44100} | {
    f"slin{khz}": 1000 * khz for khz in (12, 16, 24, 32, 48, 96, 192)
}


class Decoder(Protocol):
    rate: int

    def decode(self, packets: Sequence[bytes]) -> Floats:
        """Return samples of shape (n_samples, n_channels). Raises ProtocolError."""


def _read_raw(data: bytes, subtype: str) -> Floats:
    samples = soundfile.read(
        io.BytesIO(data),
        5 * len(data),  # GSM cannot seek, so it needs a count
        dtype="float32",
        always_2d=True,
        samplerate=RATE,
        channels=1,
        format="RAW",
        subtype=subtype,
    )[0]
    return np.array(samples)


@cache
def _g711_table(law: str) -> Floats:
    return _read_raw(bytes(range(256)), law)[:, 0]


class _Frames:
    """Gives a stream of bytes in whole frames, and keeps what is left of one."""

    def __init__(self, size: int) -> None:
        self._size, self._rest = size, b""

    def whole(self, packets: Sequence[bytes]) -> bytes:
        data = self._rest + b"".join(packets)
        end = len(data) - len(data) % self._size
        self._rest = data[end:]
        return data[:end]


class Linear:
    def __init__(self, rate: int, channels: int = 1, byte_order: str = "<") -> None:
        self.rate, self._channels, self._type = rate, channels, np.dtype(byte_order + "i2")
        self._frames = _Frames(2 * channels)

    def decode(self, packets: Sequence[bytes]) -> Floats:
        levels = np.frombuffer(self._frames.whole(packets), self._type)
        return np.asarray(levels.reshape(-1, self._channels) * _SCALE)


class G711:
    def __init__(self, law: str, channels: int = 1) -> None:
        self.rate, self._channels, self._table = RATE, channels, _g711_table(law.upper())
        self._frames = _Frames(channels)

    def decode(self, packets: Sequence[bytes]) -> Floats:
        codes = np.frombuffer(self._frames.whole(packets), np.uint8)
        return self._table.take(codes).reshape(-1, self._channels)


class Wideband:
    """G.722. Its lower band alone is the 8 kHz audio that we want."""

    def __init__(self) -> None:
        self.rate, self._decoder = RATE, G722(RATE, 64000, use_numpy=False)

    def decode(self, packets: Sequence[bytes]) -> Floats:
        data = b"".join(packets)
        levels = np.frombuffer(self._decoder.decode(data) if data else b"", np.int16)
        return np.asarray(levels[:, None] * _SCALE)


class Gsm:
    """libsndfile keeps no state for us, so the last frames are decoded again to restore it."""

    _RUN_IN = 10 * GSM_FRAME

    def __init__(self) -> None:
        self.rate, self._frames, self._before = RATE, _Frames(GSM_FRAME), b""

    def decode(self, packets: Sequence[bytes]) -> Floats:
        if not (new := self._frames.whole(packets)):
            return np.zeros((0, 1), np.float32)
        if any(first >> 4 != 0xD for first in new[::GSM_FRAME]):
            raise ProtocolError("it is not GSM audio")
        data = self._before + new
        self._before = data[-self._RUN_IN :]
        return _read_raw(data, "GSM610")[-160 * (len(new) // GSM_FRAME) :]


@cache
def _libopus() -> ctypes.CDLL | None:
    if not (name := ctypes.util.find_library("opus")):
        return None
    library, pointer, number = ctypes.CDLL(name), ctypes.c_void_p, ctypes.c_int
    library.opus_decoder_create.restype = pointer
    library.opus_decoder_destroy.argtypes = [pointer]
    library.opus_decode_float.argtypes = [pointer, ctypes.c_char_p, number, pointer, number, number]
    return library


def has_opus() -> bool:
    return _libopus() is not None


class Opus:
    """libopus itself mixes the channels and gives 8 kHz."""

    _LONGEST = RATE * 120 // 1000  # samples in a packet

    def __init__(self) -> None:
        if not (library := _libopus()):
            raise ProtocolError("Opus needs libopus; install it (libopus0 on Debian) and restart")
        self.rate, self._decode = RATE, library.opus_decode_float
        self._state = library.opus_decoder_create(RATE, 1, None)
        weakref.finalize(self, library.opus_decoder_destroy, self._state)

    def decode(self, packets: Sequence[bytes]) -> Floats:
        samples, size = np.empty((len(packets) * self._LONGEST, 1), np.float32), 0
        address = samples.ctypes.data
        for packet in filter(None, packets):
            out = address + size * samples.itemsize
            # A damaged packet gives a negative count, and is as good as lost.
            size += max(self._decode(self._state, packet, len(packet), out, self._LONGEST, 0), 0)
        return np.asarray(np.nan_to_num(samples[:size]).clip(-1, 1))


def decoder_for(codec: str, rate: int | None = None, channels: int = 1) -> Decoder:
    """`codec` is Asterisk's name for it, or `l16` for big-endian PCM. `rate` is that of PCM."""
    codec = codec.lower()
    if not 1 <= channels <= MAX_CHANNELS:
        raise ProtocolError(f"{channels} channels are outside 1 to {MAX_CHANNELS}")
    if rate is not None and not MIN_RATE <= rate <= MAX_RATE:
        raise ProtocolError(f"{rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
    if codec in LINEAR_RATES or codec == "l16":
        order = ">" if codec == "l16" else "<"
        return Linear(rate or LINEAR_RATES.get(codec, RATE), channels, order)
    if codec in ("ulaw", "alaw"):
        return G711(codec, channels)
    mono: dict[str, type[Decoder]] = {"g722": Wideband, "gsm": Gsm, "opus": Opus}
    if codec not in mono:
        known = "ulaw, alaw, g722, gsm, opus, slin, slin16 or l16"
        raise ProtocolError(f"the codec {codec!r:.40} is not supported; use {known}")
    if channels > 1:
        raise ProtocolError(f"{codec} has one channel, not {channels}")
    return mono[codec]()
