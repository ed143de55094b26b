import logging
import pickle
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from conftest import quiet
from harness import data_of, running, write_config
from topicspot.errors import TopicspotError
from topicspot.keywords.spotter import Keywords, Spotter
from topicspot.keywords.strength import WEAK, strength_of
from topicspot.keywords.terms import read_term, spell
from topicspot.recognizer.base import Heard
from topicspot.recognizer.language import Dictionary
from topicspot.recognizer.profile import Profile
from topicspot.recognizer.recordings import hear_whole, joined
from topicspot.runtime.config import Config, load_config
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.screen import Screen
from topicspot.runtime.setup import Setup, warm_up
from topicspot.topics.examples import Example
from topicspot.topics.lessons import hear_examples
from topicspot.topics.storage import load_model, save_model
from topicspot.topics.training import train

SAID = {
    "leaving": ["contract", "cancel my contract", "close the account"],
    "late-parcel": ["expecting", "monday", "tracking page"],
    "stolen-card": ["purchases", "stolen my card", "/s t ow l ah n/"],
    "small-talk": ["children", "beautiful", "picnic"],
}
NOT_SAID = [
    "refund",
    "chargeback",
    "supervisor",
    "cancel my appointment",
    "close the door",
    "tract",
]


@pytest.fixture(scope="module")
def heard(recognizer, speech):
    calls = ([np.concatenate([samples, quiet(20)])[:, None]] for samples in speech.values())
    return {
        name: r.channels[0] for name, r in zip(speech, hear_whole(recognizer, calls), strict=True)
    }


@pytest.fixture
def configure(tmp_path):
    def configure(text):
        (tmp_path / "a.yaml").write_text(text)
        return Pipeline.of(load_config(tmp_path / "a.yaml"))

    return configure


def hits_of(texts, recognizer, parts, **options):
    spotter = Spotter(Keywords([read_term(t, recognizer) for t in texts], recognizer, **options))
    return [hit._replace(term=texts[hit.term]) for part in parts for hit in spotter.feed(part)]


def clearly(phones, n_phones, times=None):
    starts = 0.08 * np.arange(len(phones)) if times is None else np.array(times)
    rows = np.eye(n_phones, dtype=np.float32)[list(phones)]
    return [Heard(rows, np.add.outer(starts, (0, 0.04)), starts[-1] + 1, True)]


@pytest.mark.parametrize(
    ("text", "phones"),
    [
        ("Refund!", "r ih f ah n d"),
        ("/R IY1 F AH0 N D/", "r iy f ah n d"),
        ("r iy f ah n d", "r iy f ah n d"),
        ("b m w", "b iy eh m d ah b ah l y uw"),
        ("911", "n ay n hh ah n d r ah d ih l eh v ah n"),
    ],
)
def test_terms_are_spelt_normally_or_as_phonemes(recognizer, text, phones):
    assert spell(read_term(text, recognizer).phones, recognizer) == phones


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "too short") for text in ("", "//", "a", "?!")),
        ("refund возврат", "not English"),
        ("/r ee f/", "'ee' is not a phoneme"),
        ("refund " * 12, "over 64 phonemes"),
        ("x" * 301, "over 300 characters"),
    ],
)
def test_a_bad_term_is_explained(recognizer, text, cause):
    with pytest.raises(TopicspotError, match=cause):
        read_term(text, recognizer)


@pytest.mark.parametrize("name", SAID)
def test_what_is_said_is_found_and_nothing_else(recognizer, heard, name):
    texts = [*(text for texts in SAID.values() for text in texts), *NOT_SAID]
    sure = [hit.term for hit in hits_of(texts, recognizer, heard[name]) if hit.confidence >= 0.5]
    assert sorted(sure) == sorted(SAID[name])


@pytest.mark.parametrize("seed", range(8))
def test_chunking_and_company_keep_the_hits(recognizer, heard, seed):
    rng, name = np.random.default_rng(seed), list(SAID)[seed % 4]
    texts = [*SAID[name], "the", "and", "it"]
    rows, times = joined(heard[name], len(recognizer.phones))
    cuts = sorted([0, *rng.integers(len(rows), size=40)])
    pieces = [
        Heard(*piece, 0.0, at == len(cuts))
        for at, piece in enumerate(zip(np.split(rows, cuts), np.split(times, cuts), strict=True))
    ]
    together = sorted(hits_of(texts, recognizer, pieces))
    whole = [Heard(rows, times, 0.0, True)]
    alone = sorted(hit for text in texts for hit in hits_of([text], recognizer, whole))
    assert len(alone) > 3
    assert [hit[:3] for hit in together] == [hit[:3] for hit in alone]
    np.testing.assert_allclose([h[3] for h in together], [h[3] for h in alone], atol=1e-4)


def test_a_phrase_may_pause_only_briefly_and_between_words(recognizer):
    phones = read_term("legal action", recognizer).phones
    for place, pause, found in [(5, 0.8, True), (5, 3, False), (7, 0.8, False)]:
        times = 0.08 * np.arange(len(phones)) + pause * (np.arange(len(phones)) >= place)
        hits = hits_of(["legal action"], recognizer, clearly(phones, 40, times))
        assert any(hit.confidence > 0.5 for hit in hits) == found


def test_a_word_said_twice_is_found_twice(recognizer):
    hits = hits_of(["refund"], recognizer, clearly(read_term("refund", recognizer).phones * 2, 40))
    assert [(hit.start, hit.end) for hit in hits] == [(0, 0.44), (0.48, 0.92)]


def test_sensitivity_raises_the_confidence(recognizer, heard):
    low, usual, high = (
        hits_of(["contract"], recognizer, heard["leaving"], sensitivities=[gamma])[0].confidence
        for gamma in (0.9, 1, 1.1)
    )
    assert low < usual < high


def test_another_language_takes_phonemes_or_its_own_dictionary(tmp_path):
    rng, phones = np.random.default_rng(0), ("-", *"aeikmnorstuʃ")
    said = rng.integers(1, len(phones), (40, 50))
    rows = 0.9 * np.eye(len(phones))[said] + 0.1 * rng.dirichlet(np.ones(len(phones)), said.shape)
    Profile.measure(list(zip(rows.astype(np.float32), said, strict=True))).save(tmp_path / "p.npz")
    other = SimpleNamespace(name="other", phones=phones, profile=tmp_path / "p.npz")
    with pytest.raises(TopicspotError, match="write it as phonemes"):
        read_term("maʃina", other)
    word = read_term("/m a ʃ i n a s/", other).phones
    other.language = Dictionary(phones, {"machinas": word}, {})
    texts = ["Machinas", "m a ʃ i n a s", "/t u r k o s e/"]
    hits = hits_of(texts, other, clearly([*said[0], *word, *said[1]], len(phones)))
    assert [(hit.term, hit.start) for hit in hits if hit.confidence > 0.5] == [
        (text, 4) for text in texts[:2]
    ]
    assert 0 < strength_of(read_term("machinas", other), other).strength < 1


def test_keywords_alone_raise_and_clear_an_alert(configure, heard):
    pipeline = configure("model: none\ntopics: {leaving: {keywords: [Close the account, refund]}}")
    assert pipeline.model.trained is None
    raised, cleared = Screen(pipeline, 0).update(heard["leaving"])
    assert (raised.change, raised.topic, cleared.change) == ("raised", "leaving", "cleared")
    (evidence,) = raised.evidence
    assert evidence.text == "Close the account"
    assert 5 < evidence.start < evidence.end < raised.offset_seconds < evidence.end + 1.5
    assert not Screen(pipeline, 0).update(heard["small-talk"])


def test_a_hit_outlasts_the_hold(configure, heard):
    at_once, held = (
        Screen(configure(f"model: none\ntopics: {{a: {{keywords: contract, for: {s}}}}}"), 0)
        .update(heard["leaving"])[0]
        .offset_seconds
        for s in (0, 8)
    )
    assert 8 <= held - at_once < 9.1


def test_with_both_the_higher_score_counts(configure, pipeline, heard):
    both = configure("topics: {Fraud: {keywords: [children]}, pets: {keywords: [hamster]}}")
    for name, parts in heard.items():
        plain, screen = Screen(pipeline, 0), Screen(both, 0)
        plain.update(parts)
        alerts = screen.update(parts)
        if name == "small-talk":
            assert [e.text for a in alerts for e in a.evidence] == ["children"]
            assert plain.peaks["fraud"] < 0.5 < screen.peaks["fraud"] < 1
        else:
            assert screen.peaks == plain.peaks | {"pets": 0}


def test_a_rate_of_false_alarms_is_shared_between_the_keywords(configure):
    rules = configure(
        "model: none\ntopics:\n"
        "  a: {keywords: [refund], false_alarms_per_hour: 1}\n"
        "  b: {keywords: [refund, lawyer], false_alarms_per_hour: 2}\n"
        "  c: {keywords: [refund], false_alarms_per_hour: 0.01}\n"
    ).rules
    assert rules[0].threshold == rules[1].threshold < 0.5 < rules[2].threshold


def test_a_topic_alerts_only_for_its_sources_and_parties(configure, heard):
    pipeline = configure(
        "model: none\ntopics: {a: {keywords: contract, sources: [PBX], parties: [x]}}"
    )
    cases = [("pbx", "X", True), ("pbx", "", True), ("pbx", "y", False), ("mail", "x", False)]
    for source, party, alerts in cases:
        screen = Screen(pipeline, 0, source, party)
        assert bool(screen.update(heard["leaving"])) == alerts
        assert screen.peaks["a"] > 0.5


def test_keywords_are_reloaded_in_mid_call_and_the_topics_forget_nothing(tmp_path, heard):
    (path := tmp_path / "a.yaml").write_text("topics: {a: {keywords: refund}}")
    setup, parts = Setup(path), heard["leaving"]
    assert setup.reload(setup.pipeline)[1].model is setup.pipeline.model
    path.write_text("topics: {b: {keywords: close the account}}")
    new = setup.reload(setup.pipeline)[1]
    screen, unchanged = Screen(setup.pipeline, 0), Screen(setup.pipeline, 0)
    unchanged.update(parts)
    screen.update(parts[:8])
    screen.retune(new, parts[7].until)
    assert "b" in [alert.topic for alert in screen.update(parts[8:])]
    np.testing.assert_array_equal(screen.view()[1][-1][1][:8], unchanged.view()[1][-1][1][:8])
    assert pickle.loads(pickle.dumps(new.model.watchlist)) == new.model.watchlist


def test_a_daemon_runs_on_keywords_alone_and_reloads_them(tmp_path, speech):
    def config(keyword):
        return write_config(tmp_path, model="none", workers=2, topics={"a": {"keywords": keyword}})

    with running(config("contract")) as daemon:
        for keyword in ("contract", "children"):
            calls = [daemon.play(speech[name]) for name in ("leaving", "small-talk")]
            events = daemon.events(2)
            (alert,) = (each for call in calls for each in data_of(events, "alert.raised", call))
            assert [item["text"] for item in alert["evidence"]] == [keyword]
            config("children")
            daemon.process.send_signal(signal.SIGHUP)
            daemon.logged("reloaded")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: none", "needs keywords"),
        ("model: none\ntopics: {a: {}}", "topics.a: .* keywords"),
        ("topics: {a: {keywords: [/x y/]}}", "topics.a.keywords: '/x y/'"),
        ("topics: {a: {keywords: [no]}}", "put it in quotes"),
        ("topics: {a.b: {keywords: [refund]}}", "full stop"),
        ("topics: {a: {keywords: [refund]}, A: {keywords: [lawyer]}}", "twice"),
        ("topics: {a: {keywords: [refund], sensitivity: 9}}", "topics.a.sensitivity"),
        ("model: none\nrecognizer: deaf\ntopics: {a: {keywords: [refund]}}", "no recogniser named"),
    ],
)
def test_a_bad_configuration_is_explained(configure, text, cause):
    with pytest.raises(TopicspotError, match=cause):
        configure(text)


def test_strength_grows_with_length_and_names_sound_alikes(recognizer):
    texts = ["no", "port", "refund", "cancel my account"]
    found = [strength_of(read_term(text, recognizer), recognizer) for text in texts]
    assert 0 < found[0].strength < WEAK < found[2].strength < found[3].strength < 1
    assert "important" in found[1].sounds_like
    assert found[0].weaknesses[0] == "it has only 2 phonemes"


def test_setting_up_warns_of_weak_keywords_and_shows_guesses(tmp_path, caplog):
    (tmp_path / "a.yaml").write_text("model: none\ntopics: {a: {keywords: [it, Zorblax, refund]}}")
    with caplog.at_level(logging.INFO):
        warm_up(Setup(tmp_path / "a.yaml").pipeline)
    weak, guessed = caplog.messages
    assert "'it' is weak" in weak
    assert "/z ao r b l ae k s/" in guessed


def test_keyword_topics_choose_their_words_and_survive_saving(recognizer, heard, tmp_path):
    frames = ["I am asking about {}", "tell me about {}", "{} is why I rang", "it concerns {}"]
    subjects = {"post": "the parcel and its tracking", "leaving": "how to cancel the contract"}
    examples = [
        Example(topic, frame, text=frame.format(subject))
        for topic, subject in subjects.items()
        for frame in [*frames, "{}"]
    ]
    model = train(hear_examples(examples, recognizer)[0], recognizer, "keywords").model
    save_model(model, tmp_path / "a.model")
    loaded = load_model(tmp_path / "a.model")
    index, weights = loaded.features.vocabulary.index, loaded.scorer.weights
    assert weights[index["contract"], 0] > 1 > weights[index["parcel"], 0]
    assert not weights[index["you"]].any()

    pipeline = Pipeline.of(Config(), loaded)
    raised = Screen(pipeline, 0).update(heard["leaving"])[0]
    assert raised.topic == "leaving"
    assert {"cancel", "contract"} & {item.text for item in raised.evidence}
    assert not Screen(pipeline, 0).update(heard["small-talk"])
