"""Figures of merit for a list of hits whose truth is known."""

import numpy as np

from topicspot.arrays import Bools, Floats


def found_before(scores: Floats, right: Bools, false_alarms: float) -> int:
    """Return how many right hits a threshold passes, if it may pass so many wrong ones."""
    wrong = np.sort(scores[~right])[::-1]
    threshold = wrong[int(false_alarms)] if int(false_alarms) < len(wrong) else -np.inf
    return int((scores[right] > threshold).sum())
