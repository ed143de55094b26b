"""What the console page draws. Its size does not grow with the number of calls."""

import heapq
from typing import Any

import numpy as np

from topicspot.runtime.lane import Progress
from topicspot.runtime.status import Status

CHANNELS_SHOWN = 12
_TOPICS_DRAWN = 3


def _channel(progress: Progress, channel: int) -> dict[str, Any]:
    call, (pipeline, history) = progress.call, progress.watch(channel)
    times = [round(time, 1) for time, _ in history]
    scores = np.array([row for _, row in history]).reshape(len(times), len(pipeline.model.topics))
    best = sorted(pipeline.rules, key=lambda topic: -scores[:, topic].max(initial=0))
    return {
        "name": f"{call.call_id} / {channel}" if call.n_channels > 1 else call.call_id,
        "metadata": call.facts(channel),
        "firing": progress.firing(channel),
        "times": times,
        "scores": {
            pipeline.model.topics[t]: scores[:, t].round(3).tolist() for t in best[:_TOPICS_DRAWN]
        },
    }


def view(status: Status, search: str) -> dict[str, Any]:
    """Channels with a raised alert come first, then the oldest."""
    pipeline, peaks = status.engine.pipeline, list(status.recent_peaks)
    found = [
        (each, channel)
        for each in status.engine.progress()
        if search.casefold()
        in " ".join([each.call.call_id, *each.call.facts().values()]).casefold()
        for channel in range(each.call.n_channels)
    ]
    shown = heapq.nsmallest(CHANNELS_SHOWN, found, key=lambda pair: not pair[0].firing(pair[1]))
    topics = []
    for topic, rule in pipeline.rules.items():
        name = pipeline.model.topics[topic]
        reached = np.bincount([int(100 * each.get(name, 0)) for each in peaks], minlength=100)
        topics.append(
            {
                "name": name,
                "threshold": rule.threshold,
                "flagged": sum(each.get(name, 0) >= rule.threshold for each in peaks),
                "flagged_by_percent": reached[::-1].cumsum()[::-1].tolist(),
            }
        )
    return {
        "problems": status.problems(),
        "open_calls": len(status.engine),
        "load": status.engine.share,
        "lag": status.engine.load.lag,
        "alerts_raised": sum(list(status.alerts.values())),
        "unscreened": status.calls["unscreened"],
        "matching": len(found),
        "channels": [_channel(*pair) for pair in shown],
        "alerts": list(status.recent_alerts),
        "recent_calls": len(peaks),
        "topics": topics,
    }
