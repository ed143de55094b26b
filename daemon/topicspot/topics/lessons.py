"""Has the recogniser hear the examples, and hear scarce ones again in other ways."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from topicspot.audio.files import read_blocks
from topicspot.recognizer.base import Heard, Recognizer
from topicspot.recognizer.cache import RecognitionCache
from topicspot.recognizer.language import language_of
from topicspot.recognizer.recordings import Recording, hear_whole
from topicspot.topics.examples import OTHER, Example
from topicspot.topics.text import hear_text, sentences

log = logging.getLogger(__name__)
FEW = 5  # with fewer examples than this, each sentence of a topic's text counts as one
_SCARCE = 30  # recordings of a topic; below this they are also heard faster and slower
_UNKNOWN_SHOWN = 20
_SPEEDS = (0.9, 1.1)
_TEXT_WORDS, _MOST_TAKES = 2500, 6  # a topic's text is heard again until it comes to so many words


@dataclass(frozen=True)
class Lesson:
    example: Example
    channels: list[list[Heard]]  # as it was said; this is what is scored when it is held out
    seconds: float
    variations: list[list[Heard]] = field(default_factory=list)  # for learning only


def _split_scarce_text(examples: Sequence[Example], recognizer: Recognizer) -> Iterator[Example]:
    counts = Counter(example.topic for example in examples)
    for example in examples:
        scarce = counts[example.topic] < FEW and example.topic != OTHER and not example.audio
        parts = sentences(example.text) if scarce else []
        parts = [part for part in parts if language_of(recognizer).pronounce(part)]
        yield from [replace(example, text=part) for part in parts] or [example]


def _warn_of_unknown_words(examples: Sequence[Example], recognizer: Recognizer) -> None:
    texts = (example.text for example in examples if example.text)
    if unknown := Counter(word for text in texts for word in language_of(recognizer).unknown(text)):
        log.warning(
            "left out words that the recogniser's dictionary lacks, %d in all: %s",
            len(unknown),
            ", ".join(word for word, _ in unknown.most_common(_UNKNOWN_SHOWN)),
        )


def _recordings(
    jobs: Sequence[tuple[Path, float]], recognizer: Recognizer, cache: RecognitionCache | None
) -> Iterator[Recording]:
    kept = [cache.get(*job) if cache else None for job in jobs]
    missing = (read_blocks(*job) for job, found in zip(jobs, kept, strict=True) if not found)
    fresh = hear_whole(recognizer, missing)
    for job, found in zip(jobs, kept, strict=True):
        recording = found or next(fresh)
        if cache and not found and not recording.error:
            cache.put(*job, recording)
        yield recording


def hear_examples(
    examples: Sequence[Example],
    recognizer: Recognizer,
    cache: RecognitionCache | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[list[Lesson], list[Example]]:
    """Return the lessons, and the examples that gave none, each with its `problem`."""
    skipped = [example for example in examples if example.problem]
    usable = list(_split_scarce_text([e for e in examples if not e.problem], recognizer))
    _warn_of_unknown_words(usable, recognizer)
    n_recordings = Counter(example.topic for example in usable if example.audio)
    n_words: Counter[str] = Counter()
    for example in usable:
        n_words[example.topic] += len(example.text.split())

    def speeds(example: Example) -> tuple[float, ...]:
        return _SPEEDS if n_recordings[example.topic] < _SCARCE and example.topic != OTHER else ()

    jobs = [(e.audio, speed) for e in usable if e.audio for speed in (1.0, *speeds(e))]
    recordings = _recordings(jobs, recognizer, cache)
    lessons = []
    for done, example in enumerate(usable, 1):
        takes = []
        if example.text:
            n_takes = min(-(-_TEXT_WORDS // n_words[example.topic]), _MOST_TAKES)
            takes = hear_text(example.text, recognizer, n_takes)
        if example.audio:
            recording = next(recordings)
            takes += [channel for _ in speeds(example) for channel in next(recordings).channels]
            problem = str(recording.error or "no speech was heard in it")
        else:
            recording = Recording([takes.pop(0)])
            recording.seconds = max((part.until for part in recording.channels[0]), default=0)
            problem = "it holds no words that can be pronounced"
        if recording.error or not any(len(p.times) for c in recording.channels for p in c):
            skipped.append(replace(example, problem=problem))
        else:
            lessons.append(Lesson(example, recording.channels, recording.seconds, takes))
        on_progress(done, len(usable))
    return lessons, skipped
