"""Turns keyword hits into topic scores, so that they feed the same alert rules."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from topicspot.arrays import Floats
from topicspot.keywords.spotter import Hit, Keywords, Spotter
from topicspot.keywords.terms import Term
from topicspot.recognizer.base import Heard, Recognizer
from topicspot.topics.evidence import MOST, Evidence

LASTS = 5.0  # seconds for which a hit holds its topic's score up, beyond the topic's own hold
_MOST_HITS = 256  # that a channel remembers


@dataclass(frozen=True)
class Wanted:
    """One topic's keywords."""

    terms: tuple[Term, ...]
    sensitivity: float = 1.0
    hold: float = 0.0


@dataclass(frozen=True)
class Watchlist:
    """The keywords of all topics, by topic index. Two are equal if they watch for the same."""

    wanted: Mapping[int, Wanted]
    keywords: Keywords = field(compare=False)
    topic_of: Sequence[int] = field(compare=False)  # of each of the keywords' terms

    @classmethod
    def of(cls, wanted: Mapping[int, Wanted], recognizer: Recognizer) -> Watchlist:
        topic_of = [topic for topic, each in wanted.items() for _ in each.terms]
        terms = [term for each in wanted.values() for term in each.terms]
        sensitivities = [wanted[topic].sensitivity for topic in topic_of]
        return cls(wanted, Keywords(terms, recognizer, sensitivities), topic_of)


class Watch:
    """One channel's recent hits."""

    def __init__(self, watchlist: Watchlist) -> None:
        self._list, self._spotter = watchlist, Spotter(watchlist.keywords)
        self._hits: deque[tuple[Hit, int, float]] = deque(maxlen=_MOST_HITS)  # topic, and expiry

    def lift(self, scores: Floats, heard: Heard) -> None:
        """Raise each topic's score, in place, to the confidence of its best recent hit."""
        while self._hits and self._hits[0][2] < heard.until:
            self._hits.popleft()
        for hit in self._spotter.feed(heard):
            topic = self._list.topic_of[hit.term]
            self._hits.append((hit, topic, heard.until + self._list.wanted[topic].hold + LASTS))
        for hit, topic, expiry in self._hits:
            if expiry >= heard.until and hit.confidence > scores[topic]:
                scores[topic] = hit.confidence

    def evidence(self, topic: int, threshold: float) -> list[Evidence]:
        """Return the topic's latest keywords that reached the threshold."""
        terms = self._list.keywords.terms
        return [
            Evidence(terms[hit.term].text, hit.start, hit.end)
            for hit, owner, _ in self._hits
            if owner == topic and hit.confidence >= threshold
        ][-MOST:]
