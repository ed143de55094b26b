"""A topic model with the operator's rules for it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from topicspot.alerts.rules import Rule
from topicspot.arrays import Floats
from topicspot.errors import TopicspotError
from topicspot.runtime.config import Config, Topic
from topicspot.runtime.settings import suggestion
from topicspot.topics.model import TopicModel
from topicspot.topics.storage import BUNDLED_MODEL, load_model

log = logging.getLogger(__name__)


def _rules(model: TopicModel, listed: Mapping[str, Topic]) -> dict[int, Rule]:
    by_name = {name.casefold(): settings for name, settings in listed.items()}
    for name in listed:
        if name.casefold() not in map(str.casefold, model.topics):
            advice = suggestion(name, model.topics)
            raise TopicspotError(f"topics.{name}: the model has no such topic; {advice}")
    rules = {}
    for index, name in enumerate(model.topics):
        settings = by_name.get(name.casefold(), Topic())
        threshold = settings.threshold or float(model.calibration.thresholds[index])
        if rate := settings.false_alarms_per_hour:
            threshold = model.calibration.threshold_for(index, rate)
            if doubt := model.calibration.doubt_about(rate):
                log.warning("topics.%s.false_alarms_per_hour: %s", name, doubt)
        if settings.enabled:
            rules[index] = Rule(threshold, settings.hold)
    return rules


@dataclass(frozen=True)
class Pipeline:
    """What all calls share."""

    model: TopicModel
    rules: Mapping[int, Rule]  # by topic index; a disabled topic has none
    evidence: bool = True
    listed: Mapping[str, Topic] = field(default_factory=dict)  # by name, case-folded

    @classmethod
    def of(cls, config: Config, model: TopicModel | None = None) -> "Pipeline":
        model = model or load_model(config.model or BUNDLED_MODEL)
        if config.half_lives:
            model = replace(model, half_lives=tuple(config.half_lives))
        listed = {name.casefold(): settings for name, settings in config.topics.items()}
        return cls(model, _rules(model, config.topics), config.evidence, listed)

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
