import struct
import time

import numpy as np
import pytest

from harness import alerts_of, data_of, topics_of
from peers import rtp, rtp_packets, stream_to, udp_socket
from topicspot.audio.codecs import decoder_for
from topicspot.runtime.call import Call
from topicspot.runtime.engine import Engine
from topicspot.runtime.load import Load
from topicspot.runtime.notes import Note
from topicspot_plugins.sources.rtp.packet import STATIC, Payload, parse
from topicspot_plugins.sources.rtp.stream import RtpStream


def test_the_header_is_skipped_whatever_it_holds():
    plain = rtp(0x80, 1, 2, b"")  # with the marker bit
    extras = bytes(8) + struct.pack(">HH", 0xBEDE, 1) + bytes(4)
    packet = bytes([0xB2]) + plain[1:] + extras + b"audio" + b"\0\0\3"
    assert parse(packet) == (0, 1, 2, 7, b"audio")
    for wrong in (packet[:-1] + b"\0", packet[:-1] + b"\x09", packet[:22], b"\x40" + plain[1:]):
        assert parse(wrong) is None
    assert parse(rtp(200, 6, 0, bytes(16))) is None  # RTCP


def test_codecs_are_named_as_in_sdp_or_asterisk():
    assert Payload.parse("L16/16000") == Payload.parse("slin16") == ("l16", 16000, 1)
    assert Payload.parse("G722/8000").clock == 8000
    with pytest.raises(ValueError, match="g729"):
        Payload.parse("G729")


def played(arrivals):
    """Return the audio that (time, packet) pairs come to, read five times a second."""
    call = Call(Note([]), {}, [1], Load())
    stream, tick = RtpStream(call.legs[0], STATIC, 0.15), 100.0
    for when, packet in sorted(arrivals, key=lambda pair: pair[0]):
        while tick < 100 + when:
            stream.release(tick)
            tick += 0.2
        stream.put(parse(packet), tick)
    stream.end("hangup", tick)
    return call.take(call.ready(tick))[:, 0]


def frame(n):
    return bytes([n % 120]) * 160


def sound(numbers):
    """None stands for 20 ms of silence."""
    return decoder_for("ulaw").decode([b"\xff" * 160 if n is None else frame(n) for n in numbers])


def steady(numbers, sequence=65500, timestamp=2**32 - 3000, start=0.0, ssrc=7):
    return [
        (start + 0.02 * n, rtp(0, sequence + n, timestamp + 160 * n, frame(n), ssrc))
        for n in numbers
    ]


@pytest.mark.parametrize("seed", range(20))
def test_loss_jitter_repeats_and_wrap_keep_every_packet_in_its_place(seed):
    rng = np.random.default_rng(seed)
    kept = [n for n in range(400) if n in (0, 399) or rng.random() > 0.1]
    sent = steady(kept + rng.choice(kept, 30).tolist())
    found = played([(when + rng.uniform(0, 0.12), packet) for when, packet in sent])
    np.testing.assert_array_equal(found, sound(n if n in kept else None for n in range(400))[:, 0])


@pytest.mark.parametrize("jump", [2**31 - 999, -(10**7), 40_000])
def test_one_wild_timestamp_moves_nothing(jump):
    sent = steady(range(100))
    sent[50] = steady([50], timestamp=2**32 - 3000 + jump)[0]
    np.testing.assert_array_equal(played(sent), sound(range(100))[:, 0])


@pytest.mark.parametrize(
    "change",
    [{"timestamp": 10**9}, {"timestamp": 2**32 - 10**6}, {"sequence": 30000}, {"ssrc": 8}],
    ids=str,
)
def test_a_stream_that_starts_afresh_loses_nothing(change):
    sent = steady(range(50)) + steady(range(50, 100), **change)
    np.testing.assert_array_equal(played(sent), sound(range(100))[:, 0])


@pytest.mark.parametrize("timestamp", [30 * 8000, 10**9], ids=["runs on", "wild"])
def test_a_hold_is_counted_once(timestamp):
    sent = steady(range(50), timestamp=0) + steady(range(50, 100), timestamp=timestamp, start=30)
    found = played(sent)
    assert abs(len(found) / 8000 - 32) < 0.5
    assert np.count_nonzero(found) == 100 * 160


def test_silence_that_was_not_sent_passes_although_the_sender_is_fast():
    sent = steady(range(50), timestamp=0) + steady(range(50, 100), timestamp=5 * 8000)
    assert len(played([(when / 50, packet) for when, packet in sent])) == 7 * 8000


def test_keypad_digits_and_comfort_noise_are_silence():
    sent = steady(range(60), timestamp=0)
    for n in range(20, 30):
        sent[n] = sent[n][0], rtp(101 if n < 27 else 13, 65500 + n, 3200, b"\x05\x8a\x03\x20")
    expected = sound(None if 20 <= n < 30 else n for n in range(60))
    np.testing.assert_array_equal(played(sent), expected[:, 0])


def test_every_codec_gives_the_same_alert(every_source, speech):
    kinds = {0: "ulaw", 8: "alaw", 3: "gsm", 9: "g722", 10: "l16", 11: "l16", 118: "l16/16"}
    for kind, codec in kinds.items():
        with udp_socket() as link:
            packets = rtp_packets(speech["leaving"], codec, kind)
            noise = [b"", b"hello", rtp(200, 6, 0, bytes(16))]
            for packet in packets[:99] + noise + packets[99:]:  # as fast as can be
                link.sendto(packet, every_source.address("RTP"))
            time.sleep(0.25)
    events = every_source.events(len(kinds))
    assert topics_of(events) == [(0, "cancellation")] * len(kinds)
    for alert in alerts_of(events):
        (ended,) = data_of(events, "call.ended", alert["call_id"])
        assert ended["seconds"] == pytest.approx(len(speech["leaving"]) / 8000, abs=0.03)
        assert (ended["reason"], ended["metadata"]["source"]) == ("timeout", "rtp")


def test_a_new_ssrc_and_codec_go_on_with_the_call(every_source, speech):
    first, second = (
        rtp_packets(speech["leaving"]),
        rtp_packets(speech["stolen-card"], "alaw", 8, 5, 5, 9),
    )
    with udp_socket() as link:
        stream_to(link, (every_source.address("RTP"), first + second))
    events = every_source.events(1)
    assert topics_of(events) == [(0, "cancellation"), (0, "fraud")]
    assert events[-1][1]["data"]["seconds"] == pytest.approx(0.02 * len(first + second), abs=0.7)


def test_two_ssrcs_at_once_are_two_calls(every_source, speech):
    to, names = every_source.address("RTP"), ["leaving", "stolen-card"]
    with udp_socket() as link:
        stream_to(link, *((to, rtp_packets(speech[name], ssrc=n)) for n, name in enumerate(names)))
    alerts = alerts_of(every_source.events(2))
    assert sorted(alert["topic"] for alert in alerts) == ["cancellation", "fraud"]
    assert alerts[0]["call_id"] != alerts[1]["call_id"]


def test_an_unknown_payload_type_is_named(every_source):
    with udp_socket() as link:
        link.sendto(rtp(18, 1, 1, bytes(20)), every_source.address("RTP"))
    assert "payloads" in every_source.logged("type 18")


def test_the_last_words_do_not_wait_for_the_timeout(pipeline, speech):
    def raised_by(n_packets, finish):
        engine = Engine(pipeline, 1)
        stream = RtpStream(engine.open_call("call", {}), STATIC, 0.15)
        for packet in rtp_packets(speech["leaving"])[:n_packets]:
            stream.put(parse(packet), 1.0)
        stream.release(1.2)
        events = engine.tick()
        finish(stream)
        return any(event.type == "alert.raised" for event in events + engine.tick())

    def ended(stream):
        stream.end("timeout", 9.0)

    shortest = next(n for n in range(50, 500, 15) if raised_by(n, ended))
    assert not raised_by(shortest, lambda stream: stream.release(1.4))
    assert raised_by(shortest, lambda stream: stream.release(2.0))
