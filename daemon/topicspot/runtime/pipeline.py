"""The topics, with the operator's rules for them."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from topicspot.alerts.rules import Rule
from topicspot.arrays import Floats
from topicspot.audio.prompts import Prompts
from topicspot.recognizer.ignoring import load_prompts
from topicspot.runtime.config import Config, Topic
from topicspot.runtime.repertoire import Repertoire
from topicspot.topics.model import TopicModel

log = logging.getLogger(__name__)
_KEYWORD_THRESHOLD = 0.5


def _threshold(model: Repertoire, topic: int, rate: float | None) -> float:
    """Where both the trained model and keywords set one, the stricter applies."""
    levels = []
    if model.trained and topic < len(model.trained.topics):
        calibration = model.trained.calibration
        own = calibration.threshold_for(topic, rate) if rate else calibration.thresholds[topic]
        levels.append(own)
        if rate and (doubt := calibration.doubt_about(rate)):
            log.warning("topics.%s.false_alarms_per_hour: %s", model.topics[topic], doubt)
    if rate and model.watchlist and (wanted := model.watchlist.wanted.get(topic)):
        levels.append(model.watchlist.keywords.threshold_for(rate / len(wanted.terms)))
    return max(levels, default=_KEYWORD_THRESHOLD)


def _rules(model: Repertoire, listed: Mapping[str, Topic]) -> dict[int, Rule]:
    rules = {}
    for index, name in enumerate(model.topics):
        if (settings := listed.get(name.casefold(), Topic())).enabled:
            rate = settings.false_alarms_per_hour
            rules[index] = Rule(settings.threshold or _threshold(model, index, rate), settings.hold)
    return rules


@dataclass(frozen=True)
class Pipeline:
    """What all calls share."""

    model: Repertoire
    rules: Mapping[int, Rule]  # by topic index; a disabled topic has none
    evidence: bool = True
    listed: Mapping[str, Topic] = field(default_factory=dict)  # by name, case-folded
    prompts: Prompts | None = None

    @classmethod
    def of(cls, config: Config, model: TopicModel | None = None) -> Pipeline:
        repertoire = Repertoire.of(config, model)
        listed = {name.casefold(): settings for name, settings in config.topics.items()}
        prompts = load_prompts(config.ignore) if config.ignore else None
        return cls(repertoire, _rules(repertoire, listed), config.evidence, listed, prompts)

    @property
    def digest(self) -> str:
        """Changes with anything that could change a result."""
        trained = self.model.trained and (self.model.trained.digest, self.model.trained.half_lives)
        parts = (
            trained,
            self.model.recognizer.fingerprint,
            self.prompts and self.prompts.digest,
            self.listed,
            self.evidence,
        )
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def covers(self, topic: str, source: str, party: str) -> bool:
        settings = self.listed.get(topic.casefold())
        return settings is None or settings.covers(source, party)

    @cached_property
    def enabled(self) -> dict[str, int]:
        return {self.model.topics[topic]: topic for topic in self.rules}

    @cached_property
    def thresholds(self) -> Floats:
        topics = range(len(self.model.topics))
        return np.array([self.rules[t].threshold if t in self.rules else np.inf for t in topics])
