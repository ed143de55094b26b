import json
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np

from conftest import quiet, write_wav
from harness import ANY_PORT, alerts_of, data_of, running, topics_of, until, write_config
from peers import encode


def config_for(folder, **settings):
    (folder / "spool").mkdir(exist_ok=True)
    source = {"type": "folder", "path": "spool", "settle": "1.5s"}
    return write_config(
        folder, sources=[source, {"type": "audiosocket", "listen": ANY_PORT}], **settings
    )


def leave_message(inbox, number, message_id, samples, envelope=True):
    stem = inbox / f"msg{number:04}"
    write_wav(stem.with_suffix(".wav"), samples)
    stem.with_suffix(".gsm").write_bytes(encode(samples, "gsm"))
    if envelope:
        facts = f'origmailbox=1234\ncallerid="Zo\xeb" <555>\nmsg_id={message_id}\nduration=9\n'
        stem.with_suffix(".txt").write_text(";\n; Message Information file\n;\n[message]\n" + facts)


def stop(daemon):
    daemon.process.send_signal(signal.SIGTERM)
    assert daemon.process.wait(60) == 0


def stored_calls(folder):
    with closing(sqlite3.connect(folder / "state" / "events.db")) as db:
        rows = db.execute("SELECT body FROM events WHERE subject = 'call.ended.'").fetchall()
    return [json.loads(body)["data"] for (body,) in rows]


def test_each_message_is_screened_once_across_restarts_and_renumbering(tmp_path, speech):
    config, box = config_for(tmp_path), tmp_path / "spool" / "default" / "1234"
    with running(config) as daemon:
        leave_message(box / "INBOX", 0, "1-1", speech["leaving"])
        leave_message(box / "INBOX", 1, "1-2", speech["stolen-card"])
        leave_message(box / "INBOX", 2, "", speech["late-parcel"], envelope=False)
        write_wav(box / "tmp" / "x.wav", speech["leaving"])
        write_wav(box / "unavail.wav", speech["leaving"])
        before = {path: path.read_bytes() for path in box.rglob("*.*")}
        events = daemon.events(2)
        assert {path: path.read_bytes() for path in box.rglob("*.*")} == before
        stop(daemon)
    assert topics_of(events) == [(0, "cancellation"), (0, "fraud")]
    for metadata in (alert["metadata"] for alert in alerts_of(events)):
        assert (metadata["mailbox"], metadata["caller"]) == ("1234", '"Zo\xeb" <555>')
        assert metadata["path"].endswith(".wav")

    (box / "Old").mkdir()
    for suffix in (".wav", ".gsm", ".txt"):
        shutil.copy(box / f"INBOX/msg0000{suffix}", box / "Old")
        os.replace(box / f"INBOX/msg0001{suffix}", box / f"INBOX/msg0000{suffix}")
    with running(config) as daemon:
        leave_message(box / "INBOX", 1, "1-3", speech["stolen-card"])  # the same sound, anew
        (box / "INBOX/msg0002.txt").write_text("[message]\nmsg_id=1-4\n")
        assert topics_of(daemon.events(2)) == [(0, "delivery"), (0, "fraud")]
        time.sleep(2)
        stop(daemon)
    assert sorted(call["metadata"]["msg_id"] for call in stored_calls(tmp_path)) == [
        "1-1",
        "1-2",
        "1-3",
        "1-4",
    ]


def test_recordings_that_grow_move_or_are_broken(tmp_path, speech):
    spool, samples = tmp_path / "spool", np.concatenate([speech["leaving"], speech["stolen-card"]])
    whole = write_wav(tmp_path / "whole.wav", samples).read_bytes()
    middle = 44 + 2 * len(speech["leaving"])
    with running(config_for(tmp_path)) as daemon:
        (spool / "broken.wav").write_text("not audio")
        with (spool / "live.wav").open("wb", 0) as file:
            file.write(whole[:4] + bytes(4) + whole[8:40] + bytes(4))
            for at in range(44, middle, 20_000):
                file.write(whole[at : min(at + 20_000, middle)])
                time.sleep(0.3)
            assert topics_of(daemon.events(1)) == [(0, "cancellation")]  # the writer has stalled
            file.write(whole[middle:])
            file.seek(0)
            file.write(whole[:44])
        (alert,) = alerts_of(daemon.events(1))
        assert alert["topic"] == "fraud"
        assert alert["offset_seconds"] > len(speech["leaving"]) / 8000
        assert "not audio" in daemon.logged("broken.wav")
        (spool / "live.wav").rename(spool / "moved.wav")
        shutil.copy(tmp_path / "whole.wav", spool / "another.wav")
        daemon.events(1)
        time.sleep(2)
        stop(daemon)
    names = [os.path.basename(call["metadata"]["path"]) for call in stored_calls(tmp_path)]
    assert names == ["live.wav", "live.wav", "another.wav"]


def test_a_backlog_leaves_room_for_live_calls_and_is_resumed(tmp_path, speech):
    config, n_files = config_for(tmp_path, max_calls=4), 30
    with running(config) as daemon:
        for n in range(n_files):
            write_wav(
                tmp_path / "spool" / f"{n}.wav", np.concatenate([quiet(1, n), speech["leaving"]])
            )
        daemon.events(1, b"call.started.")
        call_id = daemon.play(speech["stolen-card"])
        events = []
        while not data_of(events, "call.ended", call_id):
            events += daemon.events(1)
        stop(daemon)
    assert len(stored_calls(tmp_path)) < n_files
    with running(config_for(tmp_path)) as daemon:
        until(lambda: len(stored_calls(tmp_path)) > n_files)
        stop(daemon)
    paths = [call["metadata"].get("path") for call in stored_calls(tmp_path)]
    assert len(paths) == len(set(paths)) == n_files + 1


def test_standard_input(tmp_path, speech):
    codec = "slin16"
    config = write_config(tmp_path, sources=[{"type": "stdin", "codec": codec}])
    with running(config, stdin=subprocess.PIPE) as daemon:
        daemon.process.stdin.buffer.write(encode(speech["leaving"], codec))
        daemon.process.stdin.close()
        events = daemon.events(1)
    assert topics_of(events) == [(0, "cancellation")]
    assert events[-1][1]["data"]["seconds"] == len(speech["leaving"]) / 8000
