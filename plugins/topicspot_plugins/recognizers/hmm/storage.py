"""Writes and reads the model file."""

from pathlib import Path
from typing import Any

import numpy as np

from topicspot.archive import Archive, Format
from topicspot.arrays import Floats
from topicspot.recognizer.language import Dictionary, English, Language
from topicspot_plugins.recognizers.hmm.features import N_SPLICED
from topicspot_plugins.recognizers.hmm.gaussians import Mixtures
from topicspot_plugins.recognizers.hmm.model import N_STATES, Clusters, Model, Weights

MODEL_FILE, PROFILE_FILE = "hmm.npz", "profile.npz"
FORMAT = Format("topicspot hmm", 1, "train-hmm")
MOST_PHONES = 255  # with silence, they must fit in a byte
MOST_DENSITIES = 3000


def _rounded(values: Floats, steps: int) -> Floats:
    """Features have about unit variance, so fixed steps lose little and compress well."""
    return (np.round(values * steps) / steps).astype(np.float16)


def save_model(model: Model, path: Path) -> None:
    mixtures, language = model.mixtures, model.language
    header: dict[str, Any] = {"weights": model.weights._asdict()}
    if isinstance(language, Dictionary):
        words = {"entries": language.entries, "counts": language.counts}
        header["dictionary"] = {"phones": language.phones, **words}
    rows, columns = np.tril_indices(mixtures.means.shape[-1])
    roots = mixtures.roots[..., rows, columns]
    arrays: dict[str, Any] = {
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
    FORMAT.save(path, header, arrays)


def _language(stored: dict[str, Any] | None) -> Language:
    if stored is None:
        return English()
    phones, entries = tuple(map(str, stored["phones"])), stored["entries"]
    used = {phone for word in entries.values() for phone in word}
    if not all(entries.values()) or not used <= set(range(1, min(len(phones), MOST_PHONES + 1))):
        raise ValueError("unknown phonemes")
    return Dictionary(phones, entries, {word: int(n) for word, n in stored["counts"].items()})


def _model(stored: Archive) -> Model:
    header, array = stored.header, stored.array
    language = _language(header.get("dictionary"))
    n_phones, (*shape, size) = len(language.phones), stored.arrays["means"].shape
    (_, n_densities), (rows, columns) = shape, np.tril_indices(size)
    roots = np.zeros((*shape, size, size), np.float32)
    roots[..., rows, columns] = array("roots", *shape, len(rows))
    densities = array("densities", n_phones, N_STATES, n_phones, above=-1).astype(np.int32)
    if not densities.max() < n_densities <= MOST_DENSITIES or roots[..., rows, rows].min() <= 0:
        raise ValueError("impossible densities")
    clusters = None
    if "cluster_weights" in stored.arrays:
        count = len(stored.arrays["cluster_weights"])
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
    with FORMAT.open(path) as stored:
        return _model(stored), stored.digest[:16]
