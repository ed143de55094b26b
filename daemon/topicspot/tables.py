"""Reads users' text files and tables, as editors and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from topicspot.errors import TopicspotError

MAX_TEXT = 1_000_000  # characters in one cell
_MAX_TITLE_ROWS = 50


class Row(NamedTuple):
    line: int
    cells: list[str]  # one for each column that was asked for; empty if the table lacks it
    problem: str


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise TopicspotError(error.strerror) from None
    except UnicodeDecodeError:
        raise TopicspotError("it is not UTF-8 text; save it again as UTF-8") from None
    if "\0" in text:
        raise TopicspotError("it is not UTF-8 text; save it again as UTF-8")
    return text


def beside(table: Path, path: str) -> Path:
    """Return the file that a cell of `table` names."""
    return table.parent / path.replace("\\", "/")


def _find_header(lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    key, one, other = columns[:3]
    for number, line in enumerate(lines[:_MAX_TITLE_ROWS]):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip().lower() for cell in cells]
            if key in names and (one in names or other in names):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise TopicspotError(f"it has two columns named {twice[0]}")
                return number, separator, names
    raise TopicspotError(
        f"it needs a header row with a {key} column, and a {one} or {other} column"
    )


def read_table(table: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The table must have the first of `columns`, and the second or the third."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT))
    lines = list(io.StringIO(read_text(table)))
    header, separator, names = _find_header(lines, columns)
    rows = csv.reader(
        islice(lines, header + 1, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    too_many = f"it has more cells than the header; put quotes around text that holds {separator!r}"
    try:
        for cells in rows:
            row = dict(zip(names, map(str.strip, cells), strict=False))
            wanted = [row.get(name, "") for name in columns]
            if any(wanted[:3]) and [cell.strip().lower() for cell in cells] != names:
                spills = any(cell.strip() for cell in cells[len(names) :])
                yield Row(header + 1 + rows.line_num, wanted, too_many if spills else "")
    except csv.Error as error:
        line = header + 1 + rows.line_num
        raise TopicspotError(f"line {line}: {error}; check the quotation marks") from None
