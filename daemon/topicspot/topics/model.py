"""A trained topic model. It is shared by all calls and never changes."""

from dataclasses import dataclass

from topicspot.arrays import Ints
from topicspot.recognizer.base import Recognizer
from topicspot.topics.calibration import Calibration
from topicspot.topics.counting import Features
from topicspot.topics.scorers import DistanceScorer, KeywordScorer, LinearScorer


@dataclass(frozen=True)
class TopicModel:
    topics: tuple[str, ...]
    method: str
    features: Features
    lexicon: Ints  # feature codes, ascending
    scorer: LinearScorer | DistanceScorer | KeywordScorer
    half_lives: tuple[float, ...]  # seconds; a channel keeps one vector for each
    calibration: Calibration
    digest: str = ""  # of the file that it was loaded from

    @property
    def recognizer(self) -> Recognizer:
        return self.features.recognizer
