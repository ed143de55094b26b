import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from conftest import json_lines, quiet, topicspot, write_wav
from topicspot.errors import TopicspotError
from topicspot.keywords.entries import CELL, Channel, Entry, Stamp, make_entries, quantise
from topicspot.keywords.index import Index, Writer
from topicspot.keywords.scanning import load_hmm
from topicspot.keywords.search import search, search_by_symbols
from topicspot.keywords.terms import read_term
from topicspot.recognizer.base import Heard


def update(path, *recordings):
    with Writer(path) as writer:
        lacking = writer.lacking(list(map(str, recordings)))
        for entry in make_entries(writer.recognizer, lacking):
            writer.add(entry)
    return lacking


def find(path, text):
    with Index(path) as index:
        return [f for f in search(index, read_term(text, index.recognizer), 10) if f.score > 0.5]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, speech):
    folder = tmp_path_factory.mktemp("search")
    calls = [write_wav(folder / "calls" / f"{name}.wav", each) for name, each in speech.items()]
    update(folder / "index", *calls)
    return folder


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copy(folder / "index", tmp_path / "index")


def test_the_commands_find_a_phrase_with_its_channel_and_time(speech, tmp_path):
    late = np.concatenate([quiet(30), speech["leaving"]])
    write_wav(tmp_path / "calls" / "a.wav", np.stack([quiet(len(late) / 8000, 1), late], 1))
    write_wav(tmp_path / "calls" / "silent.wav", quiet(1))
    (tmp_path / "calls" / "bad.wav").write_text("not audio")
    done = topicspot("index", "./calls", "-o", "new/index", cwd=tmp_path, status=1)
    assert "bad.wav" in done.stderr
    assert (tmp_path / "new" / "index").stat().st_mode & 0o077 == 0
    done = topicspot("search", "new/index", "cancel my contract", "--json", cwd=tmp_path)
    best = json_lines(done)[0]
    assert list(best) == ["path", "channel", "start", "end", "score"]
    assert (best["path"], best["channel"]) == ("./calls/a.wav", 1)
    assert 33 < best["start"] < best["end"] < best["start"] + 2 < 39
    assert 0.5 < best["score"] < 1


def test_the_strength_command_goes_on_after_a_bad_term():
    (line,) = json_lines(topicspot("strength", "?", "refund", "--json", status=1))
    assert (line["term"], line["phones"]) == ("refund", "r ih f ah n d")
    assert 0.5 < line["strength"] < 1


@pytest.mark.parametrize(
    ("text", "name"), [("tracking", "late-parcel"), ("children", "small-talk")]
)
def test_every_method_finds_the_same_place(folder, text, name):
    with Index(folder / "index") as index:
        term = read_term(text, index.recognizer)
        lists = [search(index, term, 5), *(search_by_symbols(index, term, 5, v) for v in (0, 1))]
    for found in lists:
        assert found[0].path.endswith(f"{name}.wav")
        assert found[0].end == pytest.approx(lists[0][0].end, abs=0.3)
        assert [f.score for f in found] == sorted((f.score for f in found), reverse=True)
    assert not find(folder / "index", "chargeback")


def test_only_new_and_changed_files_are_added_and_lost_ones_pruned(speech, tmp_path):
    path, a = tmp_path / "index", write_wav(tmp_path / "a.wav", speech["leaving"])
    assert update(path, a, f"{tmp_path}/./a.wav") == [str(a)]
    b = write_wav(tmp_path / "b.wav", speech["late-parcel"]).rename(tmp_path / os.fsdecode(b"\xff"))
    assert update(path, a, b) == [str(b)]
    with Index(path) as before:
        write_wav(a, speech["small-talk"])
        assert update(path, a, b) == [str(a)]
        assert not search(before, read_term("cancel my contract", before.recognizer), 5)
    assert not find(path, "contract")
    assert [f.path for text in ("children", "monday") for f in find(path, text)] == [str(a), str(b)]
    b.unlink()
    with Writer(path) as writer:
        assert writer.prune() == 1
    assert not find(path, "monday")
    assert b"/\xff" not in path.read_bytes()


@pytest.mark.parametrize("seed", range(6))
def test_any_rows_come_back_as_they_were_stored(tmp_path, seed):
    rng, stored = np.random.default_rng(seed), []
    with Writer(tmp_path / "index") as writer:
        for at, size in enumerate(rng.permutation([0, 1, 16, 255, 256, 257, rng.integers(900)])):
            rows = rng.dirichlet(np.full(40, 0.02), size).astype(np.float32)
            starts = rng.choice([2, 8, 300, 70_000], size).cumsum()
            times = np.stack([starts, starts + rng.integers(1, 50, size)], 1) / 100
            channel = Channel.of([Heard(rows, times, 0.0, True)], 40)
            writer.add(Entry(str(at), Stamp(bytes([at]), 0, 0), 1.0, [channel]))
            stored.append((rows, times))
    rows, times = map(np.concatenate, zip(*stored, strict=True))
    with Index(tmp_path / "index") as index:
        asked = rng.random(len(index.symbols)) < 0.6
        places, read_rows, read_times = index.read(np.flatnonzero(asked))
    chosen = asked[index.symbols > 0]
    np.testing.assert_array_equal(index.symbols[places], quantise(rows)[chosen])
    np.testing.assert_allclose(read_times, times[chosen])
    np.testing.assert_allclose(read_rows, rows[chosen], rtol=0.14, atol=0.07)


@pytest.mark.parametrize("seed", range(4))
def test_the_blocked_scan_equals_plain_viterbi(recognizer, seed):
    rng, hmm = np.random.default_rng(seed), load_hmm(recognizer.profile)
    symbols = rng.integers(6, 240, 600 * CELL).astype(np.uint8)
    phones = tuple(rng.integers(1, 40, 3 + 3 * seed))
    symbols[4093 : 4093 + len(phones)] = quantise(np.eye(40)[list(phones)])  # across two blocks
    padded = np.pad(symbols, (40, 0))
    score = np.zeros(len(padded))
    for phone in phones:
        before = np.maximum(
            np.roll(score, 1), np.roll(score, 2) + hmm.emission[0, np.roll(padded, 1)]
        )
        score = np.maximum(before + hmm.emission[phone, padded], score + hmm.deletion[phone])
    best, rows = hmm.scan(symbols, phones)
    np.testing.assert_allclose(best[2:], score[40:].reshape(-1, CELL).max(1)[2:], atol=0.5)
    assert best.argmax() * CELL + rows[best.argmax()] == 4092 + len(phones)


def test_an_index_survives_a_kill_in_mid_write(copy):
    script = """
import os, sys, pathlib
from topicspot.keywords.entries import Channel, Entry, Stamp
from topicspot.keywords.index import Writer
def parts():
    yield from [bytes(3000)] * 2000  # more than SQLite holds in memory
    os.kill(os.getpid(), 9)
Writer(pathlib.Path(sys.argv[1])).add(Entry("a", Stamp(b"a", 0, 0), 1, [Channel(b"", parts())]))
"""
    whole = copy.read_bytes()
    done = subprocess.run([sys.executable, "-c", script, copy], timeout=100)
    assert done.returncode == -signal.SIGKILL
    assert copy.read_bytes() != whole
    assert len(find(copy, "contract")) == 1
    assert copy.read_bytes() == whole


@pytest.mark.parametrize(
    ("change", "opener", "cause"),
    [
        (
            "UPDATE recognizer SET fingerprint = 'old'",
            Writer,
            r"made by the recogniser \S+ \(old\)",
        ),
        ("UPDATE recognizer SET phones = 'a b'", Index, "other phonemes"),
        ("PRAGMA user_version = 2", Index, "version 2"),
        ("PRAGMA application_id = 0", Writer, "not written by topicspot"),
        ("DELETE FROM recordings", Index, "damaged"),
        ("UPDATE channels SET symbols = x'01'", Index, "damaged"),
        ("UPDATE parts SET rows = substr(rows, 1, 40)", lambda p: find(p, "contract"), "damaged"),
    ],
)
def test_a_wrong_index_is_refused(copy, change, opener, cause):
    with closing(sqlite3.connect(copy, isolation_level=None)) as db:
        db.execute(change)
    with pytest.raises(TopicspotError, match=cause):
        opener(copy)


def test_another_file_is_left_alone(folder, tmp_path):
    audio = folder / "calls" / "leaving.wav"
    before = audio.read_bytes()
    for opener in (Writer, Index):
        with pytest.raises(TopicspotError, match="not written by topicspot index"):
            opener(audio)
        with pytest.raises(TopicspotError, match=r"directory|not a file"):
            opener(folder)
    assert audio.read_bytes() == before
    with pytest.raises(TopicspotError, match="No such file"):
        Index(tmp_path / "missing")
    Writer(tmp_path / "empty")
    assert not find(tmp_path / "empty", "contract")
