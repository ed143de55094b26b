"""Reads a pronouncing dictionary: on each line a word, and then its phonemes."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from topicspot.errors import TopicspotError
from topicspot.recognizer.language import Dictionary, written_words
from topicspot.tables import read_text
from topicspot_plugins.recognizers.hmm.storage import MOST_PHONES

SILENCE = "sil"
_SEPARATORS = "\t,;|"
_MAX_TITLE_ROWS = 50
_WORD_COLUMN, _PHONES_COLUMN = r"words?", r"phone(me)?s?|pronunciations?|ipa"


def _lines(text: str) -> list[tuple[int, list[str]]]:
    """Return the number and the cells of each line that is neither empty nor a comment."""
    lines = {
        number: line
        for number, line in enumerate(unicodedata.normalize("NFC", text).split("\n"), 1)
        if line.strip(_SEPARATORS + ' "') and not line.startswith(("#", ";;;"))
    }
    shares = {mark: sum(mark in line.strip() for line in lines.values()) for mark in _SEPARATORS}
    separator = max(shares, key=shares.__getitem__)
    if 2 * shares[separator] <= len(lines):
        return [(number, line.split()) for number, line in lines.items()]
    return [
        (number, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in lines.items()
    ]


def _columns(cells: list[str]) -> list[int]:
    """Return where a header has the words and the phonemes; nothing, if it is no header."""
    found = [
        [at for at, cell in enumerate(cells) if re.fullmatch(name, cell.strip().lower())]
        for name in (_WORD_COLUMN, _PHONES_COLUMN)
    ]
    return [places[0] for places in found] if all(found) else []


def _rows(text: str) -> list[tuple[int, str, list[str]]]:
    """Return each line's number, its word, and the cells that hold its phonemes."""
    lines = _lines(text)
    for at, (_, header) in enumerate(lines[:_MAX_TITLE_ROWS]):
        if columns := _columns(header):
            word, first = columns
            end = first + 1 if header[first + 1 :] else None  # a last column may spill over
            return [
                (number, "".join(cells[word : word + 1]).strip(), cells[first:end])
                for number, cells in lines[at:]
                if not _columns(cells)
            ]
    filled = [(number, [cell for cell in cells if cell.strip()]) for number, cells in lines]
    split = [(n, cells if cells[1:] else cells[0].split()) for n, cells in filled if cells]
    return [(number, word.strip(), rest) for number, (word, *rest) in split]


def _entries(text: str) -> Iterator[tuple[str, list[str]]]:
    for number, word, rest in _rows(text):
        # Some dictionaries have probabilities before the phonemes, or a comment after them.
        listed = " ".join(rest).partition(" # ")[0].split()
        if word and not listed:
            raise TopicspotError(f"line {number}: {word!r} has no phonemes after it")
        phones = [p for p in listed if not re.fullmatch(r"\d+\.\d+", p) and p.lower() != SILENCE]
        if phones and len(words := written_words(re.sub(r"\(\d+\)$", "", word))) == 1:
            yield words[0], phones


def _read(path: Path) -> dict[str, list[str]]:
    """A word's first pronunciation counts."""
    try:
        return dict(reversed(list(_entries(read_text(path)))))
    except (TopicspotError, csv.Error) as error:
        raise TopicspotError(f"{path}: {error}") from None


def _coded(entries: dict[str, list[str]], phones: tuple[str, ...]) -> dict[str, list[int]]:
    index = {phone: at for at, phone in enumerate(phones)}
    return {word: [index[phone] for phone in said] for word, said in sorted(entries.items())}


def read_dictionary(path: Path) -> Dictionary:
    """The phoneme set is whatever the entries use."""
    if not (entries := _read(path)):
        raise TopicspotError(f"{path}: it holds no words")
    used = sorted({phone for said in entries.values() for phone in said})
    if len(used) > MOST_PHONES or max(map(len, entries.values())) == 1:
        raise TopicspotError(
            f"{path}: it has {len(used)} different phonemes in {len(entries)} words; begin each "
            f"line with its word, put spaces between the phonemes, and use at most {MOST_PHONES}"
        )
    return Dictionary((SILENCE, *used), _coded(entries, (SILENCE, *used)), {})


def add_words(language: Dictionary, path: Path) -> Dictionary:
    entries = _read(path)
    for word, said in entries.items():
        if strange := [phone for phone in said if phone not in language.phones]:
            raise TopicspotError(
                f"{path}: {word!r} has the phoneme {strange[0]!r}; "
                f"the recogniser has only: {' '.join(language.phones[1:])}"
            )
    return replace(language, added=_coded(entries, language.phones))
