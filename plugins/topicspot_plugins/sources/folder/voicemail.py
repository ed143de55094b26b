"""The layout of Asterisk's voicemail spool: CONTEXT/MAILBOX/FOLDER/msgNNNN.txt, and its audio."""

import re
from collections.abc import Container
from pathlib import Path

from topicspot.runtime.notes import brief

_MESSAGE = re.compile(r"msg\d{4}\.\w+")
_FOLDERS = re.compile(r"INBOX|Old|Work|Family|Friends|Urgent|Deleted|Cust\d")
_GREETINGS = {"busy", "greet", "temp", "unavail"}
_BEST_FIRST = [".wav", ".wav16", ".sln16", ".sln", ".g722", ".ulaw", ".alaw", ".WAV", ".gsm"]
_MOST_BYTES = 1 << 16


def is_message(path: Path) -> bool:
    return bool(_MESSAGE.fullmatch(path.name))


def _rank(name: str) -> int:
    suffix = Path(name).suffix
    return _BEST_FIRST.index(suffix) if suffix in _BEST_FIRST else len(_BEST_FIRST)


def without_extras(
    folder: Path, folders: list[str], audio: list[str], files: Container[str]
) -> tuple[list[str], list[str]]:
    """Leave out what is being recorded, greetings, and all but the best format of a message."""
    folders = [name for name in folders if name != "tmp"]
    if any(map(_FOLDERS.fullmatch, folders)):
        audio = [name for name in audio if Path(name).stem not in _GREETINGS]
    messages = sorted(filter(_MESSAGE.fullmatch, audio), key=_rank, reverse=True)
    best = {Path(name).stem: name for name in messages}
    if _FOLDERS.fullmatch(folder.name):  # the .txt is put in place last
        best = {stem: name for stem, name in best.items() if f"{stem}.txt" in files}
    return folders, [name for name in audio if not _MESSAGE.fullmatch(name)] + list(best.values())


def parse_envelope(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.splitlines() if not line.startswith(";"))
    return {key.strip().lower(): value.strip() for key, sign, value in pairs if sign}


def describe(path: Path) -> tuple[str, dict[str, str]] | None:
    """Return what identifies a message however it is renumbered, and its metadata.

    The identity is empty while the .txt is incomplete. None means that it is no voicemail.
    """
    if not (is_message(path) and path.with_suffix(".txt").exists()):
        return None
    with path.with_suffix(".txt").open(encoding="utf-8", errors="replace") as file:
        facts = parse_envelope(file.read(_MOST_BYTES))
    in_spool = _FOLDERS.fullmatch(path.parent.name)
    box = path.parent.parent
    mailbox = box.name if in_spool else facts.get("origmailbox", "")
    message = facts.get("msg_id") or (
        "duration" in facts and "-".join(facts.get(k, "") for k in ("origtime", "callerchan"))
    )
    metadata = {
        "mailbox": mailbox,
        "context": box.parent.name if in_spool else "",
        "caller": facts.get("callerid"),
        "callee": facts.get("origmailbox"),
        "msg_id": facts.get("msg_id"),
        "party": "caller",
    }
    return f"{box.parent.name}/{mailbox}/{message}" if message else "", brief(metadata)
