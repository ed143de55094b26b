"""The ways to learn topics."""

from dataclasses import dataclass
from typing import Literal

DEFAULT_METHOD, KEYWORDS = "linear", "keywords"
HALF_LIVES = (3.0, 60.0)


@dataclass(frozen=True)
class Counting:
    """What a method counts."""

    shortest: int
    longest: int
    floor: float  # a keystring that is less probable than this is not counted
    rows: Literal["best", "confused-best", "confused", "posteriors"]
    words: bool = False


Distance = Literal["euclidean", "cross-entropy"]


@dataclass(frozen=True)
class Method:
    counting: Counting
    distance: Distance | None  # None: weights are trained to tell the topics apart


METHODS = {
    DEFAULT_METHOD: Method(Counting(3, 4, 0.025, "posteriors", words=True), None),
    "enwn": Method(Counting(2, 4, 0.005, "best"), "euclidean"),
    "se": Method(Counting(2, 4, 0.005, "confused-best"), "euclidean"),
    "smart": Method(Counting(2, 4, 0.005, "confused-best"), "cross-entropy"),
    "extended-smart": Method(Counting(2, 4, 0.005, "confused"), "cross-entropy"),
    KEYWORDS: Method(Counting(1, 1, 0.025, "posteriors", words=True), None),
}
