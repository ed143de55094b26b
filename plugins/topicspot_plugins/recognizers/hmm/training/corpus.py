"""Reads the table of training speech, and turns each recording into cepstra and phonemes."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.audio import FRAMES_PER_SECOND, RATE
from topicspot.audio.files import read_blocks
from topicspot.audio.pieces import Cutter
from topicspot.errors import TopicspotError
from topicspot.recognizer.language import Language
from topicspot.recognizer.recipe.line import Line
from topicspot.tables import beside, read_table, read_text
from topicspot_plugins.recognizers.hmm.features import FRAMING, REACH, FrontEnd, splice
from topicspot_plugins.recognizers.hmm.model import N_STATES

LEAST_RECORDINGS = 50
_LONGEST = 60  # seconds
_HELD_OUT, _LEAST_HELD, _MOST_HELD = 0.1, 25, 500  # a share, and numbers of recordings
_NOISY = 0.7  # share of the simulated lines
_SILENCES = ("", "sil", "sp", "pau", "h#")


class Entry(NamedTuple):
    where: str
    audio: Path
    text: str
    labels: Path | None
    speaker: str


@dataclass
class Utterance:
    """Training replaces the alignment, `phones` and `lengths`, as the model improves."""

    speaker: str
    cepstra: Floats  # with REACH more frames at either end
    script: Ints  # the phonemes that were said, with 0 wherever there may be a silence
    phones: Ints
    lengths: Ints  # (len(phones), N_STATES): frames
    samples: Floats | None = None  # kept if it is held out

    @property
    def n_frames(self) -> int:
        return len(self.cepstra) - 2 * REACH

    def features(self, projection: Floats) -> Floats:
        return splice(self.cepstra) @ projection


@dataclass
class Corpus:
    """Both parts are in a random order."""

    training: list[Utterance] = field(default_factory=list)
    held_out: list[Utterance] = field(default_factory=list)


def first_minutes(utterances: Sequence[Utterance], minutes: float) -> Sequence[Utterance]:
    ends = np.cumsum([utterance.n_frames for utterance in utterances])
    return utterances[: int(np.searchsorted(ends, minutes * 60 * FRAMES_PER_SECOND)) + 1]


def read_entries(table: Path, skip: Callable[[str, object], None]) -> list[Entry]:
    entries = []
    try:
        for line, cells, problem in read_table(table, ("path", "text", "labels", "speaker")):
            path, text, labels, speaker = cells
            where = f"{table}, line {line}" + (f" ({path})" if path else "")
            if problem or not (path and (text or labels)):
                skip(where, problem or "it needs a path, and text or labels")
                continue
            audio, timed = beside(table, path), beside(table, labels) if labels else None
            entries.append(Entry(where, audio, text, timed, speaker.casefold() or str(audio)))
    except TopicspotError as error:
        raise TopicspotError(f"{table}: {error}") from None
    return entries


def read_labels(path: Path, phones: Sequence[str]) -> list[tuple[float, float, int]]:
    """Return the start and end in seconds, and the phoneme, that each line gives."""
    index = dict.fromkeys(_SILENCES, 0) | {phone: at for at, phone in enumerate(phones)}
    labels = []
    try:
        lines = unicodedata.normalize("NFC", read_text(path)).splitlines()
        for number, line in enumerate(lines, 1):
            if not (cells := line.split()):
                continue
            try:
                start, end = (float(cell.replace(",", ".")) for cell in cells[:2])
            except ValueError:
                raise TopicspotError(f"line {number} is not START END PHONEME") from None
            if not 0 <= start <= end <= _LONGEST:
                raise TopicspotError(f"line {number}: give a start and then an end, in seconds")
            name = " ".join(cells[2:])
            if (phone := index.get(name, index.get(name.lower()))) is None:
                raise TopicspotError(f"line {number}: the dictionary has no phoneme {name!r}")
            labels.append((start, end, phone))
    except TopicspotError as error:
        raise TopicspotError(f"{path}: {error}") from None
    return sorted(labels)


def _samples(path: Path) -> Floats:
    blocks: list[Floats] = []
    for block in read_blocks(path):
        blocks.append(block.mean(1))
        if sum(map(len, blocks)) > _LONGEST * RATE:
            raise TopicspotError(f"it is over {_LONGEST} s long; cut it into sentences")
    return np.concatenate(blocks)


def _through_line(samples: Floats, seed: int) -> Floats:
    line = Line(np.random.default_rng(seed), [])
    samples = line.colour(samples)
    samples = line.add_noise(samples) if line.rng.random() < _NOISY else samples
    return line.transmit(samples).astype(np.float32)


def speech_cepstra(samples: Floats) -> tuple[Floats, Floats]:
    """Return the cepstra that a call would give, and the time of each."""
    cutter, front_end, cepstra, frames = Cutter(FRAMING), FrontEnd(), [], []
    for piece in [*cutter.feed(samples), *cutter.finish()]:
        if piece.n_frames:
            first = piece.start + front_end.ahead
            cepstra.append(front_end.feed(piece))
            frames.append(first + np.arange(len(cepstra[-1])))
    if not cepstra:
        raise TopicspotError("no speech was heard in it")
    return np.concatenate(cepstra), (np.concatenate(frames) + 0.5) / FRAMES_PER_SECOND


def _utterance(entry: Entry, language: Language, samples: Floats) -> Utterance:
    """The first alignment follows the labels or, without any, gives each phoneme equal time."""
    cepstra, times = speech_cepstra(samples)
    if entry.labels:
        timed, script, edges = read_labels(entry.labels, language.phones), [0], [0.0]
        for start, end, phone in (label for label in timed if label[2]):
            if len(script) > 1 and start - edges[-1] < 1 / FRAMES_PER_SECOND:
                del script[-1], edges[-1]
            script += [phone, 0]
            edges += [start, end]
        phones, bounds = np.array(script), np.searchsorted(times, [*np.sort(edges), np.inf])
    else:
        script = [0, *(p for _, word in language.pronounce(entry.text) for p in (*word, 0))]
        phones = np.array([0, *filter(None, script), 0])
        bounds = np.linspace(0, len(cepstra), len(phones) + 1).astype(int)
    if not (n_said := np.count_nonzero(script)):
        raise TopicspotError("it has no words that can be pronounced")
    if N_STATES * n_said > len(cepstra):
        raise TopicspotError(f"{n_said} phonemes do not fit in the speech that it holds")
    lengths = np.add.outer(np.diff(bounds), (2, 0, 1)) // N_STATES
    padded = np.pad(cepstra, ((REACH, REACH), (0, 0)), "edge")
    return Utterance(entry.speaker, padded, np.array(script), phones, lengths)


def _held_out(entries: Sequence[Entry]) -> set[int]:
    """Choose whole speakers, so that the errors are those on strangers; or else recordings."""
    wanted = int(np.clip(_HELD_OUT * len(entries), _LEAST_HELD, _MOST_HELD))
    sizes, speakers, total = Counter(entry.speaker for entry in entries), set(), 0
    for speaker in sorted(sizes, key=lambda name: zlib.crc32(name.encode())):
        if total < wanted and total + sizes[speaker] <= 1.5 * wanted:
            speakers.add(speaker)
            total += sizes[speaker]
    chosen = {at for at, entry in enumerate(entries) if entry.speaker in speakers}
    return chosen if total >= _LEAST_HELD else set(range(wanted))


def prepare(
    entries: Sequence[Entry],
    language: Language,
    simulate_line: bool,
    skip: Callable[[str, object], None],
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Corpus:
    known = []
    for entry in entries:
        if unknown := [] if entry.labels else language.unknown(entry.text):
            skip(entry.where, f"the dictionary lacks {', '.join(dict.fromkeys(unknown))}")
        else:
            known.append(entry)
    known = [known[at] for at in np.random.default_rng(0).permutation(len(known))]
    corpus, held = Corpus(), _held_out(known)
    for at, entry in enumerate(known):
        try:
            samples = _samples(entry.audio)
            samples = _through_line(samples, at) if simulate_line else samples
            utterance = _utterance(entry, language, samples)
        except TopicspotError as error:
            skip(entry.where, error)
        else:
            utterance.samples = samples if at in held else None
            (corpus.held_out if at in held else corpus.training).append(utterance)
        on_progress(at + 1, len(known))
    parts = len(corpus.training), len(corpus.held_out)
    if sum(parts) < LEAST_RECORDINGS or not all(parts):
        raise TopicspotError(
            f"only {sum(parts)} recordings can be used; training needs {LEAST_RECORDINGS}, "
            "and does well with some hours of speech"
        )
    return corpus
