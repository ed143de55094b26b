"""Turns margins into scores in 0..1, and a wanted rate of false alarms into a threshold."""

from dataclasses import dataclass

import numpy as np

from topicspot.arrays import Bools, Floats

DEFAULT_FALSE_ALARMS = 0.5  # for each topic and hour, at most
_TAIL = 30  # highest peaks that are kept
_ENOUGH_ALARMS = 3
_ON_TOPIC_PRIOR = 0.15
_LOGIT_LIMIT = 30


@dataclass(frozen=True)
class Tail:
    """The highest margins that each topic reached on some hours of talk about other things."""

    peaks: Floats  # (n, n_topics), falling
    hours: float

    @classmethod
    def of(cls, peaks: Floats, hours: float) -> Tail:
        return cls(-np.sort(-peaks, axis=0)[: min(_TAIL, max(len(peaks) // 3, 2))], float(hours))

    def margin_for(self, topic: int, per_hour: float) -> float:
        """Fit an exponential tail, which is steadier than the few peaks and reaches past them."""
        peaks = self.peaks[:, topic]
        spread = (peaks[:-1] - peaks[-1]).mean()
        return float(peaks[-1] + spread * np.log(max(len(peaks) / (per_hour * self.hours), 1)))


@dataclass(frozen=True)
class Calibration:
    """One curve serves all topics, so that their scores rank as their margins do."""

    slope: float
    midpoint: float
    tails: tuple[Tail, ...]

    def scores(self, margins: Floats) -> Floats:
        logits = self.slope * (margins.astype(np.float64) - self.midpoint)
        # Squeezed, so that no two strong scores both round to 1.
        return np.asarray(1 / (1 + np.exp(-logits / np.hypot(1, logits / _LOGIT_LIMIT))))

    def threshold_for(self, topic: int, per_hour: float) -> float:
        margin = max(tail.margin_for(topic, per_hour) for tail in self.tails)
        return float(self.scores(np.array(margin)))

    @property
    def thresholds(self) -> list[float]:
        """The model's own: more likely on topic than not, and rare in other talk."""
        topics = range(self.tails[0].peaks.shape[1])
        return [max(0.5, self.threshold_for(topic, DEFAULT_FALSE_ALARMS)) for topic in topics]

    def doubt_about(self, per_hour: float) -> str | None:
        """Say so if there was too little other talk to have seen so low a rate."""
        hours = max(tail.hours for tail in self.tails)
        if per_hour * hours >= _ENOUGH_ALARMS:
            return None
        return (
            f"{per_hour:g} an hour is an extrapolation: the model was calibrated on {hours:.1f} "
            f"hours of other talk, and this rate needs {_ENOUGH_ALARMS / per_hour:.0f}; "
            "train with more examples under the topic other"
        )


def fit_curve(peaks: Floats, truth: Bools, weights: Floats) -> tuple[float, float]:
    """Return the slope and midpoint of a logistic curve through held-out peaks.

    As in Platt's method, the targets are softened by how few the examples are.
    """
    from scipy.optimize import minimize

    n_true = truth.sum()
    shares = np.where(truth, _ON_TOPIC_PRIOR / n_true, weights / weights[~truth].sum())
    targets = np.where(truth, (n_true + 1) / (n_true + 2), 1 / (truth.size + 2))
    centre, scale = peaks.mean(), peaks.std() + 1e-12

    def loss(parameters: Floats) -> float:
        logits = parameters[0] * ((peaks - centre) / scale - parameters[1])
        return float((shares * (np.logaddexp(0, logits) - targets * logits)).sum())

    slope, midpoint = minimize(loss, [1, 1], bounds=[(0.2, 20), (None, None)], tol=1e-12).x
    return float(slope / scale), float(centre + midpoint * scale)
