import json
import time
import uuid

import numpy as np
import pytest

from conftest import quiet
from harness import alerts_of, audio_frames, topics_of
from peers import rtp_packets, stream_to, udp_socket
from topicspot.errors import ProtocolError
from topicspot.runtime.engine import Engine
from topicspot.runtime.notes import MOST_EXPECTED, Notes


def post(daemon, path, body="", token="dialplan", **headers):
    return daemon.get(f"calls/{path}", body.encode(), Authorization=f"Bearer {token}", **headers)


def say(link, samples):
    link.sendall(b"".join(audio_frames(samples)))


def test_it_needs_its_token_and_says_what_is_wrong(every_source):
    assert post(every_source, "a", token="wrong")[0] == 401
    assert post(every_source, "a", "source=x")[0] == 400
    assert "256" in post(every_source, "a", "caller=" + "9" * 300)[1]
    assert "JSON" in post(every_source, "a", "[1", **{"Content-Type": "application/json"})[1]
    assert "with=" in post(every_source, "a/pair")[1]


def test_two_legs_are_one_call_with_the_dialplans_metadata(every_source, speech):
    first, second = str(uuid.uuid4()), str(uuid.uuid4())
    assert post(every_source, first.upper(), "caller=%2B44+20&party=caller") == (200, "expected")
    as_json = {"Content-Type": "application/json"}
    post(every_source, second, json.dumps({"party": "agent", "queue": 7}), **as_json)
    assert post(every_source, f"{first}/pair", f"with={second}")[0] == 200
    with every_source.dial(first)[0] as caller:
        say(caller, speech["late-parcel"])
        early = every_source.events(1, b"alert.delivery.")  # without waiting for the other leg
        with every_source.dial(second)[0] as agent:
            say(agent, np.concatenate([speech["late-parcel"], speech["stolen-card"]]))
            time.sleep(0.5)
    events = early + every_source.events(1)
    assert topics_of(events) == [(0, "delivery"), (1, "fraud")]
    assert {event["data"]["call_id"] for _, event in events} == {first}
    assert [subject for subject, _ in events].count("call.started.") == 1
    known = {"source": "audiosocket", "caller": "+44 20", "queue": "7"}
    expected = [known | {"party": party} for party in ("caller", "agent")]
    assert [alert["metadata"] for alert in alerts_of(events)] == expected


def test_nothing_is_heard_in_a_pause_and_time_goes_on(every_source, speech):
    link, call_id = every_source.dial()
    with link:
        every_source.events(1, b"call.started.")
        assert post(every_source, f"{call_id}/pause") == (200, "open")
        say(link, speech["stolen-card"])
        time.sleep(1.5)
        post(every_source, f"{call_id}/resume")
        time.sleep(1.5)
        say(link, speech["leaving"])
    events = every_source.events(1)
    assert topics_of(events) == [(0, "cancellation")]
    assert events[-1][1]["data"]["scores"]["fraud"] < 0.2
    assert events[-1][1]["data"]["seconds"] * 8000 == len(speech["stolen-card"]) + len(
        speech["leaving"]
    )


def test_what_was_said_in_a_pause_is_not_heard_although_it_is_read_later(pipeline):
    engine, loud = Engine(pipeline, 1), np.ones((160, 1), np.float32)
    leg = engine.open_call("a", {})
    for paused in (True, False):
        engine.notes.pause("a", paused)
    leg.feed(loud)
    assert not leg.call.take(leg.call.ready(time.monotonic() + 1)).any()
    leg.feed(loud)
    assert leg.call.take(160).all()


def test_an_id_that_is_not_unicode_can_be_stored(every_source):
    name, as_json = str(uuid.uuid4()), {"Content-Type": "application/json"}
    post(every_source, name, json.dumps({"call_id": "a\ud800"}), **as_json)
    every_source.dial(name)[0].close()
    assert every_source.events(1)[-1][1]["data"]["call_id"] == "a?"


def test_an_rtp_sender_is_known_by_its_address(every_source, speech):
    with udp_socket() as link:
        post(every_source, f"127.0.0.1:{link.getsockname()[1]}", "call_id=ari-1&caller=12")
        stream_to(link, (every_source.address("RTP"), rtp_packets(speech["leaving"])))
    (alert,) = alerts_of(every_source.events(1))
    assert (alert["call_id"], alert["metadata"]["caller"]) == ("ari-1", "12")


def test_notes_are_bounded_and_go_with_their_call(pipeline):
    engine = Engine(pipeline, 9)
    engine.notes.describe("a", {"caller": "1"})
    engine.open_call("a", {}).end("hangup")
    with pytest.raises(ProtocolError, match="before"):
        engine.notes.pair("a", "b")
    assert engine.tick()[-1].data["metadata"] == {"caller": "1"}
    assert engine.open_call("a", {}).call.facts() == {}
    notes = Notes()
    for n in range(MOST_EXPECTED + 1):
        notes.pause(str(n), True)
    assert [notes.claim(name, name).paused_until > 0 for name in "01"] == [False, True]


@pytest.mark.parametrize("seed", range(10))
def test_legs_stay_in_step_and_lose_nothing(pipeline, seed):
    """One leg is held now and then, and afterwards says how long that was."""
    rng, call = np.random.default_rng(seed), Engine(pipeline, 1).open_legs("a", {}, 2)
    samples, taken, n_missed = quiet(20, seed).reshape(100, -1, 1) + 1, [], 0
    held = np.repeat(rng.random(10) < 0.4, 10) & (np.arange(100) < 90)
    for tick, block in enumerate(samples):
        call.legs[0].feed(block)
        if held[tick]:
            n_missed += 1
        else:
            call.legs[1].skip(0.2 * n_missed)
            call.legs[1].feed(block)
            n_missed = 0
        if size := call.ready(0.2 * tick):
            taken.append(call.take(size))
        assert call.legs[0].n_queued <= 0.8 * 8000
    expected = np.concatenate([samples, samples * ~held[:, None, None]], 2).reshape(-1, 2)
    np.testing.assert_array_equal(np.concatenate(taken), expected)
