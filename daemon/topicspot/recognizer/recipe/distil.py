"""Trains the student to give the teacher's features and the corpus's phonemes."""

import logging
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from topicspot.recognizer.recipe.batches import Batch, Batches
from topicspot.recognizer.recipe.muon import Muon
from topicspot.recognizer.recipe.student import Student
from topicspot.recognizer.recipe.whisper import fast_dtype, save_weights

log = logging.getLogger(__name__)
_ROWS, _PARTS = 10, 4  # a step is made of parts that are small enough for the processor's cache
_IMITATION_WEIGHT = 4.0
_WARM_UP_STEPS = 60
_SAVE_SECONDS = 120


def _losses(logits: Tensor, imitation: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    scores = logits.float().log_softmax(-1).transpose(0, 1)
    sizes = torch.full_like(batch.lengths, len(scores))
    ctc = functional.ctc_loss(
        scores, batch.phones, sizes, batch.lengths, reduction="sum", zero_infinity=True
    )
    # What is constant over a piece is the voice and the microphone, which need not be learnt.
    error = imitation.float() - batch.features
    error = (error - error.mean(1, keepdim=True)).square().mean((1, 2))
    return ctc / (scores.shape[1] * len(scores) / 4), (error * (batch.lengths > 0)).mean()


def distil(
    student: Student,
    batches: Batches,
    checkpoint: Path,
    minutes: float,
    peak_rate: float,
) -> None:
    """Train for `minutes`, saving as it goes.

    The learning rate holds for the first third of the schedule and then falls to nothing.
    """
    dtype = fast_dtype()
    inner = [student.conv2, student.halve, student.layers]
    matrices = [p for module in inner for p in module.parameters() if p.ndim == 2]
    others = [p for p in student.parameters() if all(p is not matrix for matrix in matrices)]
    muon = Muon(matrices, dtype)
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True)
    began = saved = time.monotonic()
    step, recent = 0, []
    while (elapsed := (time.monotonic() - began) / (60 * minutes)) < 1:
        step += 1
        rate = peak_rate * min(step / _WARM_UP_STEPS, 1) * min(1.5 * (1 - elapsed), 1)
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            for _ in range(_PARTS):
                batch = batches.draw(_ROWS)
                logits, imitation = student(batch.mel, batch.positions, batch.mask.to(dtype))
                ctc, error = _losses(logits, imitation, batch)
                torch.autograd.backward(ctc + _IMITATION_WEIGHT * error)
                recent.append((ctc.item(), error.item()))
        torch.nn.utils.clip_grad_norm_(student.parameters(), 10)
        muon.step(rate)
        adam.param_groups[0]["lr"] = rate
        adam.step()
        student.zero_grad()
        if time.monotonic() - saved > _SAVE_SECONDS:
            save_weights(checkpoint, student=student)
            means = torch.tensor(recent).mean(0).tolist()
            log.info(
                "step %d, %.3f of the schedule: CTC %.3f, imitation %.3f", step, elapsed, *means
            )
            saved, recent = time.monotonic(), []
    save_weights(checkpoint, student=student)
