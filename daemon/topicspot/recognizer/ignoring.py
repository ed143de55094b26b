"""Keeps the operator's own announcements out of what is heard."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio import HOP, RATE
from topicspot.audio.files import files_under, read_blocks
from topicspot.audio.pieces import CONTEXT, Piece
from topicspot.audio.prompts import LEAD, Prompts
from topicspot.errors import AudioError, TopicspotError

MOST_MINUTES = 60
_JUDGED = 100  # frames at a time


def load_prompts(paths: Sequence[Path]) -> Prompts:
    """Read files, and all the recordings in folders."""
    recordings, n_left = [], MOST_MINUTES * 60 * RATE
    for given in paths:
        if not (files := files_under(given) if given.is_dir() else [given]):
            raise TopicspotError(f"ignore: {given} holds no audio files")
        for path in files:
            blocks = []
            try:
                for block in read_blocks(path):
                    blocks.append(block.mean(1))
                    if (n_left := n_left - len(block)) < 0:
                        raise AudioError(f"with it, the prompts pass {MOST_MINUTES} minutes")
            except AudioError as error:
                raise TopicspotError(f"ignore: cannot use {path}: {error}") from None
            recordings.append(np.concatenate(blocks))
    return Prompts(recordings)


class Ignorer:
    """One channel's place in the prompts."""

    def __init__(self) -> None:
        self._offset = 1 << 40  # from the channel's frames to the prompts', in the last match

    def apply(self, prompts: Prompts, piece: Piece, rows: Floats) -> Floats:
        """Remove the phonemes where a prompt is all that is heard. Talk over a prompt is kept."""
        samples = np.pad(piece.samples, LEAD - CONTEXT * HOP, "reflect")
        n_frames = (len(samples) - 2 * LEAD) // HOP
        ignored = np.zeros(max(n_frames, 2 * len(rows)), np.bool_)
        edges = np.linspace(0, n_frames, max(n_frames // _JUDGED, 1) + 1).astype(int).tolist()
        for first, end in itertools.pairwise(edges):
            part, frame = samples[first * HOP : (end - 1) * HOP + 2 * LEAD], piece.start + first
            ignored[first:end], place = prompts.heard_in(part, frame + self._offset)
            self._offset = place - frame
        silence = (np.arange(rows.shape[1]) == 0).astype(rows.dtype)
        return np.where(ignored[: 2 * len(rows) : 2, None], silence, rows)
