"""The whole recipe, from a corpus to a folder that `accurate:FOLDER` loads."""

import logging
import random
import shutil
from pathlib import Path

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio.files import files_under, read_blocks
from topicspot.errors import AudioError, TopicspotError
from topicspot.recognizer.network import NETWORK_FILE, PROFILE_FILE, SHIPPED, Network
from topicspot.recognizer.recipe.batches import Batches, Shard
from topicspot.recognizer.recipe.distil import distil
from topicspot.recognizer.recipe.export import export
from topicspot.recognizer.recipe.label import label_shard, train_head
from topicspot.recognizer.recipe.line import Line
from topicspot.recognizer.recipe.measure import measure
from topicspot.recognizer.recipe.prepare import fit_projection, write_shard
from topicspot.recognizer.recipe.prune import prune
from topicspot.recognizer.recipe.student import FAST, Student
from topicspot.recognizer.recipe.teacher import TEACHER_FILE, Head, Projection
from topicspot.recognizer.recipe.whisper import load_weights, save_weights
from topicspot.tables import beside, read_table

log = logging.getLogger(__name__)
CHECKPOINT_FILE = "student.safetensors"
_SHARD_BYTES = 20 << 20  # of audio files
_HELD_OUT_SHARDS = 4
_FIRST_RATE, _ADAPTING_RATE = 6e-4, 1e-4

Row = tuple[Path, str]


def _read_corpus(corpus: Path) -> list[Row]:
    if corpus.is_dir():
        rows = [(path, "") for path in files_under(corpus)]
    else:
        try:
            table = list(read_table(corpus, ("path", "text", "sentence")))
        except TopicspotError as error:
            raise TopicspotError(f"cannot use {corpus}: {error}") from None
        if wrong := next((row for row in table if row.problem), None):
            raise TopicspotError(f"{corpus}, line {wrong.line}: {wrong.problem}")
        rows = [(beside(corpus, row.cells[0]), row.cells[1] or row.cells[2]) for row in table]
    if missing := [path for path, _ in rows if not path.is_file()]:
        raise TopicspotError(f"{corpus} names {len(missing)} missing files, such as {missing[0]}")
    random.Random(0).shuffle(rows)
    return rows


def _prepare(rows: list[Row], work: Path, projection: Projection) -> list[Path]:
    """Write the shards that are not there yet, and return them all."""
    places = np.cumsum([path.stat().st_size for path, _ in rows]) // _SHARD_BYTES
    for place in np.unique(places).tolist():
        if not (shard := work / f"shard-{place:04}.npz").exists():
            log.info("the teacher is hearing part %d of %d", place + 1, places[-1] + 1)
            write_shard(
                shard, [rows[at] for at in np.flatnonzero(places == place)], projection, place
            )
    return sorted(work.glob("*.npz"))


def _sounds(folder: Path | None) -> list[Floats]:
    sounds = []
    for path in files_under(folder) if folder else ():
        try:
            sounds.append(np.concatenate(list(read_blocks(path)))[:, 0])
        except AudioError as error:
            log.warning("skipped %s: %s", path, error)
    return sounds


def run_recipe(
    corpus: Path,
    output: Path,
    work: Path,
    start: Path | None,
    sounds: Path | None,
    minutes: float,
    rate: float | None,
    shrink: bool,
) -> None:
    """With `start`, the shipped teacher labels the corpus. Without, a new one is fitted to it."""
    if missing := [tool for tool in ("ffmpeg", "sox") if not shutil.which(tool)]:
        raise TopicspotError(f"install {' and '.join(missing)}, for the telephone codecs")
    rows = _read_corpus(corpus)
    if not start and sum(bool(text) for _, text in rows) < 1000:
        raise TopicspotError("a new network needs 1,000 recordings with text; or give --start")
    student = Student.load(start) if start else Student.from_whisper()
    if shrink and student.stride == FAST.stride:
        raise TopicspotError(f"{start} is as small as a network gets; leave out --shrink")
    for folder in (output, work):
        folder.mkdir(parents=True, exist_ok=True)
    projection, head = Projection(), Head()
    if start:
        load_weights(SHIPPED / TEACHER_FILE, projection=projection, head=head)
    else:
        projection = fit_projection(rows[:200])
    shards = _prepare(rows, work, projection)
    # A small corpus is all needed for training, and the shipped profile then stands in.
    n_held = _HELD_OUT_SHARDS if len(shards) >= 5 * _HELD_OUT_SHARDS else 0
    if not start:
        head = train_head(shards[n_held:])
        save_weights(output / TEACHER_FILE, projection=projection, head=head)
    for shard in shards:
        np.save(shard.with_suffix(".labels.npy"), label_shard(shard, head))
    line = Line(np.random.default_rng(), _sounds(sounds))
    batches = Batches([Shard.load(shard) for shard in shards[n_held:]], line)
    rate = rate or (_ADAPTING_RATE if start and not shrink else _FIRST_RATE)
    if shrink:
        student = prune(student, FAST, batches.draw(150))
    distil(student, batches, output / CHECKPOINT_FILE, minutes, rate)
    export(student, batches.draw(100), output / NETWORK_FILE)
    if n_held:
        measure(Network("new", output), shards[:n_held], line).save(output / PROFILE_FILE)
    else:
        alike = SHIPPED / "fast" if student.stride == FAST.stride else SHIPPED
        shutil.copyfile(alike / PROFILE_FILE, output / PROFILE_FILE)
