"""The lessons and the background, counted once and replayed as the daemon would meet them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from topicspot.arrays import Bools, Floats, Ints
from topicspot.topics.background import background
from topicspot.topics.counting import Features
from topicspot.topics.examples import OTHER
from topicspot.topics.lessons import Lesson
from topicspot.topics.lexicon import Update, count_takes
from topicspot.topics.scorers import Scorer
from topicspot.topics.tracker import Memory, Peaks
from topicspot.topics.vector import EMPTY, Vector

N_FOLDS = 4
_SILENCES = 200
_SPACING = 15  # seconds between snapshots, at least
_OPENING_SECONDS = (2, 4.5, 7, 10)


def deal(lessons: Sequence[Lesson], n_folds: int) -> Iterator[int]:
    """Deal each topic's lessons out to folds in turn. Copies of an example stay together."""
    dealt: Counter[str] = Counter()
    places: dict[object, int] = {}
    for lesson in lessons:
        example = lesson.example
        key = example.topic, example.audio, example.text.casefold()
        if key not in places:
            places[key] = dealt[example.topic] % n_folds
            dealt[example.topic] += 1
        yield places[key]


class Snapshots(NamedTuple):
    vectors: list[Vector]
    owners: Ints  # the item that each is from
    partial: Bools  # only an opening or a few seconds of a lesson, which may well miss its point


class Course:
    """An *item* is a lesson or a background passage. A *take* is one channel or hearing of one."""

    def __init__(
        self, lessons: Sequence[Lesson], topics: Sequence[str], features: Features
    ) -> None:
        self._floor = features.counting.floor
        passages = background(features.recognizer.name)
        label = {topic: at for at, topic in enumerate(topics)} | {OTHER: -1}
        self.n_topics = len(topics)
        self.labels = np.array(
            [label[each.example.topic] for each in lessons] + [-1] * len(passages)
        )
        self.folds = np.array([*deal(lessons, N_FOLDS), *np.arange(len(passages)) % N_FOLDS])
        self.seconds = np.array(
            [each.seconds for each in lessons] + [p[-1].until for p in passages]
        )
        self.shipped = np.arange(len(self.labels)) >= len(lessons)
        said = [lesson.channels for lesson in lessons] + [[passage] for passage in passages]
        takes = [(at, take) for at, channels in enumerate(said) for take in channels]
        self._n_said = len(takes)
        takes += [(at, take) for at, lesson in enumerate(lessons) for take in lesson.variations]
        self._owners = np.array([at for at, _ in takes])
        on_topic = (self.labels[self._owners] >= 0).tolist()
        self.lexicon, self._takes = count_takes(features, [take for _, take in takes], on_topic)

    def snapshots(self, half_lives: Sequence[float], openings: bool) -> Snapshots:
        """Sample each rate's vector at the end of the speech, and every two half-lives before."""
        half_lives, found = sorted(half_lives), []
        if openings:  # the barest opening is silence, which is put down to the background
            found += [(EMPTY, item, False) for item in np.flatnonzero(self.shipped)[:_SILENCES]]
        for at, (owner, take) in enumerate(zip(self._owners, self._takes, strict=True)):
            if not (spoken := [update.until for update in take if len(update.vector.ids)]):
                continue
            moments = [_moments(spoken, half_life) for half_life in half_lives]
            if spoken[-1] - spoken[0] < _SPACING:  # a short lesson is one example, whole
                moments[:-1] = [set() for _ in moments[:-1]]
            early = set()
            if openings and at < self._n_said:
                places = np.searchsorted(spoken, spoken[0] - 1 + np.array(_OPENING_SECONDS))
                early = {spoken[place] for place in places if place < len(spoken) - 1}
            for update, memory in zip(take, self._replay(take, half_lives), strict=True):
                if update.until in early:
                    found.append((memory.vectors[0], owner, True))
                for vector, wanted in zip(memory.vectors, moments, strict=True):
                    if update.until in wanted:
                        part = vector is not memory.vectors[-1] and self.labels[owner] >= 0
                        found.append((vector, owner, part))
        vectors, owners, partial = zip(*found, strict=True)
        return Snapshots(list(vectors), np.array(owners), np.array(partial))

    def peaks(self, scorer: Scorer, half_lives: Sequence[float], items: Bools) -> Floats:
        """Return the highest margins in some items as they were said, (n_chosen, n_topics)."""
        peaks = np.full((len(items), self.n_topics), -np.inf)
        for owner, take in zip(self._owners[: self._n_said], self._takes, strict=False):
            if not items[owner]:
                continue
            own = Peaks(peaks[owner])
            for update, memory in zip(take, self._replay(take, half_lives), strict=True):
                own.add(memory.margins(scorer, update.pause), update.speech)
            np.maximum(peaks[owner], own.values, out=peaks[owner])
        return peaks[items]

    def _replay(self, take: list[Update], half_lives: Sequence[float]) -> Iterator[Memory]:
        memory = Memory(half_lives, self._floor)
        for update in take:
            memory.add(update.vector, update.until)
            yield memory


def _moments(spoken: list[float], half_life: float) -> set[float]:
    chosen = [spoken[-1]]
    for moment in reversed(spoken):
        if (
            chosen[-1] - moment >= max(2 * half_life, _SPACING)
            and moment - spoken[0] >= half_life / 2
        ):
            chosen.append(moment)
    return set(chosen)
