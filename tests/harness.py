"""A real daemon in its own process, with real sockets and a plain pyzmq subscriber."""

import json
import queue
import socket
import struct
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager

import numpy as np
import yaml
import zmq

from topicspot.cli.demo import wait_until_ready

ANY_PORT = "127.0.0.1:0"


def frame(kind, payload=b""):
    return struct.pack(">BH", kind, len(payload)) + payload


def audio_frames(samples, kind=0x10):
    pcm = np.round(samples * 32768).astype("<i2").tobytes()
    return [frame(kind, pcm[at : at + 320]) for at in range(0, len(pcm), 320)]


def free_endpoints(count=2):
    """For a daemon that must come back on the same ports."""
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    endpoints = [f"tcp://127.0.0.1:{each.getsockname()[1]}" for each in sockets]
    for each in sockets:
        each.close()
    return endpoints


def write_config(folder, source=(), publish=(), **settings):
    sockets = {"bind": f"tcp://{ANY_PORT}", "replay": f"tcp://{ANY_PORT}", "heartbeat": "200ms"}
    config = {
        "sources": [{"type": "audiosocket", "listen": ANY_PORT, **dict(source)}],
        "workers": 1,
        "publish": sockets | dict(publish),
        **settings,
    }
    (folder / "new.yaml").write_text(yaml.safe_dump(config))
    return (folder / "new.yaml").replace(folder / "daemon.yaml")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Running:
    def __init__(self, process, subscriber):
        self.process, self.subscriber, self.where = process, subscriber, wait_until_ready(process)
        self.endpoint, self.replay = self.where["publishing"], self.where["replay"]
        self._log = queue.Queue()
        self.reader = threading.Thread(target=lambda: list(map(self._log.put, process.stderr)))
        self.reader.start()
        subscriber.rcvtimeo, subscriber.rcvhwm = 60_000, 0
        subscriber.subscribe(b"")
        subscriber.connect(self.endpoint)
        assert subscriber.recv_multipart()[0] == b"heartbeat."

    def address(self, source):
        host, port = self.where[source].rsplit(":", 1)
        return host, int(port)

    @property
    def port(self):
        return self.address("AudioSocket")[1]

    def logged(self, text):
        """Return the next line of the log that holds `text`."""
        while text not in (line := self._log.get(timeout=60)):
            assert "Traceback" not in line
        return line

    def get(self, path, body=None, **headers):
        request = urllib.request.Request(self.where["console"] + path, body, headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def play(self, samples):
        link, call_id = self.dial()
        with link:
            link.sendall(b"".join(audio_frames(samples)))
        return call_id

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def dial(self, call_id=None):
        link, call_id = self.connect(), uuid.UUID(call_id) if call_id else uuid.uuid4()
        link.sendall(frame(0x01, call_id.bytes))
        return link, str(call_id)

    def events(self, n_calls, last=b"call.ended."):
        """Return (subject, event) pairs until so many calls have ended."""
        events, deadline = [], time.monotonic() + 120
        while n_calls:
            assert time.monotonic() < deadline
            subject, body = self.subscriber.recv_multipart()
            n_calls -= subject == last
            if subject != b"heartbeat.":
                events.append((subject.decode(), json.loads(body)))
        return events


@contextmanager
def running(config, **options):
    command = [sys.executable, "-m", "topicspot", "run", "-c", config]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process,
        zmq.Context() as context,
        context.socket(zmq.SUB) as subscriber,
    ):
        daemon = None
        try:
            yield (daemon := Running(process, subscriber))
        finally:
            process.kill()
            if daemon:
                daemon.reader.join()


def alerts_of(events):
    return [event["data"] for _, event in events if event["type"] == "topicspot.alert.raised"]


def topics_of(events):
    return sorted((alert["channel"], alert["topic"]) for alert in alerts_of(events))


def data_of(events, kind, call_id):
    found = [event["data"] for _, event in events if event["type"] == f"topicspot.{kind}"]
    return [data for data in found if data["call_id"] == call_id]
