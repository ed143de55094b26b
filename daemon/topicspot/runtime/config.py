"""The configuration file."""

import os
import re
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
import yaml
from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from topicspot.alerts import DEFAULT_ENDPOINT, DEFAULT_REPLAY
from topicspot.errors import TopicspotError
from topicspot.runtime.settings import (
    Address,
    Duration,
    HostPort,
    RelativePath,
    Secret,
    Section,
    validate,
)

_MAX_BYTES = 1 << 20
NO_MODEL = Path("\0none")  # no file has this name


def _endpoint(value: str) -> str:
    if not re.fullmatch(r"ipc://.+|tcp://(\[[^]]+\]|[^:/\s]+):\d{1,5}", value):
        raise ValueError(f"{value!r} is not a ZeroMQ endpoint; write it like {DEFAULT_ENDPOINT}")
    return value.replace("tcp://localhost:", "tcp://127.0.0.1:")  # ZeroMQ binds no host names


def _is_local(endpoint: str) -> bool:
    return endpoint.startswith("ipc://") or HostPort.parse(endpoint[len("tcp://") :]).is_loopback


def _keywords(value: object) -> object:
    """One keyword need not be in a list. YAML takes some words for other things."""
    values = value if isinstance(value, list) else [value]
    if any(isinstance(each, bool) or each is None for each in values):
        raise ValueError('one is empty, or is read as true or false; put it in quotes, like "no"')
    return values


def _model(value: object, as_path: Callable[[object], Path | None]) -> Path | None:
    return NO_MODEL if isinstance(value, str) and value.lower() == "none" else as_path(value)


Endpoint = Annotated[str, AfterValidator(_endpoint)]
Span = Annotated[Duration, Field(gt=0)]
Name = Annotated[str, Field(coerce_numbers_to_str=True)]


class Curve(Section):
    key: RelativePath
    clients: list[RelativePath] = Field(min_length=1)


class Publish(Section):
    bind: Endpoint = DEFAULT_ENDPOINT
    replay: Endpoint | None = Field(
        default_factory=lambda set_: (
            DEFAULT_REPLAY if set_.get("bind") == DEFAULT_ENDPOINT else None
        )
    )
    heartbeat: Span = 1.0
    curve: Curve | None = None
    insecure: bool = False

    @pydantic.model_validator(mode="after")
    def _guarded(self) -> Self:
        for endpoint in (self.bind, self.replay):
            if endpoint and not (_is_local(endpoint) or self.curve or self.insecure):
                raise ValueError(
                    f"anyone who can reach {endpoint} could read the alerts; bind 127.0.0.1, "
                    "or set curve, or add insecure: true if the network is private"
                )
        return self


class Http(Section):
    listen: Address = HostPort("127.0.0.1", 9464)
    token: Secret | None = None
    control_token: Secret | None = None

    @pydantic.model_validator(mode="after")
    def _guarded(self) -> Self:
        if not self.listen.is_loopback and not self.token:
            raise ValueError(f"{self.listen} can be reached from other machines; add a token")
        return self


class Topic(Section):
    threshold: float | None = Field(None, gt=0, le=1)
    false_alarms_per_hour: float | None = Field(None, gt=0)
    hold: Duration = Field(0.0, alias="for")
    enabled: bool = True
    keywords: Annotated[list[Name], BeforeValidator(_keywords)] = Field(default_factory=list)
    sensitivity: float = Field(1.0, ge=0.5, le=1.5)
    sources: list[Name] = Field(default_factory=list)  # empty: all
    parties: list[Name] = Field(default_factory=list)

    @pydantic.model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.threshold is not None and self.false_alarms_per_hour is not None:
            raise ValueError("threshold and false_alarms_per_hour both set the threshold; keep one")
        return self

    def covers(self, source: str, party: str) -> bool:
        """Say whether it may alert on such a channel. An unknown source or party, "", may."""
        return all(
            not name or not allowed or name.casefold() in map(str.casefold, allowed)
            for name, allowed in ((source, self.sources), (party, self.parties))
        )


class SecondOpinion(Section):
    recognizer: str = "large"
    deadline: Span = 2.0


class Config(Section):
    state_dir: RelativePath = Field(
        default_factory=lambda: Path(os.environ.get("STATE_DIRECTORY", "state")),
        validate_default=True,
    )
    model: Annotated[RelativePath | None, WrapValidator(_model)] = None
    recognizer: str | None = None  # only without a topic model, which names its own
    sources: list[dict[str, Any]] = Field(default_factory=lambda: [{"type": "audiosocket"}])
    publish: Publish = Publish()
    sinks: list[dict[str, Any]] = Field(default_factory=list)
    http: Http | None = None
    retention: Span = 7 * 86400.0
    topics: dict[Name, Topic] = Field(default_factory=dict)
    half_lives: list[Span] | None = Field(None, min_length=1, max_length=4)
    evidence: bool = True
    second_opinion: SecondOpinion | None = None
    max_calls: int = Field(2000, gt=0)
    ignore: list[RelativePath] = Field(default_factory=list)
    workers: int | None = Field(None, gt=0)
    drain: Duration = 0.0


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice; plain YAML would drop the first without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value!r} is given twice; merge the two"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise TopicspotError(f"{path} is over 1 MB, which is too large for a configuration")
        document = yaml.load(text, _Loader)
    except OSError as error:
        raise TopicspotError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise TopicspotError(f"{path}{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise TopicspotError(f"{path} is not text; save it as UTF-8") from None
    except RecursionError:
        raise TopicspotError(f"{path} is nested too deeply") from None
    return validate(Config, document, path.parent)
