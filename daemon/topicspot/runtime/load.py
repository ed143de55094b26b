"""Measures what the daemon spends, to say when one more call would be one too many."""

from collections import defaultdict
from collections.abc import Mapping

FULL = 0.9  # of the workers' cores
_TOO_LATE = 3.0  # seconds
_MEMORY = 2000.0  # seconds of audio over which the cost is averaged
_ENOUGH = 600.0  # and how many must have been screened before it is believed


def _weight(audio: float, work: float) -> float:
    """A tick with a few calls is mostly overhead, and says little of what many would cost."""
    return min(max(audio / 20, work / 0.05), 1)


class Load:
    def __init__(self, n_workers: int = 1) -> None:
        self.n_workers = n_workers
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self.audio_seconds = 0.0
        self.dropped_seconds = 0.0  # audio that had to be thrown away
        self.lag = 0.0  # how far behind real time the worst call is
        self._recent_work = self._recent_own = self._recent_audio = self._weight = 0.0

    def note_work(self, stage_seconds: Mapping[str, float], audio: float) -> None:
        """Count what a worker spent on so many seconds of audio."""
        for name, seconds in stage_seconds.items():
            self.stage_seconds[name] += seconds
        self.audio_seconds += audio
        if audio:
            fade = _MEMORY / (_MEMORY + audio)
            self._weight = _weight(audio, work := sum(stage_seconds.values()))
            self._recent_work = self._recent_work * fade + work * self._weight
            self._recent_own *= fade
            self._recent_audio = self._recent_audio * fade + audio * self._weight

    def note_own(self, stage: str, seconds: float, for_calls: bool) -> None:
        """Count what the daemon's own process spent. No worker can take that off it."""
        self.stage_seconds[stage] += seconds
        self._recent_own += seconds * for_calls * self._weight

    def share(self, n_channels: float) -> float:
        """Return the share of the cores that so many live channels would take, at the last cost."""
        spent = max((self._recent_work + self._recent_own) / self.n_workers, self._recent_own)
        return n_channels * spent / max(self._recent_audio, 1e-9)

    def has_room_for(self, n_channels: float) -> bool:
        belief = min(self._recent_audio / _ENOUGH, 1)
        return self.lag < _TOO_LATE and belief * self.share(n_channels) < FULL
