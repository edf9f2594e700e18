"""All that the judge sees: the world's log, and what clients did and were told.

A *stamp* is a place in the order of everything that happened in a run.
"""

import itertools
from dataclasses import dataclass, field

from tests.settlement.simulation.promises import PROMISES


@dataclass
class Request:
    verb: str  # call, undo, lookup, read or image
    tool: str
    token: str  # names the client's call
    cell: str
    key: str
    own_key: str = ""  # an undo's
    attempt: int = 0
    image: tuple | None = None
    fault: str | None = None
    sent: int = 0
    landed: int | None = None
    applied: bool = False  # the endpoint did not refuse it, or know it for a repeat
    recalled: bool = False
    answer: str = "unknown"  # as its sender saw it
    answered: int | None = None
    seconds: float = 0  # for which its sender waited


@dataclass(eq=False)
class Act:
    """One thing that a block did."""

    verb: str  # read, write, gate or rollback
    savepoints: tuple[int, ...]
    tool: str = ""
    path: str = ""
    token: str = ""
    outcome: str | None = None  # done, failed, denied or doomed; None if the block never learnt it
    value: object = None
    scope: str = ""  # as it was claimed, which may be more than `path`
    asked: int | None = None
    asked_at: float = 0
    answered: float = float("inf")
    answered_at: float = float("inf")
    role: str = ""

    @property
    def kind(self):
        return PROMISES[self.tool].kind


@dataclass(eq=False)
class Attempt:
    """One run of a block."""

    name: str
    epoch: int
    began: int
    began_at: float
    acts: list[Act] = field(default_factory=list)
    ended: int | None = None
    ended_at: float | None = None  # if it ended without an exception
    chosen: bool = False

    def kept(self, verb):
        gone = {act.savepoints[-1] for act in self.acts if act.verb == "rollback"}
        return [act for act in self.acts if act.verb == verb and gone.isdisjoint(act.savepoints)]


@dataclass
class Ending:
    """How a process ended, if it has."""

    how: str | None = None  # crash, ledger failure or close
    stamps: list[int] = field(default_factory=list)


@dataclass
class Visit:
    """One client's use of the engine."""

    job: object
    process: Ending
    began: int
    began_at: float
    attempts: list[Attempt] = field(default_factory=list)
    cancelled: int | None = None  # the stamp of the first request
    cancelled_next: bool = False  # at the first await after it was told
    told: str | None = None  # result, aborted, raised, denied, stuck, cancelled or stopped
    detail: object = None
    epoch: int = 0  # that its `Aborted` named; a retry may end before its block begins
    told_at: float | None = None
    stamp: int | None = None


@dataclass
class Halt:
    """What a `Stuck` said, and what a person answered."""

    epoch: int
    committed: bool
    tool: str
    key: str
    verb: str  # call or undo
    doubt: bool
    stamp: int
    at: float
    process: Ending
    answer: str | None = None


@dataclass
class History:
    requests: list[Request] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    halts: list[Halt] = field(default_factory=list)
    pages: list[Halt] = field(default_factory=list)  # what the log said was stuck
    declines: list[int] = field(default_factory=list)  # the epochs that anyone was told of
    processes: list[Ending] = field(default_factory=list)
    blows: list[str] = field(default_factory=list)
    surprises: list[tuple[str, str]] = field(default_factory=list)
    cells: dict[str, tuple[str, ...]] = field(default_factory=dict)
    shared: bool = False  # its ledger is on PostgreSQL

    def __post_init__(self):
        self.stamp = itertools.count(1).__next__

    def attempts(self):
        return [(visit, attempt) for visit in self.visits for attempt in visit.attempts]
