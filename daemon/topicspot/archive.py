"""The container of model files: a NumPy archive of plain arrays and one JSON header.

It holds no code.
"""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topicspot.errors import TopicspotError
from topicspot.output import replacing

_MAX_BYTES = 2 << 30


@dataclass(frozen=True)
class Archive:
    header: dict[str, Any]
    arrays: Mapping[str, Any]
    digest: str  # of the file

    def array(self, name: str, *shape: int, above: float = -np.inf) -> Any:
        """The compiled code checks no bounds, so every shape is checked here."""
        values = self.arrays[name].astype(np.float32, order="C")
        if values.shape != shape or not (np.isfinite(values) & (values > above)).all():
            raise ValueError(f"{name} does not fit")
        return values


@dataclass(frozen=True)
class Format:
    name: str
    version: int
    command: str  # that writes such files

    def save(self, path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
        text = json.dumps({"format": self.name, "version": self.version} | header)
        with replacing(path) as file:
            stored = np.frombuffer(text.encode(), np.uint8)
            np.savez_compressed(file, allow_pickle=False, header=stored, **arrays)

    @contextmanager
    def open(self, path: Path) -> Iterator[Archive]:
        """Whatever goes wrong in the block is blamed on the file."""
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                assert stored.zip is not None
                if sum(member.file_size for member in stored.zip.infolist()) > _MAX_BYTES:
                    raise TopicspotError("it unpacks to over 2 GB")
                self._check(header := json.loads(stored["header"].tobytes()))
                file.seek(0)
                yield Archive(header, stored, hashlib.file_digest(file, "sha256").hexdigest())
                return
        except OSError as error:
            cause = error.strerror or str(error)
        except TopicspotError as error:
            cause = str(error)
        except zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError, AttributeError:
            cause = f"it is damaged, or was not written by topicspot {self.command}"
        raise TopicspotError(f"cannot use the model {path}: {cause}")

    def _check(self, header: dict[str, Any]) -> None:
        if header["format"] != self.name:
            raise ValueError("another format")
        if header["version"] != self.version:
            raise TopicspotError(
                f"its format is version {header['version']}, and this topicspot reads "
                f"{self.version}; upgrade topicspot"
            )
