import os
import signal
import time
from pathlib import Path

import numpy as np

from conftest import TOPICS, quiet
from harness import alerts_of, audio_frames, data_of, running, topics_of, until, write_config
from test_engine import events_of, raised


def children(pid):
    return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def test_workers_give_the_scores_of_one_process_in_one_sequence(every_source, pipeline, speech):
    calls = {every_source.play(samples): samples for samples in [*speech.values()] * 3}
    events = every_source.events(len(calls))
    numbers = [event["data"]["sequence"] for _, event in events]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    for call_id, samples in calls.items():
        expected = events_of(pipeline, [samples])
        assert data_of(events, "call.ended", call_id)[0]["scores"] == expected[-1].data["scores"]
        offsets = [alert["offset_seconds"] for alert in data_of(events, "alert.raised", call_id)]
        assert offsets == [alert["offset_seconds"] for alert in raised(expected)]


def test_a_dead_worker_is_replaced_and_a_reload_reaches_them_all(tmp_path, speech):
    with running(write_config(tmp_path, workers=2)) as daemon:
        pid, calls = daemon.process.pid, [daemon.dial() for _ in range(2)]
        for link, _ in calls:
            link.sendall(b"".join(audio_frames(np.concatenate([speech["leaving"], quiet(1)]))))
        daemon.events(2, b"alert.cancellation.")
        workers = children(pid)
        assert len(workers) == 2
        os.kill(min(workers), signal.SIGKILL)
        cleared, unscreened = (event["data"] for _, event in daemon.events(1, b"call.unscreened."))
        assert (cleared["call_id"], unscreened["reason"]) == (unscreened["call_id"], "worker")
        assert len(children(pid) - workers) == 1

        write_config(
            tmp_path,
            workers=2,
            topics={"fraud": {"enabled": False}, "box": {"keywords": ["cancel"]}},
        )
        daemon.process.send_signal(signal.SIGHUP)
        daemon.logged("reloaded")
        for link, _ in calls:  # the call that was lost is still read, so that its PBX is not hurt
            link.sendall(b"".join(audio_frames(quiet(60))))
            link.close()
        for name in [*TOPICS] * 2:
            daemon.play(speech[name])
        events = daemon.events(7)
        assert not data_of(events, "call.ended", unscreened["call_id"])
        fresh = [e for e in events if e[1]["data"]["call_id"] not in dict(calls).values()]
        assert [topic for _, topic in topics_of(fresh)] == sorted(
            ["box", "cancellation", "delivery"] * 2
        )

        workers = children(pid)
        daemon.process.kill()
        until(lambda: not any(Path(f"/proc/{each}/fd/2").exists() for each in workers))


def test_draining_lets_calls_end_and_a_signal_to_the_group_hurts_no_worker(tmp_path, speech):
    config = write_config(tmp_path, workers=2, drain="1m", http={"listen": "127.0.0.1:0"})
    with running(config, process_group=0) as daemon:
        link, _ = daemon.dial()
        daemon.events(1, b"call.started.")
        os.killpg(daemon.process.pid, signal.SIGTERM)
        until(lambda: daemon.get("healthz")[0] == 503)
        time.sleep(0.5)
        with link:
            link.sendall(b"".join(audio_frames(speech["leaving"])))
        events = daemon.events(1)
        assert daemon.process.wait(30) == 0
    assert [alert["topic"] for alert in alerts_of(events)] == ["cancellation"]
    assert events[-1][1]["data"]["reason"] == "hangup"
