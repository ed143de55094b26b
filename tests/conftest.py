import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from harness import ANY_PORT, running, write_config
from topicspot.audio import RATE
from topicspot.audio.files import read_blocks
from topicspot.cli.demo import CALLS
from topicspot.recognizer.base import load_recognizer
from topicspot.runtime.config import Config
from topicspot.runtime.pipeline import Pipeline

TOPICS = {"leaving": "cancellation", "late-parcel": "delivery", "stolen-card": "fraud"}


@pytest.fixture(scope="session")
def speech():
    """The demo calls by name, rounded to 16 bits so that a file and a socket carry the same."""
    calls = {path.stem: np.concatenate(list(read_blocks(path)))[:, 0] for path in CALLS.iterdir()}
    assert set(calls) == {*TOPICS, "small-talk"}
    return {name: np.round(samples * 32768) / 32768 for name, samples in calls.items()}


@pytest.fixture(scope="session")
def recognizer():
    return load_recognizer()


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline.of(Config())


@pytest.fixture(scope="session")
def every_source(tmp_path_factory):
    """One daemon with two workers and all the network sources, which tests take turns with."""
    kinds = ("audiosocket", "rtp", "websocket", "siprec")
    sources = {kind: {"type": kind, "listen": ANY_PORT} for kind in kinds}
    sources["rtp"] |= {"idle_timeout": "1s", "payloads": {97: "opus"}}
    http = {"listen": ANY_PORT, "control_token": "dialplan"}
    topics = {"delivery": {"parties": ["caller"]}}
    folder = tmp_path_factory.mktemp("sources")
    config = write_config(folder, sources=[*sources.values()], http=http, topics=topics, workers=2)
    with running(config) as daemon:
        yield daemon


def write_wav(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.round(samples * 32768).clip(-32768, 32767).astype(np.int16), RATE)
    return path


def quiet(seconds, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.001, round(seconds * RATE))
    return (np.round(noise * 32768) / 32768).astype(np.float32)


def cut_at_random(samples, seed, n_cuts=60):
    """Repeated cuts make empty pieces on purpose."""
    cuts = np.random.default_rng(seed).integers(len(samples), size=n_cuts)
    return np.split(samples, sorted([0, 1, 1, *cuts]))


def topicspot(*arguments, status=0, **options):
    command = [sys.executable, "-m", "topicspot", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
