"""Screens a sound card's input as one long call. If the device fails, it is opened again."""

import logging
import time
import uuid
from collections import deque
from typing import Any, ClassVar

from pydantic import Field

from topicspot.arrays import Floats
from topicspot.audio.codecs import MAX_CHANNELS, MAX_RATE, MIN_RATE
from topicspot.errors import TopicspotError
from topicspot.runtime.call import Leg
from topicspot.runtime.engine import Engine
from topicspot.runtime.settings import Origin, Section
from topicspot_plugins.sources.ticking import Complaints, every_tick

log = logging.getLogger(__name__)
_RETRY_SECONDS = 5.0
_BLOCKS_A_SECOND, _MOST_BLOCKS = 10, 600


class SoundcardSettings(Origin):
    name: str = "soundcard"
    device: int | str | None = None
    channels: int = Field(1, ge=1, le=MAX_CHANNELS)
    rate: int | None = Field(None, ge=MIN_RATE, le=MAX_RATE)


class SoundcardSource:
    Settings: ClassVar[type[Section]] = SoundcardSettings

    def __init__(self, settings: SoundcardSettings) -> None:
        self._settings, self._complain = settings, Complaints()
        self._blocks: deque[Floats] = deque(maxlen=_MOST_BLOCKS)
        self._stream: Any = None
        self._leg: Leg | None = None
        self._overflowed, self._retry_at = False, 0.0

    async def start(self, engine: Engine) -> str:
        self._engine = engine
        self._open()
        self._chores = every_tick(engine, self._tend)
        return f"soundcard on {self._device}"

    async def stop(self) -> None:
        self._chores.cancel()
        self._close("shutdown")

    def _open(self) -> None:
        try:
            import sounddevice
        except OSError:
            raise TopicspotError("soundcard: install PortAudio (libportaudio2 on Debian)") from None
        settings = self._settings
        try:
            device = sounddevice.query_devices(settings.device, "input")
            self._device, self._rate = (
                device["name"],
                settings.rate or round(device["default_samplerate"]),
            )
            self._stream = sounddevice.InputStream(
                self._rate,
                self._rate // _BLOCKS_A_SECOND,
                settings.device,
                settings.channels,
                "float32",
                latency=0.5,
                callback=self._capture,
            )
            self._stream.start()
        except (sounddevice.PortAudioError, ValueError) as error:
            names = [
                each["name"] for each in sounddevice.query_devices() if each["max_input_channels"]
            ]
            cause = str(error).splitlines()[0]
            raise TopicspotError(
                f"soundcard: cannot record: {cause}; the inputs are: {', '.join(names) or 'none'}"
            ) from None

    def _capture(self, block: Floats, size: int, times: object, status: Any) -> None:
        """Runs on PortAudio's thread, and must not wait."""
        self._overflowed |= status.input_overflow or len(self._blocks) == _MOST_BLOCKS
        self._blocks.append(block.clip(-1, 1))

    def _tend(self, now: float) -> None:
        if self._stream and self._stream.active:
            self._hand_over()
        elif now > self._retry_at:
            self._close("error")
            self._retry_at = now + _RETRY_SECONDS
            try:
                self._open()
                log.warning("the sound card stopped, and has been opened again")
            except TopicspotError as error:
                self._complain("%s", error)

    def _hand_over(self) -> None:
        if self._overflowed:
            self._overflowed = False
            self._complain("the sound card %s has lost some audio", self._device)
        now = time.monotonic()
        # This call has no end, so one that was refused must ask again.
        if self._blocks and (not self._leg or (self._leg.call.over and now > self._retry_at)):
            metadata = self._settings.metadata({"device": self._device})
            self._leg = self._engine.open_call(str(uuid.uuid4()), metadata, self._settings.channels)
            self._retry_at = now + _RETRY_SECONDS
        while self._leg and self._blocks and not self._leg.full:
            self._leg.feed(self._blocks.popleft(), self._rate)

    def _close(self, reason: str) -> None:
        if self._stream:
            self._stream.close()
        self._hand_over()
        if self._leg:
            self._leg.end(reason)
        self._stream = self._leg = None
