import asyncio
import base64
import hashlib
import hmac
import json
import socket
import ssl
import subprocess

import aiohttp
import numpy as np
import pytest

from conftest import quiet, topicspot
from harness import ANY_PORT, alerts_of, running, topics_of, write_config
from peers import in_frames, levels, sip_request, twilio_messages
from topicspot.errors import ProtocolError, TopicspotError
from topicspot.runtime.plugins import make_plugins
from topicspot_plugins.sources.websocket.dialects import Asterisk, Media, Twilio


def talk(daemon, path, messages, wait=False, scheme="ws", **options):
    """Send the messages and close or, with `wait`, return the daemon's own closing message."""

    async def run():
        url = f"{scheme}://{daemon.where['WebSocket']}{path}"
        async with aiohttp.ClientSession() as session, session.ws_connect(url, **options) as link:
            for message in messages:
                await (link.send_str if isinstance(message, str) else link.send_bytes)(message)
            return await link.receive(30) if wait else link.protocol

    return asyncio.run(run())


def test_twilios_tracks_are_channels_with_their_parties(every_source, speech):
    sides = {"inbound": speech["leaving"], "outbound": speech["stolen-card"]}
    talk(every_source, "/twilio", twilio_messages("CA1", {"caller": "+15550100"}, **sides))
    events = every_source.events(1)
    assert topics_of(events) == [(0, "cancellation"), (1, "fraud")]
    for alert in alerts_of(events):
        assert (alert["call_id"], alert["metadata"]["caller"]) == ("CA1", "+15550100")
        assert alert["metadata"]["party"] == ["caller", "callee"][alert["channel"]]


def test_a_topic_can_be_for_the_caller_alone(every_source, speech):
    for track, expected in (("inbound", [(0, "delivery")]), ("outbound", [])):
        talk(every_source, "/twilio", twilio_messages("CA2", **{track: speech["late-parcel"]}))
        assert topics_of(every_source.events(1)) == expected


def test_twilios_timestamps_keep_call_time():
    messages, dialect = twilio_messages("CA3", inbound=quiet(3)), Twilio()
    media = [e for m in messages[:50] + messages[100:] for e in dialect.feed(m) if type(e) is Media]
    assert sum(each.gap + len(each.data) / 8000 for each in media) == pytest.approx(3)


@pytest.mark.parametrize("codec", ["ulaw", "slin16", "g722"])
def test_asterisk_may_send_audio_before_it_says_what_it_is(every_source, speech, codec):
    frames = in_frames(speech["leaving"], codec)
    start = f"MEDIA_START connection_id:c channel:WebSocket/c/0x1 channel_id:17.4 format:{codec}"
    if codec == "g722":
        variables = {"TOPICSPOT_CALLER": "7", "SECRET": "x"}
        facts = {"channel_id": "17.4", "format": codec, "channel_variables": variables}
        start = json.dumps({"event": "MEDIA_START", **facts})
    messages = [*frames[:200], start, "DTMF_END digit:4", "NEWS", *frames[200:]]
    assert talk(every_source, "/asterisk?caller=7", messages, protocols=["media"]) == "media"
    events = every_source.events(1)
    (alert,) = alerts_of(events)
    assert (alert["call_id"], alert["topic"]) == ("17.4", "cancellation")
    assert alert["metadata"].keys() <= {"caller", "channel", "source"}
    assert alert["metadata"]["caller"] == "7"
    assert events[-1][1]["data"]["seconds"] == pytest.approx(0.02 * len(frames), abs=0.02)


def test_early_audio_is_bounded():
    dialect = Asterisk({})
    with pytest.raises(ProtocolError, match="MEDIA_START"):
        [dialect.feed(bytes(160)) for _ in range(10_000)]


def test_jambonz_says_its_rate_and_freeswitch_does_not(every_source, speech):
    talker = speech["leaving"]
    pcm = levels(np.stack([quiet(len(talker) / 8000), talker], 1), 16000).tobytes()
    frames = [pcm[at : at + 1001] for at in range(0, len(pcm), 1001)]  # samples are torn
    first = {"callSid": "j1", "sampleRate": 16000, "mixType": "stereo", "from": "1", "to": "2"}
    talk(every_source, "/pcm", [json.dumps(first), *frames], protocols=["audio.jambonz.org"])
    talk(
        every_source,
        "/pcm?rate=16000&channels=2&call_id=f1",
        ["hi", *frames[:9], "{}", *frames[9:]],
    )
    alerts = {alert["call_id"]: alert for alert in alerts_of(every_source.events(2))}
    assert [(a["channel"], a["topic"]) for a in alerts.values()] == [(1, "cancellation")] * 2
    metadata = {"caller": "1", "callee": "2", "party": "callee", "source": "websocket"}
    assert alerts["j1"]["metadata"] == metadata
    assert alerts["f1"]["score"] == alerts["j1"]["score"]


def test_a_peer_far_ahead_loses_nothing(every_source, speech):
    samples = np.concatenate([quiet(300), speech["stolen-card"]])
    talk(
        every_source,
        "/pcm",
        in_frames(samples, "slin"),
        timeout=aiohttp.ClientWSTimeout(ws_close=60),
    )
    events = every_source.events(1)
    assert topics_of(events) == [(0, "fraud")]
    assert events[-1][1]["data"]["seconds"] == len(samples) / 8000


def test_a_fault_is_named_and_the_audio_before_it_is_screened(every_source, speech):
    broken = json.dumps({"event": "media", "media": {"payload": "?"}})
    messages = [*twilio_messages("CA4", inbound=speech["leaving"])[:-1], broken]
    assert "base64" in talk(every_source, "/twilio", messages, wait=True).extra
    events = every_source.events(1)
    assert topics_of(events) == [(0, "cancellation")]
    assert events[-1][1]["data"]["reason"] == "error"
    assert "g729" in talk(every_source, "/asterisk", ["MEDIA_START format:g729"], wait=True).extra
    assert "Hz" in talk(every_source, "/pcm?rate=1", [b"ab"], wait=True).extra


def test_a_web_page_may_not_call(every_source):
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        talk(every_source, "/pcm", [], origin="https://example.com")


def test_secrets_and_deadlines(tmp_path, speech):
    url = "wss://calls.example.com/twilio"
    source = {"type": "websocket", "listen": ANY_PORT, "token": "t0k", "handshake_timeout": 1.5}
    source |= {"twilio": {"auth_token": "auth", "url": url}, "idle_timeout": 1}
    signature = base64.b64encode(hmac.new(b"auth", url.encode(), hashlib.sha1).digest()).decode()

    def call(name, **parameters):
        return twilio_messages(name, parameters, inbound=quiet(0.1))

    with running(write_config(tmp_path, sources=[source])) as daemon:
        mute = socket.create_connection(daemon.address("WebSocket"), 30)
        for path, headers in (
            ("/pcm", {}),
            ("/asterisk?token=x", {"X-Twilio-Signature": signature}),
        ):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                talk(daemon, path, [], headers=headers)
        wrong = {"X-Twilio-Signature": "A" + signature}
        assert (
            "token" in talk(daemon, "/twilio", call("no", token="x")[:2], True, headers=wrong).extra
        )
        talk(daemon, "/twilio", [], wait=True)  # no token comes
        talk(daemon, "/twilio", call("signed"), headers={"X-Twilio-Signature": signature})
        talk(daemon, "/twilio", call("parameter", token="t0k"))
        talk(daemon, "/pcm?call_id=query&token=t0k", [b"ab"])
        talk(daemon, "/pcm?call_id=idle", [b"ab"], True, headers={"Authorization": "Bearer t0k"})
        events = daemon.events(4)
        with mute:
            assert mute.recv(1) == b""
    reasons = {e["data"]["call_id"]: e["data"]["reason"] for s, e in events if s == "call.ended."}
    assert reasons == dict.fromkeys(["signed", "parameter", "query"], "hangup") | {
        "idle": "timeout"
    }
    assert "t0k" not in json.dumps(events)


@pytest.mark.parametrize("kind", ["audiosocket", "rtp", "websocket", "siprec"])
def test_a_listener_off_loopback_needs_a_guard(tmp_path, kind):
    entries = [{"type": kind, "listen": "0.0.0.0:0"}]
    with pytest.raises(TopicspotError, match="allow"):
        make_plugins("sources", entries, tmp_path)
    assert make_plugins("sources", [entries[0] | {"allow": ["192.0.2.0/24"]}], tmp_path)


@pytest.mark.extras
def test_tls(tmp_path, speech):
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -keyout k.pem -out c.pem"
    making += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(making.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = {"listen": ANY_PORT, "tls": {"certificate": "c.pem", "key": "k.pem"}}
    sources = [{"type": kind, **tls} for kind in ("websocket", "siprec")]
    context = ssl.create_default_context(cafile=tmp_path / "c.pem")
    with running(write_config(tmp_path, sources=sources)) as daemon:
        talk(daemon, "/pcm", in_frames(speech["leaving"], "slin"), scheme="wss", ssl=context)
        assert topics_of(daemon.events(1)) == [(0, "cancellation")]
        plain = socket.create_connection(daemon.address("SIPREC"), 30)
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as link:
            link.sendall(sip_request("OPTIONS", "o", 1))
            assert link.recv(9999).startswith(b"SIP/2.0 200")
    (tmp_path / "k.pem").write_text("not a key")
    assert "PEM" in topicspot("check", "-c", tmp_path / "daemon.yaml", status=2).stderr
