"""The `hmm` recogniser: a loop of phoneme HMMs on LPC cepstra, for any language.

Scores are natural logarithms. A *density* is one Gaussian mixture; states may share one.
"""

from dataclasses import replace
from pathlib import Path

from topicspot.recognizer.language import Dictionary
from topicspot_plugins.recognizers.hmm.dictionary import add_words
from topicspot_plugins.recognizers.hmm.spotter import Spotter
from topicspot_plugins.recognizers.hmm.storage import MODEL_FILE, PROFILE_FILE, load_model

SHIPPED = Path(__file__).parent / "data"
ADDED_WORDS_FILE = "added-words.txt"


def load(argument: str) -> Spotter:
    """Give the English model or, for `hmm:FOLDER`, one that `topicspot train-hmm` wrote."""
    folder = Path(argument).expanduser().resolve() if argument else SHIPPED
    model, fingerprint = load_model(folder / MODEL_FILE)
    if isinstance(model.language, Dictionary) and (folder / ADDED_WORDS_FILE).exists():
        model = replace(model, language=add_words(model.language, folder / ADDED_WORDS_FILE))
    name = f"hmm:{folder}" if argument else "hmm"
    return Spotter(model, name, fingerprint, folder / PROFILE_FILE)
