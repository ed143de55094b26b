"""Measures what the daemon spends, to say when one more call would be one too many."""

from collections import defaultdict
from collections.abc import Mapping

FULL = 0.9  # of the workers' cores
_TOO_LATE = 3.0  # seconds
_MEMORY = 2000.0  # seconds of audio over which the cost is averaged
_ENOUGH = 600.0  # and how many must have been screened before it is believed


class Load:
    def __init__(self, n_workers: int = 1) -> None:
        self.n_workers = n_workers
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self.audio_seconds = 0.0
        self.dropped_seconds = 0.0  # audio that had to be thrown away
        self.lag = 0.0  # how far behind real time the worst call is
        self._recent_work = self._recent_own = self._recent_audio = 0.0

    def note_work(self, stage_seconds: Mapping[str, float], audio: float) -> None:
        """Count what a worker spent on so many seconds of audio."""
        for name, seconds in stage_seconds.items():
            self.stage_seconds[name] += seconds
        self.audio_seconds += audio
        if audio:
            fade = _MEMORY / (_MEMORY + audio)
            self._recent_work = self._recent_work * fade + sum(stage_seconds.values())
            self._recent_own *= fade
            self._recent_audio = self._recent_audio * fade + audio

    def note_own(self, stage: str, seconds: float, for_calls: bool) -> None:
        """Count what the daemon's own process spent. No worker can take that off it."""
        self.stage_seconds[stage] += seconds
        self._recent_own += seconds * for_calls

    def share(self, n_channels: float) -> float:
        """Return the share of the cores that so many live channels would take, at the last cost."""
        spent = max((self._recent_work + self._recent_own) / self.n_workers, self._recent_own)
        return n_channels * spent / max(self._recent_audio, _ENOUGH)

    def has_room_for(self, n_channels: float) -> bool:
        return self.lag < _TOO_LATE and self.share(n_channels) < FULL
