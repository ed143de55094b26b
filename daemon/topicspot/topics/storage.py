"""Writes and reads the topic model file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from topicspot.archive import Archive, Format
from topicspot.errors import TopicspotError
from topicspot.recognizer.base import load_recognizer
from topicspot.recognizer.language import language_of
from topicspot.topics.calibration import Calibration, Tail
from topicspot.topics.counting import Features
from topicspot.topics.keystrings import LONGEST
from topicspot.topics.methods import KEYWORDS, Counting
from topicspot.topics.model import TopicModel
from topicspot.topics.scorers import Blend, DistanceScorer, KeywordScorer, LinearScorer
from topicspot.topics.tokens import Search

BUNDLED_MODEL = Path(__file__).parent / "data" / "helpline.model"
BUNDLED_FAST_MODEL = BUNDLED_MODEL.with_stem("helpline-fast")
FORMAT = Format("topicspot topic model", 1, "train")


def save_model(model: TopicModel, path: Path) -> None:
    features, scorer, calibration = model.features, model.scorer, model.calibration
    header: dict[str, Any] = {
        "topics": model.topics,
        "method": model.method,
        "recognizer": model.recognizer.name,
        "fingerprint": model.recognizer.fingerprint,
        "counting": asdict(features.counting),
        "half_lives": model.half_lives,
        "slope": calibration.slope,
        "midpoint": calibration.midpoint,
        "tails": [{"hours": t.hours, "peaks": t.peaks.tolist()} for t in calibration.tails],
    }
    arrays = {"lexicon": np.diff(model.lexicon, prepend=0), "weights": scorer.weights}
    if features.counting.words:
        header |= {
            "vocabulary": features.vocabulary.fingerprint,
            "added_words": features.added_words,
            "boosts": features.boosts,
            "search": features.search._asdict(),
        }
    if isinstance(scorer, LinearScorer):
        header["blend"] = scorer.blend._asdict()
        arrays |= {
            "weights": scorer.weights.astype(np.float16),
            "meaning_weights": scorer.meaning_weights,
            "bias": scorer.bias,
            "rarity": scorer.rarity.astype(np.float16),
        }
    FORMAT.save(path, header, arrays)


def _features(header: dict[str, Any]) -> Features:
    recognizer = load_recognizer(header["recognizer"])
    retrain = "so its scores would be wrong; train it again from its examples"
    if recognizer.fingerprint != header["fingerprint"]:
        raise TopicspotError(
            f"it was trained with another version of the recogniser {recognizer.name!r} "
            f"({header['fingerprint']}, not {recognizer.fingerprint}), {retrain}"
        )
    counting = Counting(**header["counting"])
    if not (1 <= counting.shortest <= counting.longest <= LONGEST and counting.floor > 0):
        raise ValueError("impossible keystrings")
    if not counting.words:
        return Features(counting, recognizer, {})
    if language_of(recognizer).vocabulary.fingerprint != header["vocabulary"]:
        raise TopicspotError(f"it was trained with another vocabulary, {retrain}")
    added = header["added_words"]
    if not all(p and min(p) > 0 and max(p) < len(recognizer.phones) for p in added.values()):
        raise ValueError("unknown phonemes")
    return Features(counting, recognizer, added, Search(**header["search"]), header["boosts"])


def _model(stored: Archive) -> TopicModel:
    header, array = stored.header, stored.array
    features, topics = _features(header), tuple(map(str, header["topics"]))
    lexicon = stored.arrays["lexicon"].cumsum(dtype=np.int64)
    weights = array("weights", len(lexicon), len(topics))
    scorer: LinearScorer | DistanceScorer | KeywordScorer = DistanceScorer(weights)
    if header["method"] == KEYWORDS:
        scorer = KeywordScorer(weights)
    elif features.counting.words:
        meanings = features.vocabulary.meanings
        scorer = LinearScorer(
            weights,
            array("meaning_weights", meanings.shape[1], len(topics)),
            array("bias", len(topics)),
            array("rarity", len(lexicon) + 1),
            meanings,
            Blend(**header["blend"]),
        )
    tails = tuple(Tail(np.array(tail["peaks"]), tail["hours"]) for tail in header["tails"])
    calibration = Calibration(header["slope"], header["midpoint"], tails)
    half_lives = tuple(header["half_lives"])
    return TopicModel(
        topics, header["method"], features, lexicon, scorer, half_lives, calibration, stored.digest
    )


def load_model(path: Path) -> TopicModel:
    with FORMAT.open(path) as stored:
        return _model(stored)
