"""What every recogniser gives, and how one is found by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Protocol

from topicspot.arrays import Floats
from topicspot.audio.pieces import Framing, Piece
from topicspot.errors import TopicspotError

DEFAULT_RECOGNIZER = "accurate"
ROW_SECONDS = 0.02


@dataclass(frozen=True)
class Heard:
    """The phonemes that were settled on one channel when its audio had reached `until` seconds.

    Column 0 of `posteriors` is the probability that there was no phoneme at all, so a row can
    hold a doubtful phoneme that a plain transcription would leave out.
    """

    posteriors: Floats  # (n, n_phones); each row sums to 1
    times: Floats  # (n, 2): start and end in seconds
    until: float
    pause: bool  # no word runs on into the next Heard


class Recognizer(Protocol):
    """Shared and read-only; all that belongs to one channel is in the state that it is handed."""

    @property
    def name(self) -> str:
        """What `load_recognizer` takes to give this recogniser again."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever the posteriors would."""

    @property
    def phones(self) -> tuple[str, ...]:
        """The phoneme set; index 0 is no phoneme."""

    @property
    def framing(self) -> Framing: ...

    @property
    def profile(self) -> Path:
        """The file that describes its errors; see `topicspot.recognizer.profile`."""

    def recognize(self, pieces: Sequence[Piece], states: list[Any]) -> list[Floats]:
        """Return posteriors for each piece, (n_rows, n_phones), one row for each 20 ms.

        The pieces are from different stretches of speech. `states` holds what the last piece of
        each left there, or None after a pause, and is updated in place. A recogniser with a true
        attribute `remembers_speaker` keeps one state for the whole channel instead.
        """


@cache
def load_recognizer(name: str = DEFAULT_RECOGNIZER) -> Recognizer:
    """Load `NAME` or `NAME:ARGUMENT` through the `topicspot.recognizers` entry points."""
    plugin, _, argument = name.partition(":")
    found = entry_points(group="topicspot.recognizers")
    if plugin not in found.names:
        known = ", ".join(sorted(found.names))
        raise TopicspotError(f"there is no recogniser named {plugin!r}; there are: {known}")
    factory: Callable[[str], Recognizer] = found[plugin].load()
    return factory(argument)
