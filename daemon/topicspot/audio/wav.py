"""Compares a WAV header with its file. libsndfile believes the header without a word."""

import io
import os
import struct
from dataclasses import dataclass
from typing import Any

_UNKNOWN = 0x7FFF0000  # a writer that cannot seek puts a size above this
_MOST_CHUNKS = 64


@dataclass(frozen=True)
class DataChunk:
    start: int
    stated: int  # bytes
    present: int  # bytes from `start` to the end of the file
    unfinished: bool  # the audio goes on to the end of the file, whatever is stated

    @property
    def cut(self) -> bool:
        return not self.unfinished and self.present < self.stated - 1  # a pad byte may be left off


def data_chunk(descriptor: int) -> DataChunk | None:
    """Return where the audio of an open file lies, or None if it is not a WAV that has any."""
    head = os.pread(descriptor, 12, 0)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return None
    size, at = os.fstat(descriptor).st_size, 12
    for _ in range(_MOST_CHUNKS):
        if len(chunk := os.pread(descriptor, 8, at)) < 8:
            break
        name, stated = struct.unpack("<4sI", chunk)
        after = at + 8 + stated + stated % 2
        if name == b"data":
            # Beyond the size that the header gives the whole file, anything but a tag is audio.
            last = int.from_bytes(head[4:8], "little") + 8 <= after or not stated
            follows = os.pread(descriptor, 4, after)
            more = len(follows) == 4 and follows[:3].upper() not in (b"ID3", b"TAG", b"LIS")
            unfinished = (last and more) or (stated > _UNKNOWN and after > size)
            return DataChunk(at + 8, stated, size - at - 8, unfinished)
        at = after
    return None


class Finished(io.FileIO):
    """An unfinished WAV that reads as if its header had the sizes that it has now."""

    def __init__(self, descriptor: int, data: DataChunk) -> None:
        super().__init__(descriptor, closefd=False)
        sizes = {4: data.start + data.present - 8, data.start - 4: data.present}
        self._bytes = {
            at + offset: byte
            for at, size in sizes.items()
            for offset, byte in enumerate(struct.pack("<I", min(size, 0xFFFFFFFF)))
        }

    def readinto(self, buffer: Any) -> int:
        start, size = self.tell(), super().readinto(buffer) or 0
        for at, byte in self._bytes.items():
            if start <= at < start + size:
                memoryview(buffer)[at - start] = byte
        return size
