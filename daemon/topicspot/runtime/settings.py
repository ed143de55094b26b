"""Building blocks for configuration, ours and plugins', and errors that say how to mend it."""

import difflib
import ipaddress
import os
import re
import ssl
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from topicspot.errors import TopicspotError, cause_of

_UNITS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_duration(value: object) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f"{value!r} is not a length of time; write it like 500ms, 3s or 2m")
    return float(match[1]) * _UNITS[match[2]]


class HostPort(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, value: object) -> Self:
        match = re.fullmatch(r"(?:\[([^]]+)\]|([^:/\s]+)):(\d{1,5})", str(value).strip())
        if not match or int(match[3]) > 65535:
            raise ValueError(f'{value!r} is not HOST:PORT; write it like "127.0.0.1:9092"')
        return cls(match[1] or match[2], int(match[3]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def cannot_listen(key: str, address: HostPort, error: OSError) -> TopicspotError:
    return TopicspotError(f"{key}: cannot listen on {address}: {cause_of(error)}")


def _secret(value: object) -> str:
    """Take a secret as it is written or, from `env:NAME`, out of the environment."""
    text = str(value)
    if text.startswith("env:") and not (text := os.environ.get(name := text[len("env:") :], "")):
        raise ValueError(f"the environment variable {name} is not set")
    if not text:
        raise ValueError("it is empty; write the secret, or env:NAME")
    return text


def _beside_file(path: Path, info: pydantic.ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "."), path.expanduser())


Duration = Annotated[float, BeforeValidator(parse_duration)]
Address = Annotated[HostPort, PlainValidator(HostPort.parse)]
Secret = Annotated[str, PlainValidator(_secret)]
RelativePath = Annotated[Path, AfterValidator(_beside_file)]


class Section(pydantic.BaseModel):
    """A mapping in the configuration. Unknown keys are errors, and an empty key is left out."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item for key, item in value.items() if item is not None}
        return {} if value is None else value


class Origin(Section):
    """Settings that every source has. Each gives `name` its own type as the default."""

    name: str = Field(min_length=1)
    party: str = ""  # who speaks in its calls, unless a call says otherwise

    def metadata(self, more: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return a call's metadata, given what its peer has said."""
        party = {"party": self.party} if self.party else {}
        return {**party, **(more or {}), "source": self.name}


class Listener(Origin):
    """Settings of a source that takes calls from the network."""

    listen: Address
    allow: list[pydantic.IPvAnyNetwork] = Field(default_factory=list)

    def has_secret(self) -> bool:
        return False

    @pydantic.model_validator(mode="after")
    def _guarded(self) -> Self:
        if not (self.listen.is_loopback or self.allow or self.has_secret()):
            raise ValueError(
                f"{self.listen} can be reached from other machines; "
                "name those that may call, like allow: [192.0.2.10, 192.0.2.64/28]"
            )
        return self

    def admits(self, host: str) -> bool:
        if not self.allow:
            return True
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))  # IPv4 on an IPv6 socket
        return any(address in network for network in self.allow)


class Tls(Section):
    certificate: RelativePath
    key: RelativePath | None = None  # if it is not in the certificate's file

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.certificate, self.key, password="")
        return context

    @pydantic.model_validator(mode="after")
    def _loads(self) -> Self:
        try:
            self.context()
        except ssl.SSLError:
            raise ValueError("it needs a certificate and its unencrypted key, in PEM") from None
        except OSError as error:
            raise ValueError(f"cannot read the certificate or key: {error.strerror}") from None
        return self


def suggestion(wrong: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if close := difflib.get_close_matches(wrong.lower(), choices, 1):
        return f"did you mean {close[0]!r}?"
    return f"choose from: {', '.join(choices)}"


def _keys_at(section: Any, location: tuple[int | str, ...]) -> list[str]:
    """Return the keys that the section at `location` knows."""
    for part in location:
        fields = getattr(section, "model_fields", None)
        section = typing.get_args(section)[-1] if fields is None else fields[part].annotation
        if type(None) in (choices := typing.get_args(section)):
            section = choices[0]
    return [field.alias or name for name, field in section.model_fields.items()]


def validate[S: Section](section: type[S], value: object, folder: Path, where: str = "") -> S:
    """Read `value` as `section`. Paths are relative to `folder`; `where` is the section's key."""
    try:
        return section.model_validate(value, context={"folder": folder})
    except pydantic.ValidationError as error:
        lines = []
        for problem in error.errors():
            location, kind = problem["loc"], problem["type"]
            parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
            key = (where + "".join(parts)).lstrip(".") or "the file"
            if kind == "default_factory_not_called":  # it follows from another problem
                continue
            if kind == "extra_forbidden":
                known = _keys_at(section, location[:-1])
                advice = f"unknown key; {suggestion(str(location[-1]), known)}"
            elif kind == "missing":
                advice = "this key is needed; add it"
            elif kind == "value_error":
                advice = str(problem["ctx"]["error"])
            elif kind == "model_type":
                advice = f"needs keys, like {{{_keys_at(section, location)[0]}: ...}}"
            else:
                advice = f"{problem['msg'].replace('Input', 'it')}, not {problem['input']!r:.60}"
            lines.append(f"{key}: {advice}")
        raise TopicspotError("\n".join(lines)) from None
