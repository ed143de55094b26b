"""Gives each 20 ms of a corpus its phoneme label, from the text or else from the teacher."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from topicspot.arrays import Floats, Ints
from topicspot.recognizer.english.pronounce import pronounce
from topicspot.recognizer.recipe.teacher import Head
from topicspot.recognizer.recipe.whisper import fast_dtype

_WORST_FIT = 3.0  # nats a phoneme; a text that fits worse than this is not what was said


def _utterances(shard: Path) -> Iterator[tuple[Tensor, Ints]]:
    with np.load(shard) as stored:
        pieces = np.split(stored["features"], stored["ends"][:-1])
        for features, text in zip(pieces, stored["texts"], strict=True):
            phones = [phone for _, word in pronounce(str(text)) for phone in word]
            yield torch.from_numpy(features), np.array(phones, np.int64)


def train_head(shards: Sequence[Path], steps: int = 3500) -> Head:
    """Fit the teacher's head by CTC to the utterances that have text."""
    torch.manual_seed(0)
    # CTC's cost grows with the square of the length, so the longest utterances are left out.
    examples = [pair for shard in shards for pair in _utterances(shard) if 0 < len(pair[1]) < 110]
    head = Head()
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps, pct_start=0.05)
    for _ in range(steps):
        batch = [examples[index] for index in torch.randint(len(examples), (6,))]
        joined = torch.cat([features for features, _ in batch])
        # Few distinct shapes keep torch's cache of matrix kernels small.
        joined = functional.pad(joined, (0, 0, 0, -len(joined) % 128))
        with torch.autocast("cpu", enabled=fast_dtype() == torch.bfloat16):
            logits = head(joined[None].float())[0]
        sizes = [2 * len(features) for features, _ in batch]
        scores = logits.float().log_softmax(-1)[: sum(sizes)].split(sizes)
        loss = functional.ctc_loss(
            torch.nn.utils.rnn.pad_sequence(list(scores)),
            torch.from_numpy(np.concatenate([phones for _, phones in batch])),
            torch.tensor(sizes),
            torch.tensor([len(phones) for _, phones in batch]),
            zero_infinity=True,
        )
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1)
        optimiser.step()
        schedule.step()
    return head.eval()


@numba.njit(cache=True)
def _align(scores: Floats, phones: Ints) -> tuple[Ints, float]:
    """Return the best CTC path through `phones`, one label a frame, and its log probability."""
    states = np.zeros(2 * len(phones) + 1, np.int64)
    states[1::2] = phones
    best = np.full((len(scores) + 1, len(states)), -np.inf)
    best[0, 0] = 0
    moves = np.zeros((len(scores), len(states)), np.int8)
    for t in range(len(scores)):
        for s in range(len(states)):
            for move in range(1, min(s, 2) + 1):
                allowed = move == 1 or states[s] != states[s - 2]
                if allowed and best[t, s - move] > best[t, s - moves[t, s]]:
                    moves[t, s] = move
            best[t + 1, s] = best[t, s - moves[t, s]] + scores[t, states[s]]
    state = len(states) - 2 + np.argmax(best[-1, -2:])
    total = best[-1, state]
    path = np.zeros(len(scores), np.int64)
    for t in range(len(scores) - 1, -1, -1):
        path[t] = states[state]
        state -= moves[t, state]
    return path, total


@torch.no_grad()
def label_shard(shard: Path, head: Head) -> Ints:
    """Return one label for each 20 ms: a phoneme where it starts, and 0 elsewhere."""
    labels = []
    for features, phones in _utterances(shard):
        scores = head(features[None].float())[0].log_softmax(-1).numpy()
        path = scores.argmax(1)
        if len(phones):
            forced, total = _align(scores, phones)
            if scores.max(1).sum() - total < _WORST_FIT * len(phones):
                path = forced
        labels.append(np.where(np.diff(path, prepend=0) != 0, path, 0))
    return np.concatenate(labels).astype(np.int8)
