"""The whole of training, from a table of speech to a folder that `hmm:FOLDER` loads."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from topicspot.audio import FRAMES_PER_SECOND
from topicspot.errors import TopicspotError
from topicspot.recognizer.language import Dictionary, English, Language
from topicspot_plugins.recognizers.hmm.dictionary import read_dictionary
from topicspot_plugins.recognizers.hmm.model import Model
from topicspot_plugins.recognizers.hmm.storage import (
    MODEL_FILE,
    PROFILE_FILE,
    load_model,
    save_model,
)
from topicspot_plugins.recognizers.hmm.training import tuning
from topicspot_plugins.recognizers.hmm.training.corpus import (
    Corpus,
    first_minutes,
    prepare,
    read_entries,
)
from topicspot_plugins.recognizers.hmm.training.steps import IMPROVEMENTS, thesis_model

log = logging.getLogger(__name__)
_TUNING_MINUTES, _JUDGING_MINUTES = 4, 15
_RARE = 20  # times that a phoneme is said


class Stage(NamedTuple):
    name: str
    model: Model
    error: float  # on held-out speech
    kept: bool


def load_corpus(
    table: Path,
    dictionary: Path | None,
    simulate_line: bool,
    skip: Callable[[str, object], None],
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[Language, Corpus]:
    """Without a dictionary, the speech is English. `skip` is told of each row that is left out."""
    language: Language = read_dictionary(dictionary) if dictionary else English()
    entries = read_entries(table, skip)
    if isinstance(language, Dictionary):
        words = (word for entry in entries for word, _ in language.pronounce(entry.text))
        language = replace(language, counts=Counter(words))
    corpus = prepare(entries, language, simulate_line, skip, on_progress)
    said = np.concatenate([utterance.script for utterance in corpus.training])
    counts = np.bincount(said, minlength=len(language.phones))
    if rare := [language.phones[at] for at in np.flatnonzero(counts < _RARE)]:
        log.warning("said under %d times, and so hardly learnt: %s", _RARE, " ".join(rare))
    minutes = [
        sum(utterance.n_frames for utterance in part) / FRAMES_PER_SECOND / 60
        for part in (corpus.training, corpus.held_out)
    ]
    log.info("%.0f minutes of speech to learn from, and %.0f held out", *minutes)
    return language, corpus


def stages(language: Language, corpus: Corpus) -> Iterator[Stage]:
    """Try each improvement on the best model so far, and keep it if the held-out error falls."""

    def judge(name: str, model: Model, bar: float) -> Stage:
        model = tuning.tune_weights(model, first_minutes(corpus.held_out, _TUNING_MINUTES))
        error = tuning.measure(model, first_minutes(corpus.held_out, _JUDGING_MINUTES)).error
        return Stage(name, model, error, error < bar)

    yield (best := judge("one Gaussian a state", thesis_model(language, corpus.training), np.inf))
    for name, improve in IMPROVEMENTS.items():
        yield (stage := judge(name, improve(best.model, corpus.training), best.error))
        best = stage if stage.kept else best


def check_output(folder: Path) -> None:
    """Fail before the training, not after it."""
    if (folder / PROFILE_FILE).exists() and not (folder / MODEL_FILE).exists():
        raise TopicspotError(f"{folder} holds another kind of recogniser; name a new folder")
    if not next(path for path in (folder, *folder.resolve().parents) if path.exists()).is_dir():
        raise TopicspotError(f"cannot make the folder {folder}: a file is in the way")


def finish(model: Model, corpus: Corpus, folder: Path) -> float:
    """Write the model and its profile, and return its error on all the held-out speech."""
    model = tuning.calibrate(model, first_minutes(corpus.held_out, _TUNING_MINUTES))
    save_model(model, folder / MODEL_FILE)
    profile = tuning.measure(load_model(folder / MODEL_FILE)[0], corpus.held_out)
    profile.save(folder / PROFILE_FILE)
    return profile.error
