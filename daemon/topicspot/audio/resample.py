"""Brings a stream at any sample rate to 8 kHz, or to another that is asked for."""

import numpy as np
import soxr

from topicspot.arrays import Floats
from topicspot.audio import RATE


class Resampler:
    """Takes and gives float32 samples of shape (n_samples, n_channels)."""

    def __init__(self, rate: int, channels: int, wanted: int = RATE) -> None:
        self.rate = rate
        self._nothing = np.zeros((0, channels), np.float32)
        self._stream = None if rate == wanted else soxr.ResampleStream(rate, wanted, channels)

    def feed(self, samples: Floats) -> Floats:
        return samples if self._stream is None else np.asarray(self._stream.resample_chunk(samples))

    def finish(self) -> Floats:
        """Return the samples that the filter still holds."""
        if self._stream is None:
            return self._nothing
        return np.asarray(self._stream.resample_chunk(self._nothing, last=True))
