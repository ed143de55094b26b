"""The topic figures that `topicspot evaluate` does not give by itself.

python benchmarks/topics.py DATA --cache FOLDER [--recognizer NAME] [PART...]
"""

import argparse
import csv
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from callers import mu_law_packets, rtp_packet

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.audio.files import read_blocks
from topicspot.evaluation.figures import cells, figures
from topicspot.evaluation.trials import Trial, try_model
from topicspot.recognizer.base import load_recognizer
from topicspot.recognizer.cache import RecognitionCache
from topicspot.recognizer.recordings import hear_whole
from topicspot.runtime.call import Call
from topicspot.runtime.config import Config
from topicspot.runtime.engine import TICK
from topicspot.runtime.load import Load
from topicspot.runtime.notes import Note
from topicspot.runtime.opinion import WINDOW, Reviewer
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.scan import scan_files
from topicspot.runtime.screen import Screen
from topicspot.topics.examples import Example, read_examples
from topicspot.topics.lessons import Lesson, hear_examples
from topicspot.topics.model import TopicModel
from topicspot.topics.training import topics_of, train
from topicspot_plugins.sources.rtp.packet import STATIC, parse
from topicspot_plugins.sources.rtp.source import RtpSettings
from topicspot_plugins.sources.rtp.stream import RtpStream

PARTS = ("all", "text", "5", "10", "unrelated", "burst", "opinion", "loss")


class Bank:
    def __init__(self, data: Path, recognizer: str, cache: Path) -> None:
        self.data, self.recognizer = data, load_recognizer(recognizer)
        self.cache = RecognitionCache(cache, self.recognizer)
        table = data / "bank-calls" / "calls.csv"
        self.examples = read_examples(table)
        with table.open(newline="") as file:
            self.rows = {table.parent / row["path"]: row for row in csv.DictReader(file)}
        self.lessons = self.hear(self.examples)

    def hear(self, examples: list[Example]) -> list[Lesson]:
        lessons, skipped = hear_examples(examples, self.recognizer, self.cache)
        assert not skipped, skipped
        return lessons

    def model(
        self, fold: str, choose: Callable[[list[Example]], list[Example]] = list
    ) -> TopicModel:
        rest = [example for example in self.examples if example.fold != fold]
        return train(self.hear(choose(rest)), self.recognizer).model

    def five_fold(self, name: str, choose: Callable[[list[Example]], list[Example]]) -> Trial:
        trial = Trial.blank(name, topics_of(self.lessons), self.lessons)
        folds = np.array([example.fold for example in self.examples])
        for fold in "01234":
            trial.play(self.model(fold, choose), self.lessons, np.flatnonzero(folds == fold))
        right = trial.peaks.argmax(1) == trial.labels
        varieties = np.array([self.rows[example.audio]["variety"] for example in self.examples])
        each = [f"{name} {right[varieties == name].mean():.1%}" for name in np.unique(varieties)]
        print(
            name,
            *cells(figures(trial)),
            f"fold 0 {right[folds == '0'].mean():.1%}",
            *each,
            sep=" | ",
        )
        return trial

    def as_text(self, examples: list[Example]) -> list[Example]:
        return [replace(e, audio=None, text=self.rows[e.audio]["transcript"]) for e in examples]

    def unrelated(self) -> None:
        """Try the model of folds 1-4 on talk and on whole calls that it has never met."""
        model = self.model("0")
        talk = self.hear(read_examples(self.data / "ten-topics" / "calls.csv"))
        trial = try_model(model, talk, "unrelated")
        rates = trial.n_alerts.sum(0) / (trial.seconds.sum() / 3600)
        print(
            f"unrelated talk: {rates.mean():.2f} alerts a topic an hour, {rates.max():.2f} at most"
        )
        paths = sorted(map(str, (self.data / "whole-calls").glob("*.wav")))
        for path, result in zip(
            paths, scan_files(Pipeline.of(Config(), model), paths), strict=True
        ):
            alerts = ["{topic} {score:.2f} on channel {channel}".format(**a) for a in result.alerts]
            print(Path(path).name, *alerts or ["nothing"], sep=" | ")

    def burst(self) -> None:
        """Put each call of fold 0 in the middle of two sides of unrelated talk."""
        pipeline = Pipeline.of(Config(), self.model("0"))
        talk = self.hear(read_examples(self.data / "ten-topics" / "calls.csv")[:100])
        held = [lesson for lesson in self.lessons if lesson.example.fold == "0"]
        fired = cleared = 0
        for at, lesson in enumerate(held):
            screen, began, changes = Screen(pipeline, 0), 0.0, []
            for part in (talk[at % 100], lesson, talk[(at + 50) % 100]):
                alerts = screen.update(
                    [replace(h, until=h.until + began) for h in part.channels[0]]
                )
                changes += [a.change for a in alerts if a.topic == lesson.example.topic]
                began += part.seconds
            fired, cleared = fired + ("raised" in changes), cleared + (changes[-1:] == ["cleared"])
        print(
            f"amid other talk: {fired / len(held):.1%} fire, {cleared / fired:.1%} of those clear"
        )

    def opinion(self, fold: str = "0") -> None:
        """Have `large` judge the alerts that one fold raises."""
        pipeline = Pipeline.of(Config(), self.model(fold))
        reviewer, verdicts = Reviewer(load_recognizer("large"), 0), {True: [], False: []}
        held = [lesson for lesson in self.lessons if lesson.example.fold == fold]
        for lesson in held:
            samples = np.concatenate(list(read_blocks(lesson.example.audio)))[:, 0]
            for alert in Screen(pipeline, 0).update(lesson.channels[0]):
                if alert.change == "raised":
                    behind = samples[: round(alert.offset_seconds * RATE)][-WINDOW * RATE :]
                    verdict = reviewer.confirms(pipeline, behind, alert)
                    verdicts[alert.topic == lesson.example.topic].append(verdict)
        for right, each in verdicts.items():
            kind = "right" if right else "false"
            print(f"of {len(each)} {kind} alerts in {len(held)} calls, {each.count(False)} vetoed")

    def loss(self) -> None:
        """Send every call through the RTP source's buffer, with and without loss and jitter."""
        models, rng = {fold: self.model(fold) for fold in "01234"}, np.random.default_rng(0)
        for loss, jitter in ((0, 0), (0.05, 0.06)):
            calls = ([over_rtp(e.audio, loss, jitter, rng)] for e in self.examples)
            right = 0
            for example, heard in zip(
                self.examples, hear_whole(self.recognizer, calls), strict=True
            ):
                screen = Screen(Pipeline.of(Config(), models[example.fold]), 0)
                screen.update(heard.channels[0])
                right += max(screen.peaks, key=screen.peaks.get) == example.topic
            print(
                f"{loss:.0%} loss, {1000 * jitter:.0f} ms jitter: {right / len(self.examples):.1%}"
            )


def over_rtp(path: Path, loss: float, jitter: float, rng: np.random.Generator) -> Floats:
    """Each packet is late by up to twice `jitter`, and is seen at the daemon's next tick."""
    payloads = mu_law_packets(np.concatenate(list(read_blocks(path)))[:, 0])
    arrivals = 0.02 * np.arange(len(payloads)) + rng.uniform(0, 2 * jitter, len(payloads))
    call, now = Call(Note([]), {}, [1], Load()), 1.0
    stream = RtpStream(call.legs[0], STATIC, RtpSettings().jitter)
    for number in np.argsort(arrivals).tolist():
        while now < 1 + arrivals[number]:
            stream.release(now)
            now += TICK
        if rng.random() >= loss:
            stream.put(parse(rtp_packet(number, payloads[number])), now)
    stream.end("hangup", now)
    return call.take(call.ready(now))


def a_few(count: int) -> Callable[[list[Example]], list[Example]]:
    rng = np.random.default_rng(count)

    def choose(examples: list[Example]) -> list[Example]:
        shuffled = [examples[at] for at in rng.permutation(len(examples))]
        topics = sorted({example.topic for example in examples})
        return [e for topic in topics for e in [e for e in shuffled if e.topic == topic][:count]]

    return choose


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--recognizer", default="accurate")
    parser.add_argument("--cache", type=Path, required=True)
    arguments = parser.parse_intermixed_args()
    bank = Bank(arguments.data, arguments.recognizer, arguments.cache)
    for part in arguments.parts:
        if part in ("unrelated", "burst", "opinion", "loss"):
            getattr(bank, part)()
        elif part.isdigit():
            bank.five_fold(f"{part} examples a topic", a_few(int(part)))
        else:
            bank.five_fold(part, {"all": list, "text": bank.as_text}[part])


if __name__ == "__main__":
    main()
