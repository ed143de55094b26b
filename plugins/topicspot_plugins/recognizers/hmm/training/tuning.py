"""Measures a model on held-out speech, and chooses its decoding weights there."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from topicspot.recognizer.profile import Profile
from topicspot.recognizer.recordings import hear_whole, joined
from topicspot_plugins.recognizers.hmm.decoder import Decoder
from topicspot_plugins.recognizers.hmm.loop import build_loop
from topicspot_plugins.recognizers.hmm.model import Model, Weights
from topicspot_plugins.recognizers.hmm.spotter import Spotter
from topicspot_plugins.recognizers.hmm.training.corpus import Utterance

_STEPS = {"grammar": 1.0, "bonus": 2.0, "duration": 0.5}
_SHARPNESS_RANGE = (0.1, 2.0)


def measure(model: Model, held_out: Sequence[Utterance]) -> Profile:
    """Recognise the utterances as calls."""
    audio = ([u.samples[:, None]] for u in held_out if u.samples is not None)
    n_phones = len(model.densities)
    heard = [joined(each.channels[0], n_phones)[0] for each in hear_whole(Spotter(model), audio)]
    said = [utterance.script[utterance.script > 0] for utterance in held_out]
    return Profile.measure(list(zip(heard, said, strict=True)))


def tune_weights(model: Model, held_out: Sequence[Utterance]) -> Model:
    """Change one weight at a time while the error falls. Durations that are off stay off."""
    spotter, rows = Spotter(model), np.eye(len(model.densities), dtype=np.float32)
    scores = [spotter.score(utterance.features(model.projection)) for utterance in held_out]

    @cache
    def error(weights: Weights) -> float:
        loop, pairs = build_loop(replace(model, weights=weights)), []
        for utterance, frames in zip(held_out, scores, strict=True):
            decoder = Decoder(loop)
            decoder.feed(frames)
            nodes, bounds = decoder.path()
            said = utterance.script[utterance.script > 0]
            pairs.append((rows[loop.phone[nodes[bounds[:-1]]]], said))
        return Profile.measure(pairs).error

    best, last = model.weights, None
    while best != last:
        last = best
        for name, step in _STEPS.items():
            if name != "duration" or best.duration:
                values = getattr(best, name) + np.array([-step, step])
                allowed = [float(value) for value in values if value > 0 or name == "bonus"]
                best = min([best, *(best._replace(**{name: v}) for v in allowed)], key=error)
    return replace(model, weights=best)


def calibrate(model: Model, held_out: Sequence[Utterance]) -> Model:
    """Find the sharpness at which the best phoneme is right as often as its posterior says."""
    low, high = _SHARPNESS_RANGE
    for _ in range(6):
        middle = round(float(np.sqrt(low * high)), 3)
        model = replace(model, weights=model.weights._replace(sharpness=middle))
        profile = measure(model, held_out)
        best = profile.posteriors.argmax(1)
        excess = (profile.posteriors.max(1) - (best == profile.said))[best > 0].sum()
        low, high = (low, middle) if excess > 0 else (middle, high)
    return model
