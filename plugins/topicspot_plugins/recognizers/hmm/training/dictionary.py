"""Reads a pronouncing dictionary: on each line a word, and then its phonemes."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from topicspot.errors import TopicspotError
from topicspot.recognizer.language import Dictionary, written_words
from topicspot.tables import read_text
from topicspot_plugins.recognizers.hmm.storage import MOST_PHONES

SILENCE = "sil"
_SEPARATORS = "\t,;|"
_MAX_TITLE_ROWS = 50


def _lines(text: str) -> list[tuple[int, list[str]]]:
    """Return the number and the cells of each line that is neither empty nor a comment."""
    numbered = enumerate(map(str.strip, unicodedata.normalize("NFC", text).splitlines()), 1)
    lines = {at: line for at, line in numbered if line and not line.startswith(("#", ";;;"))}
    separator = max(_SEPARATORS, key=lambda mark: sum(mark in line for line in lines.values()))
    if 2 * sum(separator in line for line in lines.values()) <= len(lines):
        return [(at, line.split(maxsplit=1)) for at, line in lines.items()]
    found = []
    for at, line in lines.items():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if cells := [cell.strip() for cell in cells if cell.strip()]:
            found.append((at, cells if len(cells) > 1 else cells[0].split(maxsplit=1)))
    return found


def _is_header(cells: list[str]) -> bool:
    return bool(re.match(r"words? (phone|pronunciation|ipa)", " ".join(cells), re.IGNORECASE))


def _entries(text: str) -> Iterator[tuple[str, list[str]]]:
    lines = _lines(text)
    headers = [at for at, (_, cells) in enumerate(lines[:_MAX_TITLE_ROWS]) if _is_header(cells)]
    for number, cells in lines[headers[0] if headers else 0 :]:
        if _is_header(cells):
            continue
        if headers:  # further columns are the user's own
            cells = cells[:2]
        # Some dictionaries have probabilities before the phonemes, or a comment after them.
        listed = " ".join(cells[1:]).partition(" # ")[0].split()
        phones = [p for p in listed if not re.fullmatch(r"\d+\.\d+", p) and p.lower() != SILENCE]
        if not listed:
            raise TopicspotError(f"line {number}: {cells[0]!r} has no phonemes after it")
        words = written_words(re.sub(r"\(\d+\)$", "", cells[0]))
        if phones and len(words) == 1:
            yield words[0], phones


def read_dictionary(path: Path) -> Dictionary:
    """A word's first pronunciation counts. The phoneme set is whatever the entries use."""
    entries: dict[str, list[str]] = {}
    try:
        for word, said in _entries(read_text(path)):
            entries.setdefault(word, said)
        phones = sorted({phone for said in entries.values() for phone in said})
        if not entries:
            raise TopicspotError("it holds no words")
        if len(phones) > MOST_PHONES or max(map(len, entries.values())) == 1:
            raise TopicspotError(
                f"it has {len(phones)} different phonemes in {len(entries)} words; put spaces "
                f"between a word's phonemes, and use at most {MOST_PHONES}"
            )
    except (TopicspotError, csv.Error) as error:
        raise TopicspotError(f"{path}: {error}") from None
    index = {phone: at for at, phone in enumerate(phones, 1)}
    coded = {word: [index[phone] for phone in said] for word, said in entries.items()}
    return Dictionary((SILENCE, *phones), coded, {})
