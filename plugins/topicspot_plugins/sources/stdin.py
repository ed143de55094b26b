"""Takes raw audio on standard input as one call, which ends when the input does."""

import logging
import os
import select
import uuid
from typing import ClassVar, Self

import pydantic

from topicspot.audio.codecs import decoder_for
from topicspot.errors import ProtocolError
from topicspot.runtime.call import Leg
from topicspot.runtime.engine import Engine
from topicspot.runtime.settings import Origin, Section
from topicspot_plugins.sources.ticking import every_tick

log = logging.getLogger(__name__)


class StdinSettings(Origin):
    name: str = "stdin"
    codec: str = "slin"
    rate: int | None = None
    channels: int = 1

    @pydantic.model_validator(mode="after")
    def _decodable(self) -> Self:
        if self.codec.lower() == "opus":
            raise ValueError("raw Opus has no packet boundaries; decode it first, with ffmpeg")
        try:
            decoder = decoder_for(self.codec, self.rate, self.channels)
        except ProtocolError as error:
            raise ValueError(str(error)) from None
        if self.rate not in (None, decoder.rate):
            raise ValueError(f"{self.codec} has a rate of its own; leave rate out")
        return self


class StdinSource:
    Settings: ClassVar[type[Section]] = StdinSettings

    def __init__(self, settings: StdinSettings) -> None:
        self._settings = settings
        self._decoder = decoder_for(settings.codec, settings.rate, settings.channels)
        self._leg: Leg | None = None
        self._ended = False

    async def start(self, engine: Engine) -> str:
        self._engine, self._chores = engine, every_tick(engine, self._read)
        return "audio on stdin"

    async def stop(self) -> None:
        self._read(0)
        self._end("shutdown")

    def _read(self, now: float) -> None:
        """Polled, since the event loop cannot watch a plain file."""
        try:
            while not (self._ended or self._is_ahead()) and select.select([0], [], [], 0)[0]:
                if not (data := os.read(0, 1 << 16)):
                    return self._end("hangup")
                self._leg = self._leg or self._engine.open_call(
                    str(uuid.uuid4()), self._settings.metadata(), self._settings.channels
                )
                self._leg.feed(self._decoder.decode([data]), self._decoder.rate)
                if not self._leg.call.screened:  # a file would be thrown away in one go
                    return
        except (OSError, ProtocolError) as error:
            log.warning("cannot read standard input: %s", error)
            self._end("error")

    def _is_ahead(self) -> bool:
        return bool(self._leg and self._leg.full)

    def _end(self, reason: str) -> None:
        self._ended = True
        self._chores.cancel()
        if self._leg:
            self._leg.end(reason)
