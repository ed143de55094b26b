"""Damaged input for every parser of ours: it is taken, or refused with our own error.

`LONG=1` makes a hundred times as many cases.
"""

import json
import os
import random
import time
from contextlib import suppress

import numpy as np
import pytest
import soundfile

import peers
from conftest import quiet
from harness import audio_frames, frame
from topicspot.audio import audiosocket
from topicspot.audio.codecs import decoder_for
from topicspot.audio.files import read_blocks
from topicspot.errors import AudioError, ProtocolError
from topicspot.runtime.call import Call
from topicspot.runtime.load import Load
from topicspot.runtime.notes import Note
from topicspot_plugins.sources.folder import voicemail
from topicspot_plugins.sources.rtp import packet
from topicspot_plugins.sources.rtp.stream import MOST_QUEUED, RtpStream
from topicspot_plugins.sources.siprec import message, sdp
from topicspot_plugins.sources.siprec.metadata import Metadata
from topicspot_plugins.sources.websocket.dialects import Asterisk, Media, Pcm, Start, Twilio

CASES = 150_000 if os.environ.get("LONG") else 1500
SCRAPS = [
    b"\0",
    b"\xff\xff\xff\xff",
    b"\r\n",
    b"\r\n\r\n",
    b" ",
    b"9" * 30,
    b"-1",
    b"/",
    b":",
    b";",
]
SCRAPS += [b"[" * 3000, b"null", b"1e999", b'"', b"\\ud800", "\N{SUPERSCRIPT TWO}".encode(), b"{}"]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(data) + 1)
        end, other = at + rng.choice([0, 1, 1, 4, 40]), rng.randrange(len(data) + 1)
        data[at:end] = rng.choice(
            [b"", rng.randbytes(end - at), rng.choice(SCRAPS), data[other : other + 60]]
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def survives(parse, *samples, cases=CASES):
    """Both outcomes must occur, or the damage did not reach what is being tested."""
    rng, outcomes = random.Random(0), set()
    for _ in range(cases):
        try:
            outcomes.add(parse(damaged(rng.choice(samples), rng)) is not None)
        except ProtocolError, AudioError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_audiosocket():
    data = frame(1, bytes(16)) + b"".join(audio_frames(quiet(0.03))) + frame(3, b"1") + frame(0)
    survives(lambda data: list(audiosocket.Parser().feed(data)), data)


def test_sip():
    def parse(data):
        with suppress(ProtocolError):
            list(message.StreamParser().feed(data))
        if request := message.parse_datagram(data):
            assert 0 <= message.received_from(request, "192.0.2.1", 5060) < 65536
            head = message.response(request, 200, "tag").removesuffix(b"\r\n\r\n")
            assert b"\r\n\r\n" not in head
            return request.parts(), request.number, request.tokens("require")

    invite = peers.sip_request("INVITE", "a", 1, content=peers.multipart(peers.sdp([1]), "<a/>"))
    survives(parse, invite, peers.sip_request("BYE", "a", 2, "tag"))


def test_sdp():
    def parse(data):
        offer = sdp.parse_offer(data)
        return sdp.answer(
            sdp.answer_lines(offer, [not m.refusal for m in offer], b"key"), "::1", 1, 1
        )

    more = ["a=crypto:1 AES_CM_128_HMAC_SHA1_32 inline:" + "A" * 40, "a=rtpmap:96 L16/16000/2"]
    survives(parse, peers.sdp([1], media="RTP/SAVP 0 96", more=more).encode())


def test_recording_metadata():
    def parse(data):
        (metadata := Metadata()).update(data)
        return metadata.of_call(), metadata.of_stream("1")

    survives(parse, peers.RECORDING_METADATA.encode())


@pytest.mark.parametrize("dialect", [Twilio, lambda: Asterisk({}), lambda: Pcm({}, 8000, 1)])
def test_websocket_messages(dialect):
    def parse(data):
        reader, lines = dialect(), data.decode(errors="replace").split("\n")
        events = [
            event
            for line in [b"ab"] * (dialect is not Twilio and len(data) % 2) + lines
            for event in reader.feed(line)
        ]
        starts = [event for event in events if isinstance(event, Start)]
        assert starts == events[: len(starts)][:1]
        for start in starts:
            decoder_for(start.codec, start.rate, start.channels)
            assert all(
                isinstance(text, str) and len(text) <= 256 for text in start.metadata.values()
            )
        assert starts or not any(isinstance(event, Media) for event in events)
        return events

    facts = {"event": "MEDIA_START", "format": "ulaw", "sampleRate": 16000, "mixType": "stereo"}
    facts |= {"channel_variables": {"TOPICSPOT_A": "b"}, "metadata": {"a": 1}, "from": "1"}
    twilio = "\n".join(peers.twilio_messages("CA", {"a": "b"}, inbound=quiet(0.002)))
    survives(parse, twilio.encode(), json.dumps(facts).encode(), b"MEDIA_START format:slin16 a:b")


def test_rtp_holds_a_bounded_amount():
    call = Call(Note([]), {}, [1], Load())
    payloads = packet.STATIC | {
        1: packet.Payload("l16", 16000, 2),
        2: packet.Payload("opus", 48000),
    }
    stream, rng, now = RtpStream(call.legs[0], payloads, 0.15), random.Random(0), time.monotonic()
    for n in range(10 * CASES):
        data = peers.rtp(n // 500 % 10, n, 160 * n, b"\xd0" * 33)
        if parsed := packet.parse(damaged(data, rng) if rng.random() < 0.3 else data):
            stream.put(parsed, now + n / 1000)
        if n % 10 == 0:
            stream.release(now + n / 1000)
    assert 0 < call.legs[0].n_queued < (MOST_QUEUED + 400) * 8000
    assert np.isfinite(call.take(call.legs[0].n_queued)).all()


def test_wav_files(tmp_path):
    def parse(data):
        (tmp_path / "b.wav").write_bytes(data)
        return sum(map(len, read_blocks(tmp_path / "b.wav")))

    samples = []
    for subtype in ("PCM_16", "ULAW", "GSM610"):
        soundfile.write(tmp_path / "a.wav", quiet(0.005), 8000, subtype)
        samples.append((tmp_path / "a.wav").read_bytes())
    survives(parse, *samples, cases=CASES // 3)


def test_voicemail_envelopes(tmp_path):
    def parse(data):
        (tmp_path / "msg0000.txt").write_bytes(data)
        return voicemail.describe(tmp_path / "msg0000.wav")[0] or None

    survives(parse, b";\n[message]\norigmailbox=1\ncallerid=a\nmsg_id=1-2\n", cases=CASES // 3)
