"""What telephone systems send, written from their specifications and not with the daemon's code."""

import base64
import io
import json
import socket
import struct
import time

import numpy as np
import soundfile
import soxr
from G722 import G722


def levels(samples, rate=8000):
    samples = samples if rate == 8000 else soxr.resample(samples, 8000, rate)
    return np.round(samples * 32768).clip(-32768, 32767).astype("<i2")


def encode(samples, codec):
    if codec == "g722":
        return G722(16000, 64000).encode(levels(samples, 16000).tolist())
    if codec.startswith(("slin", "l16")):
        pcm = levels(samples, 16000 if codec.endswith(("n16", "/16")) else 8000)
        return (pcm.byteswap() if codec.startswith("l16") else pcm).tobytes()
    subtype, raw = {"ulaw": "ULAW", "alaw": "ALAW", "gsm": "GSM610"}[codec], io.BytesIO()
    soundfile.write(raw, levels(samples), 8000, subtype, format="RAW")
    return raw.getvalue()


def in_frames(samples, codec):
    size = {"gsm": 33, "slin": 320, "l16": 320, "slin16": 640, "l16/16": 640}.get(codec, 160)
    data = encode(samples, codec)
    return [data[at : at + size] for at in range(0, len(data), size)]


def rtp(kind, sequence, timestamp, payload, ssrc=7):
    return struct.pack(">BBHII", 0x80, kind, sequence % 2**16, timestamp % 2**32, ssrc) + payload


def rtp_packets(samples, codec="ulaw", kind=0, sequence=65400, timestamp=2**32 - 9000, ssrc=7):
    """By default both counters wrap."""
    step = 320 if codec == "l16/16" else 160
    return [
        rtp(kind, sequence + n, timestamp + n * step, payload, ssrc)
        for n, payload in enumerate(in_frames(samples, codec))
    ]


def udp_socket(host="127.0.0.1"):
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.bind((host, 0))
    made.settimeout(30)
    return made


def stream_to(link, *streams):
    """Send (address, packets) pairs side by side, at some twenty times real time."""
    for at in range(max(len(packets) for _, packets in streams)):
        for address, packets in streams:
            if at < len(packets):
                link.sendto(packets[at], address)
        if at % 10 == 9:
            time.sleep(0.01)


def twilio_messages(call_sid, parameters=(), **tracks):
    start = {
        "callSid": call_sid,
        "streamSid": "MZ1",
        "tracks": list(tracks),
        "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        "customParameters": dict(parameters),
    }
    media = [
        {"track": track, "timestamp": str(20 * n), "payload": base64.b64encode(data).decode()}
        for track, samples in tracks.items()
        for n, data in enumerate(in_frames(samples, "ulaw"))
    ]
    media.sort(key=lambda each: int(each["timestamp"]))
    events = [{"event": "connected"}, {"event": "start", "start": start}]
    events += [{"event": "media", "media": each} for each in media]
    return list(map(json.dumps, [*events, {"event": "stop"}]))


# The streams are listed in the other order than their m= lines and their speakers.
RECORDING_METADATA = """<?xml version="1.0" encoding="UTF-8"?>
<recording xmlns="urn:ietf:params:xml:ns:recording:1">
 <datamode>complete</datamode>
 <participant participant_id="a"><nameID aor="sip:ann@example.com"><name>Ann</name></nameID>
 </participant>
 <participant participant_id="b"><nameID aor="sip:desk@example.com"/></participant>
 <stream stream_id="sa"><label>2</label></stream>
 <stream stream_id="sb"><label>1</label></stream>
 <participantstreamassoc participant_id="a"><send>sa</send><recv>sb</recv></participantstreamassoc>
 <participantstreamassoc participant_id="b"><send>sb</send><recv>sa</recv></participantstreamassoc>
</recording>"""


def sdp(labels=(1, 2), direction="sendonly", media="RTP/AVP 0 101", more=()):
    lines = ["v=0", "o=- 1 1 IN IP4 127.0.0.1", "s=-", "c=IN IP4 127.0.0.1", "t=0 0"]
    for label in labels:
        lines += [f"m=audio {9000 + 2 * label} {media}", "a=rtpmap:101 telephone-event/8000", *more]
        lines += [f"a=label:{label}", f"a={direction}"]
    return "\r\n".join([*lines, ""])


def multipart(offer, metadata=RECORDING_METADATA, kind="application/rs-metadata+xml"):
    parts = [("application/sdp", offer), (kind, metadata)]
    body = "".join(f"--cut\r\nContent-Type: {name}\r\n\r\n{text}\r\n" for name, text in parts)
    return "multipart/mixed;boundary=cut", body + "--cut--\r\n"


def sip_request(method, call_id, number, to_tag="", content=None, headers=("Require: siprec",)):
    kind, body = content or ("", "")
    lines = [
        f"{method} sip:recorder@127.0.0.1 SIP/2.0",
        f"Via: SIP/2.0/UDP 127.0.0.1:9;rport;branch=z9hG4bK{method}{number}",
        "From: <sip:sbc@127.0.0.1>;tag=ours",
        "To: <sip:recorder@127.0.0.1>" + (f";tag={to_tag}" if to_tag else ""),
        f"Call-ID: {call_id}",
        f"CSeq: {number} {method}",
        "Contact: <sip:sbc@127.0.0.1>;+sip.src",
        *headers,
        *([f"Content-Type: {kind}"] if kind else []),
        f"Content-Length: {len(body.encode())}",
    ]
    return "\r\n".join([*lines, "", body]).encode()
