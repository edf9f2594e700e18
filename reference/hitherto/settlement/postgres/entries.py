"""What processes write in the shared log. As JSON, these are part of the ledger's format."""

import json
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import msgspec

from hitherto_spec.settlement import messages as m

T = TypeVar("T")


class _Entry(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="is", tag=str.lower):
    pass


class Step(_Entry, frozen=True):
    """A command for the scheduler, with what another process would need to go on from it."""

    command: m.Command
    tool: str = ""
    detail: dict[str, Any] = {}
    lacks_image: bool = False
    result: str | None = None  # JSON, for the run key


class Image(_Entry, frozen=True):
    epoch: int
    number: int
    before: dict[str, Any]


class Amend(_Entry, frozen=True):
    """More of a call's detail."""

    epoch: int
    number: int
    detail: dict[str, Any]


class Acknowledge(_Entry, frozen=True, tag="heed"):
    """Says only what every entry does: its author may start the jobs that it has been given."""


class Evict(_Entry, frozen=True):
    member: int


class Take(_Entry, frozen=True):
    """Its author will settle a transaction that has no owner. A stuck one needs an answer."""

    epoch: int
    calls: list[m.Call]  # with the promises that held when they were made, and hold for the author
    answer: m.Resolution | None = None
    note: str = ""
    question: int = 0


class Recover(_Entry, frozen=True):
    """Its author is the first to open a ledger that was moved from a file."""

    takes: list[Take]


Entry: TypeAlias = Step | Image | Amend | Acknowledge | Evict | Take | Recover


class Line(NamedTuple):
    """What the server has added to the entries of one append."""

    position: int
    member: int
    stamp: int  # microseconds of Unix time
    marker: int  # the position that the tables had reached
    confirmed: bool  # the tables have the run key that its last entry begins with; or that evicts
    size: int  # the characters of each entry, on average


class Codec(Generic[T]):
    """msgspec refuses a lone surrogate, as in a file name that is not UTF-8. `json` does not."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._encode, self._decode = (
            msgspec.json.Encoder().encode,
            msgspec.json.Decoder(kind).decode,
        )

    def encode(self, value: T) -> str:
        try:
            return self._encode(value).decode()
        except UnicodeEncodeError:
            return json.dumps(msgspec.to_builtins(value))

    def decode(self, text: str) -> T:
        """Raises ValueError or msgspec.MsgspecError."""
        value: T
        try:
            value = self._decode(text)
        except msgspec.DecodeError:
            value = msgspec.convert(json.loads(text), self._kind)
        return value


CODEC: Codec[list[Entry]] = Codec(list[Entry])
