"""The few numbers that were fitted to the spotter's own results; `fit.py` makes them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from topicspot.arrays import Floats
from topicspot.topics.calibration import Calibration

FITTED_FILE = Path(__file__).parent / "data" / "fitted.json"
_CURVE = Calibration(slope=1.0, midpoint=0.0, tails=())


@dataclass(frozen=True)
class Judge:
    """A logistic model of whether a match is right, for a term that is said twice an hour."""

    weights: list[float]  # of each measure, and then the bias
    false_alarms: list[float]  # the slope and intercept of their log rate, against the log odds
    strength: list[float]  # a logistic model too; see `strength.py`

    def confidence(self, measures: Floats, favours: Floats) -> Floats:
        return _CURVE.scores(measures @ self.weights[:-1] + self.weights[-1] + favours)

    def threshold_for(self, per_hour: float) -> float:
        """Return the confidence that a typical term reaches so often by mistake."""
        slope, intercept = self.false_alarms
        return float(_CURVE.scores(np.array((np.log(per_hour) - intercept) / slope)))


@dataclass(frozen=True)
class Fitted:
    with_words: Judge
    without_words: Judge  # for a language of which we have no vocabulary

    def judge(self, english: bool) -> Judge:
        return self.with_words if english else self.without_words


@cache
def load_fitted() -> Fitted:
    judges = json.loads(FITTED_FILE.read_text("utf-8"))
    return Fitted(**{name: Judge(**fields) for name, fields in judges.items()})
