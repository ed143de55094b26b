"""The model file: a NumPy archive of plain arrays and one JSON header. It holds no code."""

import hashlib
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from topicspot.arrays import Floats
from topicspot.errors import TopicspotError
from topicspot.output import replacing
from topicspot.recognizer.language import Dictionary, English, Language
from topicspot_plugins.recognizers.hmm.features import N_SPLICED
from topicspot_plugins.recognizers.hmm.gaussians import Mixtures
from topicspot_plugins.recognizers.hmm.model import N_STATES, Clusters, Model, Weights

MODEL_FILE, PROFILE_FILE = "hmm.npz", "profile.npz"
FORMAT, VERSION = "topicspot hmm", 1
MOST_PHONES = 255  # with silence, they must fit in a byte
MOST_DENSITIES = 3000
_MAX_BYTES = 1 << 30


def _rounded(values: Floats, steps: int) -> Floats:
    """Features have about unit variance, so fixed steps lose little and compress well."""
    return (np.round(values * steps) / steps).astype(np.float16)


def save_model(model: Model, path: Path) -> None:
    mixtures, language = model.mixtures, model.language
    header = {"format": FORMAT, "version": VERSION, "weights": model.weights._asdict()}
    if isinstance(language, Dictionary):
        words = {"entries": language.entries, "counts": language.counts}
        header["dictionary"] = {"phones": language.phones, **words}
    rows, columns = np.tril_indices(mixtures.means.shape[-1])
    roots = mixtures.roots[..., rows, columns]
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "projection": model.projection,
        "mixture_weights": mixtures.weights,
        "means": mixtures.means.astype(np.float16),
        "roots": np.where(rows == columns, roots.astype(np.float16), _rounded(roots, 128)),
        "densities": model.densities,
        "moves": model.moves,
        "grammar": model.grammar,
        "durations": model.durations,
    }
    if model.clusters:
        arrays["cluster_weights"] = model.clusters.weights.astype(np.float16)
        arrays["cluster_shifts"] = _rounded(model.clusters.shifts, 32)
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _language(stored: dict[str, Any] | None) -> Language:
    if stored is None:
        return English()
    phones, entries = tuple(map(str, stored["phones"])), stored["entries"]
    used = {phone for word in entries.values() for phone in word}
    if not all(entries.values()) or not used <= set(range(1, min(len(phones), MOST_PHONES + 1))):
        raise ValueError("unknown phonemes")
    return Dictionary(phones, entries, {word: int(n) for word, n in stored["counts"].items()})


def _model(stored: Any) -> Model:
    header = json.loads(stored["header"].tobytes())
    if header["format"] != FORMAT:
        raise ValueError("another format")
    if header["version"] != VERSION:
        raise TopicspotError(
            f"its format is version {header['version']}, and this topicspot reads {VERSION}; "
            "train it again"
        )

    def array(name: str, *shape: int, above: float = -np.inf) -> Any:
        """The compiled code checks no bounds, so every shape is checked here."""
        values = stored[name].astype(np.float32, order="C")
        if values.shape != shape or not (np.isfinite(values) & (values > above)).all():
            raise ValueError(f"{name} does not fit")
        return values

    language = _language(header.get("dictionary"))
    n_phones, (*shape, size) = len(language.phones), stored["means"].shape
    (_, n_densities), (rows, columns) = shape, np.tril_indices(size)
    roots = np.zeros((*shape, size, size), np.float32)
    roots[..., rows, columns] = array("roots", *shape, len(rows))
    densities = array("densities", n_phones, N_STATES, n_phones, above=-1).astype(np.int32)
    if not densities.max() < n_densities <= MOST_DENSITIES or roots[..., rows, rows].min() <= 0:
        raise ValueError("impossible densities")
    clusters = None
    if "cluster_weights" in stored:
        count = len(stored["cluster_weights"])
        weights = array("cluster_weights", count, *shape, above=0)
        clusters = Clusters(weights, array("cluster_shifts", count, *shape, size))
    return Model(
        language,
        array("projection", N_SPLICED, size),
        Mixtures(array("mixture_weights", *shape, above=0), array("means", *shape, size), roots),
        densities,
        array("moves", n_phones, N_STATES, 3),
        array("grammar", n_phones, n_phones, above=0),
        array("durations", n_phones, 2, above=0),
        Weights(**{name: float(value) for name, value in header["weights"].items()}),
        clusters,
    )


def load_model(path: Path) -> tuple[Model, str]:
    """Return the model and its fingerprint."""
    try:
        content = path.read_bytes()
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as stored:
            assert stored.zip is not None
            if sum(member.file_size for member in stored.zip.infolist()) > _MAX_BYTES:
                raise TopicspotError("it unpacks to over 1 GB")
            return _model(stored), hashlib.sha256(content).hexdigest()[:16]
    except OSError as error:
        cause = error.strerror or str(error)
    except TopicspotError as error:
        cause = str(error)
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError, AttributeError):
        cause = "it is damaged, or was not written by topicspot train-hmm"
    raise TopicspotError(f"cannot load {path}: {cause}")
