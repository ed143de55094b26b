"""All the topics that are listened for: a trained model's, and those that have keywords."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from topicspot.errors import TopicspotError
from topicspot.keywords.live import Wanted, Watchlist
from topicspot.keywords.terms import Term, read_term
from topicspot.recognizer.base import DEFAULT_RECOGNIZER, Recognizer, load_recognizer
from topicspot.runtime.config import NO_MODEL, Config, Topic
from topicspot.runtime.settings import suggestion
from topicspot.topics.model import TopicModel
from topicspot.topics.storage import BUNDLED_FAST_MODEL, BUNDLED_MODEL, load_model

MOST_KEYWORDS = 5000


def _recognizer(config: Config, trained: TopicModel | None) -> Recognizer:
    if not trained:
        return load_recognizer(config.recognizer or DEFAULT_RECOGNIZER)
    own = trained.recognizer
    if config.recognizer and load_recognizer(config.recognizer).fingerprint != own.fingerprint:
        raise TopicspotError(
            f"recognizer: the topic model needs {own.name}; leave this out, or set model: none"
        )
    return own


def _topics(listed: Mapping[str, Topic], trained: tuple[str, ...]) -> tuple[str, ...]:
    known, seen, added = set(map(str.casefold, trained)), set(), []
    for name, settings in listed.items():
        if name.casefold() in seen:
            raise TopicspotError(f"topics.{name}: it is listed twice; merge the two")
        seen.add(name.casefold())
        if name.casefold() in known:
            continue
        if not settings.keywords:
            advice = f"{suggestion(name, trained)} Or give it" if trained else "give it"
            raise TopicspotError(f"topics.{name}: the model has no such topic; {advice} keywords")
        if "." in name or not name.strip() or not name.isprintable():
            raise TopicspotError(f"topics.{name}: a name must be printable, with no full stop")
        added.append(name)
    if not (trained or added):
        raise TopicspotError(
            "model: none needs keywords, like topics: {leaving: {keywords: [...]}}"
        )
    return (*trained, *added)


def _terms(name: str, settings: Topic, recognizer: Recognizer) -> tuple[Term, ...]:
    try:
        return tuple(read_term(text, recognizer) for text in dict.fromkeys(settings.keywords))
    except TopicspotError as error:
        raise TopicspotError(f"topics.{name}.keywords: {error}") from None


@dataclass(frozen=True)
class Repertoire:
    recognizer: Recognizer
    topics: tuple[str, ...]  # the trained model's come first
    trained: TopicModel | None
    watchlist: Watchlist | None

    @classmethod
    def of(cls, config: Config, trained: TopicModel | None = None) -> Repertoire:
        """A model that is given takes the place of the configuration's."""
        if not trained and config.model != NO_MODEL:
            bundled = BUNDLED_FAST_MODEL if config.recognizer == "fast" else BUNDLED_MODEL
            trained = load_model(config.model or bundled)
        if trained and config.half_lives:
            trained = replace(trained, half_lives=tuple(config.half_lives))
        if sum(len(topic.keywords) for topic in config.topics.values()) > MOST_KEYWORDS:
            raise TopicspotError(f"topics: there are over {MOST_KEYWORDS} keywords in all")
        recognizer = _recognizer(config, trained)
        topics = _topics(config.topics, trained.topics if trained else ())
        place = {name.casefold(): at for at, name in enumerate(topics)}
        wanted = {
            place[name.casefold()]: Wanted(terms, settings.sensitivity, settings.hold)
            for name, settings in config.topics.items()
            if (terms := _terms(name, settings, recognizer)) and settings.enabled
        }
        return cls(
            recognizer, topics, trained, Watchlist.of(wanted, recognizer) if wanted else None
        )

    def trained_alike(self, other: Repertoire) -> bool:
        """Say whether both have the same topic model, though it may have been loaded twice."""
        a, b = self.trained, other.trained
        return a is b or bool(
            a and b and a.digest and (a.digest, a.half_lives) == (b.digest, b.half_lives)
        )

    def same_as(self, other: Repertoire) -> bool:
        alike = (self.topics, self.watchlist) == (other.topics, other.watchlist)
        return alike and self.trained_alike(other)
