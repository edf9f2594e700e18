"""What the oracle knows of a transaction, and the definitions that need nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hitherto_spec.settlement import lifecycle
from hitherto_spec.settlement.messages import QUEUED, RUN_KEYS, Call, Phase, Scope, State


class Claim(NamedTuple):
    scope: Scope
    write: bool


def is_prefix(short: Scope, long: Scope) -> bool:
    return long[: len(short)] == short


def overlap(one: Scope, other: Scope) -> bool:
    return is_prefix(one, other) or is_prefix(other, one)


def conflict(some: Iterable[Claim], others: list[Claim]) -> bool:
    return any((a.write or b.write) and overlap(a.scope, b.scope) for a in some for b in others)


@dataclass
class Entry:
    """A call that has a number."""

    number: int
    call: Call
    state: State
    guarded: tuple[Scope, ...] = ()  # the scopes of a read that a declared claim covered
    job: Literal["run", "lookup", "undo"] | None = None  # what is in flight
    unwanted: bool = False  # its savepoint has failed
    doubt: bool = False  # an attempt may have landed, or may yet
    looked_up: bool = False  # since the last run
    untried: bool = False  # the driver could not start its last job
    failures: int = 0

    @property
    def claims(self) -> list[Claim]:
        return [Claim(scope, self.call.kind != "read") for scope in self.call.scopes]

    @property
    def needs(self) -> list[Claim]:
        """What must be clear before a read or a reversible call starts."""
        reading = self.call.kind == "read"
        return [Claim(scope, False) for scope in self.guarded] if reading else self.claims

    @property
    def reached(self) -> bool:
        """Whether it has ever been run."""
        return self.state not in ("waiting", "queued", "dropped")

    @property
    def unfinished(self) -> bool:
        return self.state == "waiting" or self.job is not None


@dataclass
class Transaction:
    epoch: int
    phase: Phase = "starting"
    declared: list[Claim] = field(default_factory=list)
    key: str | None = None
    wait: bool = False
    group: int | None = None  # the first epoch of its group of branches
    picked: bool = False
    gated: bool = False
    asked: bool = False
    rolling: bool = False  # a savepoint is being rolled back
    committed: bool = False
    declined: bool = False  # its decision was withdrawn; a caller's `reason` may be any word
    reason: str | None = None
    calls: list[Entry] = field(default_factory=list)

    def move(self, event: str) -> None:
        self.phase = lifecycle.TRANSITIONS[self.phase, event]

    @property
    def undecided(self) -> bool:
        return lifecycle.allows(self.phase, "abort")

    @property
    def active(self) -> bool:
        """Whether its calls may still start."""
        return self.phase in ("open", "sealed")

    @property
    def key_claims(self) -> list[Claim]:
        return [] if self.key is None else [Claim((RUN_KEYS, self.key), True)]

    @property
    def footprint(self) -> list[Claim]:
        return self.key_claims + [claim for entry in self.calls for claim in entry.claims]

    @property
    def claims(self) -> list[Claim]:
        return self.footprint + (self.declared if self.phase in ("starting", "open") else [])

    @property
    def written(self) -> list[Claim]:
        return [c for entry in self.calls if entry.reached for c in entry.claims if c.write]

    @property
    def optimistic_reads(self) -> list[Claim]:
        return [
            claim
            for entry in self.calls
            if entry.call.kind == "read" and entry.reached
            for claim in entry.claims
            if claim.scope not in entry.guarded
        ]

    def in_release_order(self) -> list[Entry]:
        return [entry for kind in QUEUED for entry in self.calls if entry.call.kind == kind]

    def queued_before(self, later: Entry) -> list[Entry]:
        """The queued writes that `later` overlaps."""
        return [
            entry
            for entry in self.in_release_order()
            if entry.state == "queued"
            and entry.number < later.number
            and conflict(entry.claims, later.claims)
        ]

    def declinable(self, release: Entry) -> bool:
        """Whether no write has left an effect, and none but `release` is still to come."""
        others = (e for e in self.calls if e is not release and e.call.kind != "read")
        return not release.doubt and all(e.state in ("dropped", "failed", "undone") for e in others)

    def next_release(self) -> Entry | None:
        return next((e for e in self.in_release_order() if e.state in ("queued", "started")), None)

    def next_undo(self) -> Entry | None:
        standing = [
            entry
            for entry in self.calls
            if entry.call.kind == "reversible"
            and entry.state in ("started", "done", "undoing")
            and (entry.unwanted or not self.active)
        ]
        return standing[-1] if standing else None
