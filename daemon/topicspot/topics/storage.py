"""The topic model file: a NumPy archive of plain arrays and one JSON header. It holds no code."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from topicspot.errors import TopicspotError
from topicspot.output import replacing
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
FORMAT, VERSION = "topicspot topic model", 1
_MAX_BYTES = 2 << 30


def save_model(model: TopicModel, path: Path) -> None:
    features, scorer, calibration = model.features, model.scorer, model.calibration
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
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
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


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


def _model(stored: Any) -> TopicModel:
    header = json.loads(stored["header"].tobytes())
    if header["format"] != FORMAT:
        raise ValueError("another format")
    if header["version"] != VERSION:
        raise TopicspotError(
            f"its format is version {header['version']}, and this topicspot reads {VERSION}; "
            "upgrade topicspot"
        )
    features, topics = _features(header), tuple(map(str, header["topics"]))
    lexicon = stored["lexicon"].cumsum(dtype=np.int64)

    def array(name: str, *shape: int) -> Any:
        """The compiled code checks no bounds, so every shape is checked here."""
        values = stored[name].astype(np.float32, order="C")
        if values.shape != shape or not np.isfinite(values).all():
            raise ValueError(f"{name} does not fit")
        return values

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
    return TopicModel(topics, header["method"], features, lexicon, scorer, half_lives, calibration)


def load_model(path: Path) -> TopicModel:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            assert stored.zip is not None
            if sum(member.file_size for member in stored.zip.infolist()) > _MAX_BYTES:
                raise TopicspotError("it unpacks to over 2 GB")
            model = _model(stored)
            file.seek(0)
            return replace(model, digest=hashlib.file_digest(file, "sha256").hexdigest())
    except OSError as error:
        cause = error.strerror or str(error)
    except TopicspotError as error:
        cause = str(error)
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError, AttributeError):
        cause = "it is damaged, or was not written by topicspot train"
    raise TopicspotError(f"cannot use the model {path}: {cause}")
