import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from conftest import TOPICS, cut_at_random, quiet
from topicspot.audio import RATE
from topicspot.recognizer.network import Network
from topicspot.runtime.config import Config
from topicspot.runtime.engine import Engine
from topicspot.runtime.opinion import Reviewer
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.screen import Screen
from topicspot.topics.text import hear_text


def events_of(pipeline, chunks, reviewer=None, n_channels=1):
    engine = Engine(pipeline, 10, reviewer)
    call, events = engine.open_call("call", {}, n_channels), []
    for chunk in chunks:
        call.feed(chunk.reshape(-1, n_channels).astype(np.float32))
        events += engine.tick()
    call.end("hangup")
    while len(engine):
        events += engine.tick()
    return events


def raised(events):
    return [event.data for event in events if event.type == "alert.raised"]


@pytest.mark.parametrize("name", [*TOPICS, "small-talk"])
def test_each_demo_call_raises_its_own_topic_and_no_other(pipeline, speech, name):
    alerts = raised(events_of(pipeline, [speech[name]]))
    assert [alert["topic"] for alert in alerts] == ([TOPICS[name]] if name in TOPICS else [])


def test_a_hang_up_clears_before_the_call_ends(pipeline, speech):
    events = events_of(pipeline, [speech["leaving"]])
    kinds = ["call.started", "alert.raised", "alert.cleared", "call.ended"]
    assert [event.type for event in events] == kinds
    assert events[-1].data["seconds"] == len(speech["leaving"]) / RATE
    assert events[1].data["threshold"] <= events[1].data["score"]
    assert events[1].data["score"] <= events[-1].data["scores"]["cancellation"] < 1


@pytest.mark.parametrize("seed", range(4))
def test_any_chunking_gives_the_same_events(pipeline, speech, seed):
    samples = np.concatenate([speech["stolen-card"], quiet(4), speech["leaving"]])
    whole = events_of(pipeline, [samples])
    assert len(raised(whole)) >= 2
    assert events_of(pipeline, cut_at_random(samples, seed)) == whole


def tone(*hertz):
    return sum(0.2 * np.sin(2 * np.pi * f * np.arange(20 * RATE) / RATE) for f in hertz)


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(20 * RATE),
        np.ones(20 * RATE),
        100 * quiet(20),
        100 * quiet(20) * (np.arange(20 * RATE) // 3000 % 2),
        tone(1000),
        tone(440, 480) * (np.arange(20 * RATE) // (2 * RATE) % 3 == 0),
        tone(770, 1336) * (np.arange(20 * RATE) // 900 % 2),
    ],
    ids=["silence", "offset", "noise", "bursts", "tone", "ringing", "keypad"],
)
def test_sounds_without_speech_raise_nothing(pipeline, samples):
    events = events_of(pipeline, [samples])
    assert not raised(events)
    assert max(events[-1].data["scores"].values()) < 0.1


@pytest.mark.parametrize("filler", ["small-talk", "silence"])
def test_a_short_burst_in_a_ten_minute_call_fires_and_clears(pipeline, speech, filler):
    around = np.resize(speech.get(filler, quiet(10)), 300 * RATE)
    events = events_of(pipeline, [around, speech["stolen-card"], around])
    up, down = (event.data for event in events if event.type.startswith("alert"))
    assert up["topic"] == "fraud"
    # Ten seconds of talk on a loop crowd the burst out far more slowly than real talk does.
    assert 300 < up["offset_seconds"] < 312 < down["offset_seconds"] < 550


def test_evidence_is_a_few_words_with_their_times(pipeline, speech):
    (alert,) = raised(events_of(pipeline, [quiet(20), speech["leaving"]]))
    assert 1 <= len(alert["evidence"]) <= 5
    assert "cancel" in [item["text"] for item in alert["evidence"]]
    assert all(20 < e["start"] < e["end"] <= alert["offset_seconds"] for e in alert["evidence"])
    events = events_of(replace(pipeline, evidence=False), [speech["leaving"]])
    assert raised(events)
    assert not any("evidence" in event.data for event in events)


def test_numbers_are_never_evidence(pipeline, recognizer):
    text = "My bill is eighty four dollars, on the twelfth, for 4929 1234 5678, the invoice."
    alerts = Screen(pipeline, 0).update(hear_text(text, recognizer)[0])
    words = {item.text for alert in alerts for item in alert.evidence}
    assert words
    assert not words & {"eighty", "four", "twelfth", "nine", "one", "two", "thousand"}


def test_rules_come_from_the_configuration(speech):
    def alerts(settings):
        config = Config.model_validate({"topics": {"Cancellation": settings}})
        return raised(events_of(Pipeline.of(config), [speech["leaving"], quiet(6)]))

    (at_once,), (held,) = alerts({}), alerts({"for": "3s"})
    assert 3 <= held["offset_seconds"] - at_once["offset_seconds"] < 5
    assert alerts({"threshold": 1}) == alerts({"enabled": False}) == []
    strict, lax = (alerts({"false_alarms_per_hour": rate})[0] for rate in (0.2, 5))
    assert strict["threshold"] > lax["threshold"]


def test_a_shorter_half_life_clears_sooner(speech):
    def cleared_at(**settings):
        events = events_of(Pipeline.of(Config(**settings)), [speech["leaving"], quiet(100)])
        return events[-2].data["offset_seconds"]

    assert cleared_at(half_lives=["3s"]) < 38 < cleared_at(half_lives=["60s"])


def test_an_echo_alerts_on_the_speakers_channel_only(pipeline, speech):
    talker = speech["leaving"]
    sides = np.stack([0.2 * np.roll(talker, 800), talker], 1)
    assert [alert["channel"] for alert in raised(events_of(pipeline, [sides], None, 2))] == [1]


def test_a_calls_state_does_not_grow_with_its_length(pipeline, speech):
    engine, rng = Engine(pipeline, 1), np.random.default_rng(0)
    call, talk = engine.open_call("long", {}), np.concatenate(list(speech.values()))

    def held_after(minutes):
        for _ in range(minutes * 12):
            start = rng.integers(len(talk) - 5 * RATE)
            call.feed(talk[start : start + 5 * RATE, None])
            engine.tick()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    tracemalloc.start()
    try:
        early, late = held_after(6), held_after(18)
    finally:
        tracemalloc.stop()
    assert late < 1_000_000
    assert late < early + 400_000  # the attention cache comes and goes with the pauses


def test_calls_past_the_limit_are_reported_unscreened(pipeline):
    engine = Engine(pipeline, 1)
    assert engine.open_call("first", {}).call.screened
    engine.open_call("second", {}).feed(np.zeros((RATE, 1), np.float32))
    assert engine.load.dropped_seconds == 1
    assert [event.subject for event in engine.tick()] == ["call.started.", "call.unscreened."]


class SecondListener(Network):
    """The shipped network, which can be held up, or made to hear its audio backwards."""

    def __init__(self, backwards=False):
        super().__init__("second")
        self.backwards, self.free = backwards, threading.Event()
        self.free.set()

    def recognize(self, pieces, states):
        assert self.free.wait(60)
        if self.backwards:
            pieces = [replace(piece, samples=piece.samples[::-1]) for piece in pieces]
        return super().recognize(pieces, states)


def test_a_second_opinion_confirms_or_vetoes(pipeline, speech):
    agreed = events_of(pipeline, [speech["leaving"]], Reviewer(SecondListener(), 60))
    assert [alert["confirmed"] for alert in raised(agreed)] == [True]
    assert [event.type for event in agreed[-2:]] == ["alert.cleared", "call.ended"]
    chunks = np.array_split(speech["leaving"], 20)
    vetoed = events_of(pipeline, chunks, Reviewer(SecondListener(backwards=True), 60))
    assert [event.type for event in vetoed] == ["call.started", "call.ended"]


def test_a_late_second_opinion_lets_the_alert_go_unconfirmed(pipeline, speech):
    slow = SecondListener()
    slow.free.clear()
    events = events_of(pipeline, [speech["leaving"]], Reviewer(slow, 0.05))
    slow.free.set()
    assert [alert["confirmed"] for alert in raised(events)] == [False]
