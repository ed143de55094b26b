"""All that a configuration file names, loaded and checked without opening a socket."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from topicspot.audio import RATE
from topicspot.errors import TopicspotError
from topicspot.keywords.strength import WEAK, strength_of
from topicspot.recognizer.base import Heard
from topicspot.recognizer.recordings import hear_whole
from topicspot.runtime.config import Config, load_config
from topicspot.runtime.opinion import Reviewer
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.plugins import Sink, Source, make_plugins
from topicspot.runtime.publisher import Keys
from topicspot.runtime.screen import Screen
from topicspot.runtime.settings import suggestion

log = logging.getLogger(__name__)
NEED_RESTART = ("state_dir", "sources", "sinks", "publish", "http", "second_opinion", "workers")


def warm_up(pipeline: Pipeline) -> None:
    """Compile and load every stage now, so that no call waits for it."""
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (2 * RATE, 1)).astype(np.float32)
    heard = next(hear_whole(pipeline.model.recognizer, [[noise]])).channels[0]
    rows = np.full((9, len(pipeline.model.recognizer.phones)), 0.01, np.float32)
    rows[:, 1] = 1
    Screen(pipeline, 0).update([*heard, Heard(rows, np.zeros((9, 2)), 2.0, True)])
    if pipeline.prompts:
        pipeline.prompts.heard_in(noise[:RATE, 0], 0)
    if pipeline.model.watchlist:
        pipeline.model.watchlist.keywords.warm_up()


def _advise(pipeline: Pipeline) -> None:
    """Warn of weak keywords, and show the pronunciations that were guessed."""
    model = pipeline.model
    for topic, wanted in model.watchlist.wanted.items() if model.watchlist else ():
        key = f"topics.{model.topics[topic]}.keywords"
        for each in (strength_of(term, model.recognizer) for term in wanted.terms):
            for word, phones in each.guessed.items():
                log.info("%s: %r is not in the dictionary; guessed /%s/", key, word, phones)
            if each.strength < WEAK:
                why = f"{' and '.join(each.weaknesses)}; a longer phrase does better"
                log.warning("%s: %r is weak (%.2f): %s", key, each.term, each.strength, why)


class Setup:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.config = config = load_config(path)
        self.sources, self.sinks, self.keys = self._parts(config)
        self.pipeline = Pipeline.of(config)
        _advise(self.pipeline)
        self.reviewer = Reviewer.of(config, self.pipeline)

    def _parts(self, config: Config) -> tuple[list[Source], list[Sink], Keys | None]:
        if not config.sources:
            raise TopicspotError("sources: the list is empty; add one, like - {type: audiosocket}")
        sinks = make_plugins("sinks", config.sinks, self._path.parent)
        if len({sink.name for sink in sinks}) < len(sinks):
            raise TopicspotError("sinks: one is listed twice; merge the two")
        keys = Keys(config.publish.curve) if config.publish.curve else None
        sources = make_plugins("sources", config.sources, self._path.parent)
        names = {str(entry.get("name") or entry["type"]).casefold() for entry in config.sources}
        for topic, settings in config.topics.items():
            if wrong := [name for name in settings.sources if name.casefold() not in names]:
                problem = f"there is no source named {wrong[0]!r}; {suggestion(wrong[0], names)}"
                raise TopicspotError(f"topics.{topic}.sources: {problem}")
        return sources, sinks, keys

    def reload(self, running: Pipeline) -> tuple[Config, Pipeline]:
        """Read the files again. If the model is unchanged, calls keep all that they have heard."""
        config = load_config(self._path)
        self._parts(config)
        pipeline = Pipeline.of(config)
        new, old = pipeline.model, running.model
        if new.recognizer.fingerprint != old.recognizer.fingerprint:
            raise TopicspotError("the new model has another recogniser, which needs a restart")
        if new.same_as(old):
            pipeline = replace(pipeline, model=old)
        else:
            _advise(pipeline)
        warm_up(pipeline)
        for key in NEED_RESTART:
            if getattr(config, key) != getattr(self.config, key):
                log.warning("the change to %s takes effect at the next restart", key)
        return config, pipeline
