"""The commands that drive a settlement machine, and the actions that it answers with.

spec/settlement.md gives their meaning. As JSON, each is an object whose `op` or `do` is the
class's name in lower case.
"""

from typing import Literal, TypeAlias

from msgspec import Struct

Scope: TypeAlias = tuple[str, ...]
Kind: TypeAlias = Literal["read", "reversible", "buffered", "irreversible"]
QUEUED: tuple[Kind, ...] = ("buffered", "irreversible")  # until the commit; in release order
Phase: TypeAlias = Literal[
    "starting",
    "open",
    "sealed",
    "waiting",
    "failing",
    "committing",
    "aborting",
    "committed",
    "aborted",
    "stuck",
]
State: TypeAlias = Literal[
    "waiting", "queued", "dropped", "started", "done", "failed", "undoing", "undone", "abandoned"
]
Outcome: TypeAlias = Literal["done", "not done", "unknown", "not tried"]
Resolution: TypeAlias = Literal["done", "not done", "retry", "abandon"]
Reply: TypeAlias = Literal["queued", "done", "failed", "unknown", "dropped", "refused"]
Refusal: TypeAlias = Literal["not open", "own write", "sibling", "late"]

RUN_KEYS = "#run"  # the first segment of a run key's scope


class _Command(Struct, frozen=True, gc=False, omit_defaults=True, tag_field="op", tag=str.lower):
    pass


class Begin(_Command, frozen=True):
    reads: tuple[Scope, ...] = ()
    writes: tuple[Scope, ...] = ()
    key: str | None = None
    wait: bool = False


class Speculate(_Command, frozen=True):
    branches: int


class Call(_Command, frozen=True):
    epoch: int
    kind: Kind
    scopes: tuple[Scope, ...]
    idempotent: bool = False
    lookup: bool = False
    voids: bool = True
    overlay: bool = False
    tries: int = 1


class Report(_Command, frozen=True):
    """How the run, look-up or undo that is in flight for a call has ended."""

    epoch: int
    number: int
    outcome: Outcome


class GiveUp(_Command, frozen=True):
    epoch: int
    scope: Scope


class RollBack(_Command, frozen=True):
    epoch: int
    number: int


class Seal(_Command, frozen=True):
    epoch: int
    gated: bool = False


class Approve(_Command, frozen=True):
    epoch: int


class Pick(_Command, frozen=True):
    epoch: int


class Fail(_Command, frozen=True):
    epoch: int
    reason: str


class Abort(_Command, frozen=True):
    epoch: int
    reason: str


class Resolve(_Command, frozen=True):
    epoch: int
    answer: Resolution


class Crash(_Command, frozen=True):
    pass


class Recover(_Command, frozen=True):
    pass


Command: TypeAlias = (
    Begin
    | Speculate
    | Call
    | Report
    | GiveUp
    | RollBack
    | Seal
    | Approve
    | Pick
    | Fail
    | Abort
    | Resolve
    | Crash
    | Recover
)


class _Action(Struct, frozen=True, gc=False, omit_defaults=True, tag_field="do", tag=str.lower):
    pass


class Record(_Action, frozen=True):
    """`calls` has the number and state of each call that differs from the last record."""

    epoch: int
    phase: Phase
    calls: tuple[tuple[int, State], ...] = ()


class Open(_Action, frozen=True):
    epoch: int


class Run(_Action, frozen=True):
    """`shows` has the queued writes that a read's overlay must show, in release order."""

    epoch: int
    number: int
    shows: tuple[int, ...] = ()


class LookUp(_Action, frozen=True):
    epoch: int
    number: int


class Undo(_Action, frozen=True):
    epoch: int
    number: int


class Answer(_Action, frozen=True):
    """What the maker of a call is told. Each call that gets a number gets one answer."""

    epoch: int
    number: int
    reply: Reply


class Refuse(_Action, frozen=True):
    epoch: int
    why: Refusal


class RolledBack(_Action, frozen=True):
    epoch: int


class Ask(_Action, frozen=True):
    epoch: int


class Settle(_Action, frozen=True):
    """`reason` is why it aborted, and None if it committed."""

    epoch: int
    reason: str | None = None


class Stick(_Action, frozen=True):
    epoch: int
    number: int
    doubt: bool


class Reject(_Action, frozen=True):
    """The command was out of place, and has changed nothing."""


Action: TypeAlias = (
    Record
    | Open
    | Run
    | LookUp
    | Undo
    | Answer
    | Refuse
    | RolledBack
    | Ask
    | Settle
    | Stick
    | Reject
)
