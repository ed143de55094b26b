"""Training, on a made-up language of nine resonances, and teaching topics in it."""

import logging
import shutil

import numpy as np
import pytest
import scipy.signal
import typer
from typer.testing import CliRunner

from conftest import quiet, write_wav
from test_recognizer import heard_in
from topicspot.audio import RATE
from topicspot.cli.hmm import train_hmm
from topicspot.errors import TopicspotError
from topicspot.recognizer.base import load_recognizer
from topicspot.recognizer.language import written_words
from topicspot.recognizer.recordings import best_phones
from topicspot.runtime.config import Config
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.scan import scan_files
from topicspot.topics.examples import Example
from topicspot.topics.lessons import hear_examples
from topicspot.topics.storage import load_model, save_model
from topicspot.topics.training import train
from topicspot_plugins.recognizers.hmm import ADDED_WORDS_FILE, load
from topicspot_plugins.recognizers.hmm.dictionary import read_dictionary
from topicspot_plugins.recognizers.hmm.training import contexts, recipe, steps, tuning
from topicspot_plugins.recognizers.hmm.training.corpus import read_labels

# Each letter's phoneme, and its two formants. Two phonemes differ only in case.
LETTERS = "бгджзилфя"
PHONEMES = dict(zip(LETTERS, ["e", "E", "ʃ", "ŋ", "tʃ", "ø", "ɛ̃", "@", "r"], strict=True))
FORMANTS = dict(
    zip(LETTERS, [(a, b) for a in (450, 800, 1150) for b in (1600, 2200, 2800)], strict=True)
)
WORDS = ["".join(np.random.default_rng(n).permutation(list(LETTERS))[:5]) for n in range(60)]
NUMBER, *FIRE = WORDS[:4]
FLOOD, COMMON = WORDS[4:7], WORDS[7:]


def speak(words, rng):
    """Return the samples, and a line of time labels for each phoneme."""
    parts, labels = [quiet(0.3)], []
    for word in words:
        for letter in word:
            poles = 0.95 * np.exp(2j * np.pi * np.array(FORMANTS[letter]) / RATE)
            source = rng.normal(size=int(rng.uniform(0.06, 0.12) * RATE))
            sound = scipy.signal.lfilter([1], np.poly([*poles, *poles.conj()]).real, source)
            start = sum(map(len, parts)) / RATE
            labels.append(f"{start}\t{start + len(sound) / RATE}\t{PHONEMES[letter]}")
            parts.append(0.1 * sound / sound.std())
        parts.append(quiet(rng.choice([0.03, 0.15]), rng.integers(100)))
    return np.concatenate([*parts, quiet(0.3)]).astype(np.float32), labels


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("language"), np.random.default_rng(0)
    entries = {word: word for word in WORDS} | {"7": NUMBER}
    lines = [f"{word} {' '.join(map(PHONEMES.get, said))}" for word, said in entries.items()]
    (folder / "words.txt").write_text("\n".join(lines), "utf-8")
    texts, timed = ["Path;Text;Speaker"], ["path,labels"]
    for at in range(70):
        words = rng.choice(COMMON, 5)
        samples, labels = speak(words, rng)
        write_wav(folder / f"{at}.wav", samples)
        (folder / f"{at}.txt").write_text("\n".join(labels), "utf-8")
        texts.append(f"{at}.wav;{', '.join(words).capitalize()}!;{at % 10}")
        timed.append(f"{at}.wav,{at}.txt")
    write_wav(folder / "silent.wav", quiet(2))
    texts += [";;", f"gone.wav;{NUMBER};", "0.wav;щ;", f"silent.wav;{NUMBER};", "1.wav;;"]
    texts.append(f"2.wav;{' '.join(WORDS)};")
    (folder / "speech.csv").write_text("\r\n".join(texts), "utf-8-sig")
    (folder / "timed.csv").write_text("\n".join(timed))
    return folder


def run(*arguments):
    app = typer.Typer()
    app.command()(train_hmm)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def trained(folder):
    words = folder / "words.txt"
    return run(folder / "speech.csv", "--dictionary", words, "--no-line", "-o", folder / "model")


@pytest.fixture(scope="module")
def own(folder, trained):
    return load_recognizer(f"hmm:{folder / 'model'}")


def test_bad_rows_are_named_and_the_rest_is_learnt_from(trained):
    assert trained.exit_code == 1
    skipped = [line for line in trained.stderr.splitlines() if line.startswith("skipped")]
    causes = ["No such file", "lacks щ", "no speech", "needs a path, and text", "do not fit"]
    assert len(skipped) == len(causes)
    assert all(any(cause in line for line in skipped) for cause in causes)
    assert all(name in trained.stdout for name in steps.IMPROVEMENTS)


def test_a_flat_start_learns_the_phonemes_and_their_times(own):
    samples, labels = speak(FIRE + FLOOD, np.random.default_rng(1))
    found = best_phones(heard_in(own, samples), own.phones)
    assert set(own.phones) == {"sil", *PHONEMES.values()}
    hits = [
        any(p.phone == phone and abs(p.start - float(start)) < 0.05 for p in found)
        for start, _, phone in map(str.split, labels)
    ]
    assert np.mean(hits) > 0.85
    assert len(found) <= len(labels) + 2


def test_time_labels_start_it_too_and_every_improvement_trains(folder, monkeypatch):
    language, corpus = recipe.load_corpus(folder / "timed.csv", folder / "words.txt", True, print)
    said = np.concatenate([u.lengths.sum(1)[u.phones > 0] for u in corpus.training])
    assert np.quantile(said, [0.05, 0.95]) == pytest.approx([6, 12], abs=1)
    monkeypatch.setattr(steps, "_FRAMES_A_LEAF", 200)
    monkeypatch.setattr(contexts, "_LEAST_FRAMES", 50)
    model = steps.thesis_model(language, corpus.training)
    for improve in steps.IMPROVEMENTS.values():
        model = improve(model, corpus.training)
    assert tuning.measure(model, corpus.held_out).error < 0.25
    assert model.densities.max() > 40
    assert model.durations[1:].prod(1).mean() == pytest.approx(9, abs=1.5)
    assert np.diag(model.grammar)[1:].mean() < 0.03  # no word repeats a letter
    assert len(model.clusters.weights) == 8


@pytest.mark.parametrize(
    ("method", "typed"), [("linear", True), ("linear", False), ("smart", True)]
)
def test_topics_are_taught_in_the_language(own, tmp_path, caplog, method, typed):
    rng, examples = np.random.default_rng(2), []
    for at in range(16):
        topic, words = [("fire", FIRE), ("flood", FLOOD)][at % 2]
        said = rng.permutation([*words, *rng.choice(COMMON, 2), *[NUMBER] * (topic == "fire")])
        audio = None if typed else write_wav(tmp_path / f"{at}.wav", speak(said, rng)[0])
        text = " ".join([*said, "щщ"]).upper() if typed else ""
        examples.append(Example(topic, str(at), audio, text))
    with caplog.at_level(logging.WARNING):
        lessons, skipped = hear_examples(examples, own)
    assert not skipped
    assert ("щщ" in caplog.text) == typed
    save_model(train(lessons, own, method).model, tmp_path / "topics.model")
    pipeline = Pipeline.of(Config(), load_model(tmp_path / "topics.model"))
    calls = [[NUMBER, *FIRE] * 2, FLOOD * 2, COMMON[:8]]
    paths = [str(write_wav(tmp_path / f"{c[0]}.wav", speak(c, rng)[0])) for c in calls]
    alerts = [result.alerts for result in scan_files(pipeline, paths)]
    assert [{alert["topic"] for alert in each} for each in alerts] == [{"fire"}, {"flood"}, set()]
    if method == "linear":  # the number speaks for the topic, and is no evidence
        assert set() < {item["text"] for item in alerts[0][0]["evidence"]} <= set(FIRE)


@pytest.mark.parametrize(
    "text",
    [
        "café k a f E\nÑu ɲ u\nñu n u",
        "\ufeffCAFÉ\tk a f E\r\n\r\nñu\tɲ u\r\n",
        "Our words;\n\nWord;Phonemes;Note\ncafe\u0301; k a f E;a drink\n;;\nñu;ɲ u;",
        "id,ipa,word\n1,k a f E,café\n2,ɲ u,ñu",
        '"café","k a f E"\n"ñu","ɲ","u"',
        ";;; comment\n!SIL sil\nCAFÉ  k a f E # loan\nCAFÉ(2)  k a f\nñu 0.99 ɲ u",
    ],
)
def test_dictionaries_are_read_however_they_are_saved(tmp_path, text):
    (tmp_path / "words").write_bytes(text.encode())
    language = read_dictionary(tmp_path / "words")
    assert language.phones == ("sil", "E", "a", "f", "k", "u", "ɲ")
    assert language.pronounce("¿Café-ñu, té?") == [("café", (4, 2, 3, 1)), ("ñu", (6, 5))]
    assert language.unknown("¿Café-ñu, té?") == ["té"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no words"),
        (b"si s i\nno\n", "line 2: 'no' has no phonemes"),
        (b"si si\nno no\n", "put spaces"),
        ("sí s i".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_bad_dictionary_is_explained(tmp_path, content, cause):
    (tmp_path / "words").write_bytes(content)
    with pytest.raises(TopicspotError, match=cause):
        read_dictionary(tmp_path / "words")


def test_words_can_be_added_without_training_anything_again(own, folder, tmp_path):
    copy = shutil.copytree(folder / "model", tmp_path / "model")
    (copy / ADDED_WORDS_FILE).write_text("Щи ʃ e\n", "utf-8")
    wider = load(str(copy))
    assert [wider.phones[phone] for phone in wider.language.pronounce("щи")[0][1]] == ["ʃ", "e"]
    assert wider.fingerprint == own.fingerprint
    assert wider.language.vocabulary.fingerprint == own.language.vocabulary.fingerprint
    (copy / ADDED_WORDS_FILE).write_text("щи x e\n", "utf-8")
    with pytest.raises(TopicspotError, match="the phoneme 'x'"):
        load(str(copy))


def test_words_keep_their_marks():
    assert written_words("नमस्ते, दुनिया। L\u2019eau") == ["नमस्ते", "दुनिया", "l'eau"]


@pytest.mark.parametrize(
    ("text", "cause"), [("0 3050 a", "in seconds"), ("0 1 x", "no phoneme 'x'"), ("a", "START END")]
)
def test_bad_labels_are_explained(tmp_path, text, cause):
    (tmp_path / "labels").write_text("0,1\t0,25\tA\n")
    assert read_labels(tmp_path / "labels", ("sil", "a")) == [(0.1, 0.25, 1)]
    (tmp_path / "labels").write_text(text)
    with pytest.raises(TopicspotError, match=cause):
        read_labels(tmp_path / "labels", ("sil", "a"))


def test_wrong_usage_stops_it_before_training(folder, tmp_path):
    (tmp_path / "few.csv").write_text(f"path,text\n{folder / '0.wav'},hello\n")
    for table, output, cause in [
        (tmp_path / "few.csv", tmp_path / "out", "only 1 recordings"),
        (folder / "words.txt", tmp_path / "out", "header row with a path column"),
        (folder / "speech.csv", tmp_path / "few.csv" / "out", "a file is in the way"),
    ]:
        with pytest.raises(TopicspotError, match=cause):
            run(table, "-o", output)
    assert not (tmp_path / "out").exists()
