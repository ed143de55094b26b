"""The train and large extras. Run with `pytest -m extras`; they download whisper-small."""

from pathlib import Path

import numpy as np
import pytest

from conftest import json_lines, topicspot, write_wav
from test_engine import events_of, raised
from topicspot.audio.audiosocket import pcm_of
from topicspot.recognizer.base import load_recognizer
from topicspot.runtime.opinion import Reviewer

pytestmark = pytest.mark.extras
CHECKPOINT = Path(__file__).parent.parent / "checkpoints" / "student.safetensors"


def phones_of(path, recognizer):
    (line,) = json_lines(topicspot("phones", path, "--recognizer", recognizer, "--json"))
    return " ".join(phone["phone"] for phone in line["phones"])


def test_large_hears_and_confirms(pipeline, speech, tmp_path):
    assert "k ae n s" in phones_of(write_wav(tmp_path / "a.wav", speech["leaving"]), "large")
    reviewer = Reviewer(load_recognizer("large"), 120)
    assert [a["confirmed"] for a in raised(events_of(pipeline, [speech["leaving"]], reviewer))] == [
        True
    ]


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_steps_as_torchs_does(shape):
    import torch

    from topicspot.recognizer.recipe.muon import Muon

    torch.manual_seed(0)
    ours, theirs = torch.zeros(shape), torch.zeros(shape)
    muon = Muon([ours], torch.float32)
    options = {"weight_decay": 0.02, "adjust_lr_fn": "match_rms_adamw", "ns_steps": 4}
    reference = torch.optim.Muon([theirs], 0.1, **options)
    for gradient in torch.randn(3, *shape):
        ours.grad = theirs.grad = gradient
        muon.step(0.1)
        reference.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


def test_the_checkpoint_adapts_to_unlabelled_calls(speech, tmp_path):
    (call := tmp_path / "calls" / "a.sln").parent.mkdir()
    call.write_bytes(pcm_of(np.concatenate(list(speech.values()))))
    topicspot(
        "distil", call.parent, "-o", tmp_path / "own", "--start", CHECKPOINT, "--minutes", 0.05
    )
    assert "k ae n s" in phones_of(call, f"accurate:{tmp_path / 'own'}")
    assert (
        load_recognizer(f"accurate:{tmp_path / 'own'}").fingerprint != load_recognizer().fingerprint
    )
    kept = sorted(path.name for path in (tmp_path / "own").iterdir())
    assert kept == ["network.onnx", "profile.npz", "student.safetensors"]


def test_the_checkpoint_shrinks_once(speech, tmp_path):
    call = write_wav(tmp_path / "calls" / "a.wav", np.concatenate(list(speech.values())))
    shrink = ["distil", call.parent, "--shrink", "--minutes", 0.01, "-o", tmp_path / "small"]
    topicspot(*shrink, "--start", CHECKPOINT)
    assert load_recognizer(f"fast:{tmp_path / 'small'}").framing == load_recognizer("fast").framing
    assert (tmp_path / "small" / "network.onnx").stat().st_size < 6e6
    again = topicspot(*shrink, "--start", tmp_path / "small" / "student.safetensors", status=2)
    assert "leave out --shrink" in again.stderr
