"""Keyword spotting, search and strength: how well, how fast and how small.

python benchmarks/keywords.py DATA --cache FOLDER [PART...]
"""

import argparse
import csv
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from recognizer import DEVELOPMENT_SPEAKERS

from topicspot.arrays import Bools, Floats
from topicspot.audio import RATE
from topicspot.audio.files import read_blocks
from topicspot.keywords.entries import Channel, Entry, Stamp
from topicspot.keywords.index import Index, Writer
from topicspot.keywords.search import search, search_by_symbols
from topicspot.keywords.spotter import Keywords, Spotter
from topicspot.keywords.strength import strength_of
from topicspot.keywords.tally import found_before
from topicspot.keywords.terms import read_term
from topicspot.recognizer.base import Heard, load_recognizer
from topicspot.recognizer.cache import RecognitionCache
from topicspot.recognizer.english.normalise import spoken_words
from topicspot.recognizer.english.pronounce import pronounce_word
from topicspot.runtime.config import Config, Topic
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.scan import scan_files
from topicspot.topics.examples import Example
from topicspot.topics.lessons import hear_examples

PARTS = ("spotting", "search", "strength", "false-alarms", "pocketsphinx", "cost", "scale")
HELPLINE = (
    "refund, chargeback, supervisor, complaint, lawyer, cancel, password, overdraft, mortgage, "
    "ombudsman, warranty, fraud, scam, invoice, subscription, cancel my account, "
    "close the account, speak to a manager, legal action, direct debit"
).split(", ")
Hits = list[tuple[str, int, float]]  # word, clip and score


@dataclass(frozen=True)
class Clip:
    path: Path
    words: list[str]
    heard: list[Heard]
    seconds: float

    @cached_property
    def sounds(self) -> Counter[tuple[int, ...]]:
        return Counter(map(_sound, self.words))


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.data, self.development = arguments.data, arguments.development
        self.recognizer = load_recognizer(arguments.recognizer)
        self.cache = RecognitionCache(arguments.cache, self.recognizer)
        self.clips = cache(self._clips)

    def _clips(self, name: str) -> list[Clip]:
        table = "calls.csv" if name == "bank-calls" else "utterances.csv"
        texts: dict[Path, list[str]] = {}
        with (self.data / name / table).open(newline="") as file:
            for row in csv.DictReader(file):
                tuned_on = row.get("fold", "0") != "0" or row.get("speaker") in DEVELOPMENT_SPEAKERS
                if tuned_on == self.development or name == "ten-topics":
                    words = spoken_words(row.get("transcript") or row["text"])
                    texts.setdefault(self.data / name / row["path"], []).extend(words)
        examples = [Example("other", str(path), audio=path) for path in texts]
        lessons, _ = hear_examples(examples, self.recognizer, self.cache)
        return [
            Clip(path, [word.lower() for word in texts[path]], each.channels[0], each.seconds)
            for each in lessons
            if (path := each.example.audio)
        ]

    def words(self, name: str, least_phones: int, least_mentions: int) -> list[str]:
        """Half of all words are for development, and the other half for reporting."""
        counts = Counter(word for clip in self.clips(name) for word in clip.words)
        return [
            word
            for word, count in counts.most_common()
            if count >= least_mentions and len(pronounce_word(word)) >= least_phones
            if zlib.crc32(word.encode()) % 2 != self.development
        ]

    def spot(self, words: Sequence[str], clips: Sequence[Clip]) -> Hits:
        keywords = Keywords([read_term(word, self.recognizer) for word in words], self.recognizer)
        return [
            (words[hit.term], at, hit.confidence)
            for at, clip in enumerate(clips)
            for hits in map(Spotter(keywords).feed, clip.heard)
            for hit in hits
        ]

    def keywords(self) -> Iterable[tuple[str, list[str], list[Clip]]]:
        for name in ("read-speech", "bank-calls"):
            yield name, self.words(name, 6, 1), self.clips(name)

    def spotting(self) -> None:
        for name, words, clips in self.keywords():
            hits = self.spot(words, clips)
            report(name, words, clips, hits)
            scores, right, other_form = judge(hits, clips)
            sure, exposure = scores >= 0.5, len(words) * hours_of(clips)
            print(
                f"  at 0.5: {(sure & right).sum() / n_mentions(words, clips):.1%} found, "
                f"{(sure & ~right).sum() / exposure:.2f} false alarms a keyword an hour, "
                f"{(sure & ~right & ~other_form).sum() / exposure:.2f} without other forms"
            )

    def pocketsphinx(self) -> None:
        """It is slow, so only the commonest words are taken. Its scores are tried in two forms."""
        for name, words, clips in self.keywords():
            report(f"{name}, ours", words := words[:40], clips, self.spot(words, clips))
            report(f"{name}, pocketsphinx", words, clips, hits := sphinx_hits(words, clips))
            hits = [(word, at, score ** (1 / len(_sound(word)))) for word, at, score in hits]
            report(f"{name}, pocketsphinx by phoneme", words, clips, hits)

    def false_alarms(self) -> None:
        clips = self.clips("read-speech" if self.development else "ten-topics")
        hits = [hit for hit in self.spot(HELPLINE, clips) if hit[2] >= 0.5]
        wrong = Counter(term for term, at, _ in hits if term not in " ".join(clips[at].words))
        rate = wrong.total() / len(HELPLINE) / hours_of(clips)
        print(f"{rate:.3f} false alarms a keyword an hour in {hours_of(clips):.1f} h: {wrong}")

    def strength(self) -> None:
        for name, least in (("read-speech", 3), ("bank-calls", 3), ("ten-topics", 10)):
            words, clips = self.words(name, 2, least), self.clips(name)
            hits = self.spot(words, clips)
            (scores, right, _), owners = judge(hits, clips), np.array([hit[0] for hit in hits])
            measured = [
                found_before(scores[owners == word], right[owners == word], hours_of(clips))
                / n_mentions([word], clips)
                for word in words
            ]
            terms = [read_term(word, self.recognizer) for word in words]
            predicted = [strength_of(term, self.recognizer).strength for term in terms]
            lengths = [len(term.phones) for term in terms]
            ours, by_length = np.corrcoef([measured, predicted, lengths])[0, 1:]
            print(
                f"{name}: {len(words)} words; correlation {ours:.2f}, {by_length:.2f} by length; "
                f"mean {np.mean(measured):.2f} measured, {np.mean(predicted):.2f} predicted"
            )

    def entry(self, name: str, clips: Sequence[Clip]) -> Entry:
        """Make one recording of the clips."""
        starts = np.cumsum([0, *(clip.seconds + 2 for clip in clips)])
        heard = [
            replace(part, times=part.times + start)
            for clip, start in zip(clips, starts, strict=False)
            for part in clip.heard
        ]
        channel = Channel.of(heard, len(self.recognizer.phones))
        return Entry(name, Stamp(name.encode(), 0, 0), 3600 * hours_of(clips), [channel])

    def search(self) -> None:
        for name in ("read-speech", "bank-calls"):
            clips = self.clips(name)
            with tempfile.TemporaryDirectory() as folder:
                with Writer(path := Path(folder, "index"), self.recognizer.name) as writer:
                    for at, clip in enumerate(clips):
                        writer.add(self.entry(str(at), [clip]))
                print(f"{name}: {path.stat().st_size / 1e6 / hours_of(clips):.2f} MB an hour")
                with Index(path) as index:
                    for least in (4, 6):
                        self.rank(index, self.words(name, least, 2), clips, least)

    def rank(self, index: Index, words: list[str], clips: list[Clip], least: int) -> None:
        precisions = []
        for word in words:
            term = read_term(word, self.recognizer)
            relevant = {str(at) for at, clip in enumerate(clips) if mentions(word, clip)}
            limit = max(50, 2 * len(relevant))
            lists = [search(index, term, limit)]
            lists += [search_by_symbols(index, term, limit, vectors) for vectors in (False, True)]
            precisions.append(
                [average_precision([f.path for f in each], relevant) for each in lists]
            )
        spotter, hmm, vectors = np.mean(precisions, 0)
        print(
            f"  {len(words)} words of {least} phonemes or more: mean average precision "
            f"{spotter:.3f}; HMM alone {hmm:.3f}; vectors {vectors:.3f}"
        )

    def cost(self) -> None:
        clips = self.clips("ten-topics")[::20]
        counts = Counter(word for clip in self.clips("ten-topics") for word in clip.words)
        words = [word for word, _ in counts.most_common() if len(pronounce_word(word)) >= 6]
        topics = {f"t{at}": Topic(keywords=words[at:2000:100]) for at in range(0, 100, 10)}
        assert sum(len(topic.keywords) for topic in topics.values()) == 200
        pipelines = [Pipeline.of(Config(topics=listed)) for listed in ({}, topics)]
        times = np.zeros((3, 2))
        for turn, at in np.ndindex(times.shape):
            began = time.process_time()
            list(scan_files(pipelines[at], [str(clip.path) for clip in clips]))
            times[turn, at] = time.process_time() - began
        began = time.process_time()
        for clip in clips:  # a live call is not decoded from Opus
            list(read_blocks(clip.path))
        plain, spotting = 3600 * hours_of(clips) / (times.min(0) - time.process_time() + began)
        print(
            f"{plain:.0f} times real time; with 200 keywords {spotting:.0f}, "
            f"which is {1 - spotting / plain:.1%} slower"
        )

    def scale(self, hours: int = 1000) -> None:
        clips = self.clips("ten-topics")
        calls = [self.entry("", clips[at : at + 5]) for at in range(0, len(clips), 5)]
        n_calls = int(hours / hours_of(clips) * len(calls)) + 1
        with tempfile.TemporaryDirectory() as folder:
            with Writer(path := Path(folder, "index"), self.recognizer.name) as writer:
                for at, call in enumerate(islice(cycle(calls), n_calls)):
                    writer.add(replace(call, path=str(at), stamp=Stamp(b"%d" % at, 0, 0)))
            began, seconds = time.perf_counter(), []
            with Index(path) as index:
                opening = time.perf_counter() - began
                for text in ["warm", *HELPLINE]:
                    began = time.perf_counter()
                    search(index, read_term(text, self.recognizer), 50)
                    seconds.append(time.perf_counter() - began)
            print(
                f"{hours} h: {path.stat().st_size / 1e6:.0f} MB, open in {opening:.2f} s; a search "
                f"takes {np.median(seconds[1:]):.2f} s, {max(seconds[1:]):.2f} s at most"
            )


def hours_of(clips: Sequence[Clip]) -> float:
    return sum(clip.seconds for clip in clips) / 3600


_sound = cache(pronounce_word)


def mentions(word: str, clip: Clip) -> int:
    """Words that sound the same count as one."""
    return clip.sounds[_sound(word)]


def n_mentions(words: Sequence[str], clips: Sequence[Clip]) -> int:
    return sum(mentions(word, clip) for word in words for clip in clips)


def judge(hits: Hits, clips: Sequence[Clip]) -> tuple[Floats, Bools, Bools]:
    """Transcripts have no times, so a clip's surest hits are right, as many as it has mentions.

    Also says which are in a clip with a longer form of the word, or with its singular.
    """
    scores, taken = np.array([score for *_, score in hits]), Counter[tuple[str, int]]()
    right, other_form = np.zeros((2, len(hits)), bool)
    forms = {}
    for at in np.argsort(-scores):
        word, clip, _ = hits[at]
        taken[word, clip] += 1
        right[at] = taken[word, clip] <= mentions(word, clips[clip])
        if taken[word, clip] == 1:
            others = (other for other in clips[clip].words if other != word)
            forms[word, clip] = any(o.startswith(word) or o + "s" == word for o in others)
        other_form[at] = forms[word, clip]
    return scores, right, other_form


def report(name: str, words: Sequence[str], clips: Sequence[Clip], hits: Hits) -> None:
    """One threshold serves all the words."""
    scores, right, other_form = judge(hits, clips)
    total, exposure = n_mentions(words, clips), len(words) * hours_of(clips)
    strict = [found_before(scores, right, rate * exposure) / total for rate in (0.1, 1, 10)]
    kept = right | ~other_form
    print(
        f"{name}: {len(words)} words, {total} mentions, {hours_of(clips):.2f} h; found at 0.1, 1 "
        f"and 10 false alarms a keyword an hour: {', '.join(f'{s:.1%}' for s in strict)}; at 1, "
        f"forgiving other forms: {found_before(scores[kept], right[kept], exposure) / total:.1%}"
    )


def average_precision(ranked: Sequence[str], relevant: set[str]) -> float:
    places = [at for at, path in enumerate(dict.fromkeys(ranked), 1) if path in relevant]
    return sum(count / place for count, place in enumerate(places, 1)) / len(relevant)


def sphinx_hits(words: Sequence[str], clips: Sequence[Clip]) -> Hits:
    """Its own US English model, at a low threshold, with its score for each detection."""
    import soxr
    from pocketsphinx import Decoder

    decoder, hits = Decoder(lm=None, loglevel="FATAL"), []
    for word in words:
        if not decoder.lookup_word(word):
            phones = load_recognizer().phones
            decoder.add_word(word, " ".join(phones[p].upper() for p in pronounce_word(word)))
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("".join(f"{word} /1e-30/\n" for word in words))
        file.flush()
        decoder.add_kws("words", file.name)
    decoder.activate_search("words")
    for at, clip in enumerate(clips):
        samples = soxr.resample(np.concatenate(list(read_blocks(clip.path)))[:, 0], RATE, 16000)
        decoder.start_utt()
        decoder.process_raw((samples.clip(-1, 1) * 32767).astype("<i2").tobytes(), full_utt=True)
        decoder.end_utt()
        hits += [(each.word.strip(), at, each.prob) for each in decoder.seg() or ()]
    return hits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--recognizer", default="accurate")
    parser.add_argument("--development", action="store_true", help="Use the tuning data and words.")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    bench = Bench(arguments)
    for part in arguments.parts or PARTS:
        print(f"== {part}", flush=True)
        getattr(bench, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
