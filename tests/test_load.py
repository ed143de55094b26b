import numpy as np
import pytest

from topicspot.audio import RATE
from topicspot.runtime.engine import Engine
from topicspot.runtime.load import Load


def test_new_calls_are_refused_before_the_core_is_full(pipeline):
    engine = Engine(pipeline, 1000)
    engine.load.note_work({"all": 110}, audio=1000)  # a ninth of a core for each call
    calls = [engine.open_call(str(n), {}) for n in range(10)]
    assert [leg.call.screened for leg in calls] == [True] * 8 + [False] * 2
    assert engine.tick()[-1].data["reason"] == "overload"
    calls[0].end("hangup")
    engine.tick()
    assert engine.open_call("later", {}).call.screened


def test_lag_refuses_calls_but_a_peer_ahead_of_real_time_is_no_lag(pipeline):
    engine = Engine(pipeline, 1000)
    engine.open_call("fast", {}).feed(np.zeros((500 * RATE, 1), np.float32))
    engine.tick()
    assert engine.hurried
    assert engine.open_call("next", {}).call.screened
    engine.load.lag = 5
    assert not engine.open_call("too late", {}).call.screened


def test_the_overhead_of_a_quiet_night_does_not_refuse_the_mornings_calls():
    load = Load()
    for _ in range(50_000):
        load.note_work({"all": 0.001}, audio=0.2)
    assert load.share(1) == pytest.approx(0.005)
    assert load.has_room_for(1000)
