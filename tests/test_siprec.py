import base64
import re
import socket
import time

import numpy as np
import pylibsrtp
import pytest

from harness import alerts_of, topics_of
from peers import (
    RECORDING_METADATA,
    multipart,
    rtp_packets,
    sdp,
    sip_request,
    stream_to,
    udp_socket,
)
from topicspot.errors import ProtocolError
from topicspot_plugins.sources.siprec.message import StreamParser, parse_datagram, received_from
from topicspot_plugins.sources.siprec.metadata import Metadata


class Border:
    """The controller's side of one recording session."""

    def __init__(self, daemon, call_id, kind=socket.SOCK_DGRAM):
        self.link, self.call_id, self.number, self.tag = socket.socket(type=kind), call_id, 0, ""
        self.link.settimeout(30)
        self.link.connect(daemon.address("SIPREC"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.link.close()

    def receive(self):
        return self.link.recv(65535).decode()

    def ask(self, method, content=None, acknowledge=True, **options):
        self.number += 1
        self.sent = sip_request(method, self.call_id, self.number, self.tag, content, **options)
        self.link.sendall(self.sent)
        while f"CSeq: {self.number} {method}" not in (answer := self.receive()):
            pass
        if method == "INVITE" and answer.startswith("SIP/2.0 200"):
            self.tag = re.search(r"\nTo: .*;tag=(\w+)", answer)[1]
        if method == "INVITE" and acknowledge:
            self.link.sendall(sip_request("ACK", self.call_id, self.number, self.tag))
        return answer


def places(answer):
    return [("127.0.0.1", int(port)) for port in re.findall(r"m=audio (\d+)", answer)]


def send(*streams):
    with udp_socket() as link:
        stream_to(link, *streams)


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_STREAM], ids=["udp", "tcp"])
def test_both_streams_are_screened_and_named(every_source, speech, kind):
    with Border(every_source, f"call{kind}", kind) as border:
        assert "Accept: application/sdp" in border.ask("OPTIONS")
        answer = border.ask("INVITE", multipart(sdp()))
        assert "+sip.srs" in answer
        assert re.findall(r"a=label:(\d)\r\na=recvonly", answer) == ["1", "2"]
        sides = rtp_packets(speech["stolen-card"]), rtp_packets(speech["late-parcel"], ssrc=9)
        send(*zip(places(answer), sides, strict=True))
        assert border.ask("BYE").startswith("SIP/2.0 200")
        assert border.ask("BYE").startswith("SIP/2.0 481")
    events = every_source.events(1)
    assert topics_of(events) == [(0, "fraud"), (1, "delivery")]
    people = {"caller": "sip:ann@example.com", "callee": "sip:desk@example.com"}
    for alert in alerts_of(events):
        party = ["callee", "caller"][alert["channel"]]
        expected = {"source": "siprec", "caller_name": "Ann", "participant": people[party]}
        assert alert["metadata"] == {**people, **expected, "party": party}
    assert events[-1][1]["data"]["reason"] == "hangup"


def test_retransmissions_make_one_call(every_source):
    with Border(every_source, "again") as border:
        answer = border.ask("INVITE", multipart(sdp()), acknowledge=False)
        assert border.receive() == answer  # unasked, for want of an ACK
        border.link.send(border.sent)
        assert border.receive() == answer
        goodbye = border.ask("BYE")
        border.link.send(border.sent)
        assert border.receive() == goodbye
    assert [subject for subject, _ in every_source.events(1)] == ["call.started.", "call.ended."]


def test_hold_late_metadata_and_a_new_stream_and_codec(every_source, speech):
    with Border(every_source, "held") as border:
        (first,) = places(border.ask("INVITE", ("application/sdp", sdp([1]))))
        send((first, rtp_packets(speech["small-talk"][:16000])))
        held = border.ask("INVITE", ("application/sdp", sdp([1], "inactive")))
        assert ("a=inactive" in held, places(held)) == (True, [first])
        time.sleep(1)
        resumed = border.ask("INVITE", ("application/sdp", sdp(media="RTP/AVP 9")))
        assert places(resumed)[0] == first
        assert places(border.ask("INVITE")) == places(resumed)  # a refresh without an offer
        assert "200 OK" in border.ask("UPDATE", ("application/rs-metadata", RECORDING_METADATA))
        send((places(resumed)[1], rtp_packets(speech["leaving"], "g722", 9)))
        border.ask("BYE")
    (alert,) = alerts_of(every_source.events(1))
    assert (alert["channel"], alert["topic"], alert["metadata"]["party"]) == (
        1,
        "cancellation",
        "caller",
    )


def test_srtp(every_source, speech):
    key = bytes(range(30))
    crypto = f"a=crypto:3 AES_CM_128_HMAC_SHA1_80 inline:{base64.b64encode(key).decode()}|2^31"
    cipher = pylibsrtp.Session(pylibsrtp.Policy(key, pylibsrtp.Policy.SSRC_ANY_OUTBOUND))
    with Border(every_source, "secret") as border:
        answer = border.ask("INVITE", multipart(sdp(media="RTP/SAVP 0", more=[crypto])))
        assert "a=crypto:3 AES_CM_128_HMAC_SHA1_80 inline:" in answer
        assert base64.b64encode(key).decode() not in answer
        sides = (
            [*map(cipher.protect, rtp_packets(speech["leaving"]))],
            rtp_packets(speech["stolen-card"]),
        )
        send(*zip(places(answer), sides, strict=True))
        border.ask("BYE")
    assert topics_of(every_source.events(1)) == [(0, "cancellation")]


def test_refusals_say_why(every_source):
    with Border(every_source, "refused") as border:
        for media, cause in (("RTP/AVP 18", "PCMU"), ("UDP/TLS/RTP/SAVP 0", "SDES")):
            answer = border.ask("INVITE", multipart(sdp(media=media)))
            assert answer.startswith("SIP/2.0 488")
            assert cause in answer
        assert "488" in border.ask("INVITE")
        assert "Unsupported: 100rel" in border.ask("INVITE", headers=["Require: 100rel, siprec"])
        border.link.send(b"\xff" * 99)
        assert border.ask("REGISTER").startswith("SIP/2.0 405")


def test_messages_split_and_merge_on_tcp():
    requests = [sip_request("INVITE", "a", 1, content=multipart(sdp())), sip_request("ACK", "a", 1)]
    data = b"\r\n\r\n".join(requests * 2)
    for seed in range(30):
        parser, cuts = StreamParser(), np.random.default_rng(seed).integers(len(data), size=seed**2)
        parts = np.split(np.frombuffer(data, np.uint8), sorted(cuts))
        found = [message for part in parts for message in parser.feed(part.tobytes())]
        assert found == list(map(parse_datagram, requests * 2))
    with pytest.raises(ProtocolError, match="over"):
        list(StreamParser().feed(b"x" * 70_000))


def test_compact_and_folded_headers():
    head = "BYE sip:x SIP/2.0\nv: SIP/2.0/UDP a:5080;branch=1, SIP/2.0/UDP b\n"
    head += "f: <sip:a;tag=no>\n ;TAG=7"
    message = parse_datagram(f"{head}\nt: b\ni : id\nCSEQ: 4 BYE\nl: 2\n\nabc".encode())
    assert (message["call-id"], message.tag("from"), message.number, message.body) == (
        "id",
        "7",
        4,
        b"ab",
    )
    assert received_from(message, "192.0.2.1", 99) == 5080
    assert message["via"] == "SIP/2.0/UDP a:5080;branch=1;received=192.0.2.1, SIP/2.0/UDP b"


def test_partial_metadata_adds_to_what_is_known():
    metadata = Metadata()
    metadata.update(RECORDING_METADATA.encode())
    metadata.update(
        b"""<recording><datamode>partial</datamode>
        <participant participant_id="c"><nameID aor="sip:boss@example.com"/></participant>
        <participantstreamassoc participant_id="b"/>
        <participantstreamassoc participant_id="c"><send>sb</send></participantstreamassoc>
        </recording>"""
    )
    with pytest.raises(ProtocolError, match="DOCTYPE"):
        metadata.update(b'<!DOCTYPE r [<!ENTITY a "b">]><recording>&a;</recording>')
    assert metadata.of_stream("1") == {"party": "callee", "participant": "sip:boss@example.com"}
    assert metadata.of_stream("2")["party"] == "caller"
