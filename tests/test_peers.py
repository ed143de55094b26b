"""Other people's programs as peers: SIPp, ffmpeg, PulseAudio and HAProxy."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from conftest import quiet, write_wav
from harness import (
    ANY_PORT,
    alerts_of,
    audio_frames,
    frame,
    free_endpoints,
    running,
    topics_of,
    until,
    write_config,
)
from peers import encode, multipart, sdp

pytestmark = pytest.mark.extras
ROOT = Path(__file__).parent.parent


@contextmanager
def program(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port():
    return free_endpoints(1)[0].rsplit(":", 1)[1]


def test_ffmpeg_streams_every_codec(every_source, speech, tmp_path):
    path = write_wav(tmp_path / "a.wav", speech["leaving"])
    codecs = ["pcm_mulaw", "pcm_alaw", "g722 -ar 16000", "libopus -payload_type 97"]
    codecs.append("pcm_s16be -ar 16000 -payload_type 118")
    where = every_source.where["RTP"]
    to = f"rtp://{where}?rtcpport={where.rsplit(':', 1)[1]}"
    for codec in codecs:
        command = ["ffmpeg", "-v", "error", "-i", path, "-c:a", *codec.split(), "-f", "rtp", to]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL)
    events = every_source.events(len(codecs))
    assert topics_of(events) == [(0, "cancellation")] * len(codecs)
    for seconds in (event["data"]["seconds"] for name, event in events if name == "call.ended."):
        assert seconds == pytest.approx(len(speech["leaving"]) / 8000, abs=0.05)


def sipp_scenario(audio, seconds):
    def request(method, number, content=("", "")):
        return f"""<send{' retrans="500"' * (method != "ACK")}><![CDATA[
{method} sip:recorder@[remote_ip]:[remote_port] SIP/2.0
Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
From: <sip:sbc@[local_ip]:[local_port]>;tag=[call_number]
To: <sip:recorder@[remote_ip]:[remote_port]>{"[peer_tag_param]" * (method != "INVITE")}
Call-ID: [call_id]
CSeq: {number} {method}
Contact: <sip:sbc@[local_ip]:[local_port]>;+sip.src
Require: siprec
Max-Forwards: 70
Content-Type: {content[0] or "text/plain"}
Content-Length: [len]

{content[1]}]]></send>"""

    offer = multipart(sdp([2, 1]).replace("9004", "[media_port]"))
    steps = [request("INVITE", 1, offer), '<recv response="200"/>', request("ACK", 1)]
    steps += [f'<nop><action><exec rtp_stream="{audio},1,0"/></action></nop>']
    steps += [
        f'<pause milliseconds="{seconds * 1000:.0f}"/>',
        request("BYE", 2),
        '<recv response="200"/>',
    ]
    return f'<?xml version="1.0"?>\n<scenario name="siprec">\n{"".join(steps)}</scenario>'.replace(
        "\r", ""
    )


def test_sipp_places_siprec_calls_over_udp_and_tcp(every_source, speech, tmp_path):
    (tmp_path / "a.ulaw").write_bytes(encode(speech["leaving"], "ulaw"))
    (tmp_path / "s.xml").write_text(sipp_scenario("a.ulaw", len(speech["leaving"]) / 8000 + 0.3))
    with ExitStack() as stack:
        runs = []
        for transport, media_port in (("u1", 31000), ("t1", 31100)):
            options = (
                f"-sf s.xml -m 1 -i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1 -nostdin -t {transport}"
            )
            options += f" -bind_local -p {free_port()} -mp {media_port} -timeout 60 -trace_err"
            command = ["sipp", every_source.where["SIPREC"], *options.split()]
            runs.append(
                stack.enter_context(program(*command, cwd=tmp_path, stdout=subprocess.DEVNULL))
            )
        assert [run.wait(90) for run in runs] == [0, 0]
    events = every_source.events(2)
    assert topics_of(events) == [(0, "cancellation")] * 2
    assert {alert["metadata"]["participant"] for alert in alerts_of(events)} == {
        "sip:ann@example.com"
    }


def test_a_virtual_sound_card(tmp_path, speech):
    env = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    env["PULSE_SERVER"] = f"unix:{tmp_path}/socket"
    (tmp_path / ".asoundrc").write_text("pcm.line { type pulse device line.monitor }")
    modules = ["module-null-sink sink_name=line norewinds=1"]
    modules.append(f"module-native-protocol-unix auth-anonymous=1 socket={tmp_path}/socket")
    path = write_wav(tmp_path / "a.wav", np.concatenate([speech["leaving"], quiet(1)]))
    loads = [f"--load={module}" for module in modules]
    with program("pulseaudio", "-n", "--exit-idle-time=-1", *loads, env=env):
        until((tmp_path / "socket").exists)
        config = write_config(tmp_path, sources=[{"type": "soundcard", "device": "line"}])
        with running(config, env=env) as daemon, program("paplay", path, env=env):
            (alert,) = alerts_of(daemon.events(1, b"alert.cancellation."))
            daemon.process.terminate()
            assert daemon.events(1)[-1][1]["data"]["reason"] == "shutdown"
    assert alert["metadata"] == {"source": "soundcard", "device": "line"}


def test_haproxy_shares_calls_out_and_an_upgrade_loses_none(tmp_path, speech):
    frames, port = b"".join(audio_frames(speech["leaving"])), int(free_port())

    def dial():
        link = socket.create_connection(("127.0.0.1", port), 30)
        link.sendall(frame(1, uuid.uuid4().bytes))
        return link

    with ExitStack() as stack:
        daemons, env = [], os.environ | {"TOPICSPOT_LISTEN": f"127.0.0.1:{port}"}
        env["TOPICSPOT_MAX_CALLS"] = "100"
        for name in ("ONE", "TWO"):
            (folder := tmp_path / name).mkdir()
            config = write_config(folder, drain="1m", http={"listen": ANY_PORT})
            daemons.append(daemon := stack.enter_context(running(config)))
            env[f"TOPICSPOT_{name}"] = daemon.where["AudioSocket"]
            env[f"TOPICSPOT_{name}_HTTP"] = daemon.where["console"].rsplit(":", 1)[1].strip("/")
        logs = {"stderr": subprocess.PIPE, "text": True, "env": env}
        proxy = stack.enter_context(
            program("haproxy", "-db", "-f", ROOT / "config/haproxy.cfg", **logs)
        )
        until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        follow = [part for each in daemons for part in (each.endpoint, "--replay", each.replay)]
        listen = [sys.executable, "-m", "topicspot", "listen", *follow, "--after", 0, "--json"]
        listener = stack.enter_context(program(*listen, stdout=subprocess.PIPE))

        links = [dial() for _ in range(6)]
        daemons[0].events(1, b"call.started.")
        daemons[0].process.send_signal(signal.SIGTERM)
        while "one is DOWN" not in (line := proxy.stderr.readline()):
            assert line
        links += [dial() for _ in range(3)]
        for link in links:
            with link:
                link.sendall(frames)
        events = [json.loads(listener.stdout.readline()) for _ in range(4 * len(links))]
        assert daemons[0].process.wait(30) == 0
    ended = [event for event in events if event["type"] == "topicspot.call.ended"]
    assert [event["data"]["reason"] for event in ended] == ["hangup"] * 9
    assert sum(event["type"] == "topicspot.alert.raised" for event in events) == 9
    sources = [event["source"] for event in ended]
    assert sorted(map(sources.count, set(sources))) in ([3, 6], [2, 7], [4, 5])
