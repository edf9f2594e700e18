"""The world around a machine: a store, endpoints, a ledger and clients, as immutable values.

All of it is learnt from commands and actions. Nothing here looks inside a machine, or shares a
definition with one.
"""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from hitherto_spec.settlement import messages as m

X, Y = CELLS = ("d", "x"), ("d", "y")
PARENT = ("d",)
PROBES = [*CELLS, PARENT, (m.RUN_KEYS,), ()]  # where frontiers are compared


class Violation(Exception):
    def __init__(self, broken, detail):
        super().__init__(f"{broken}: {detail}")
        self.broken = broken


def require(holds, broken, detail):
    if not holds:
        raise Violation(broken, detail)


class Version(NamedTuple):
    epoch: int
    number: int


class Call(Struct, frozen=True, cache_hash=True):
    """A numbered call, and what its endpoint has seen of it."""

    command: m.Call
    number: int
    reply: str | None = None
    recorded: str | None = None
    rolled_back_after: int | None = None  # how many calls there were at its rollback
    job: str | None = None
    shows: tuple[int, ...] = ()
    result: str | None = None  # the job's true outcome, once it has taken effect
    strays: tuple[str, ...] = ()  # jobs that nobody waits for, and that may yet take effect
    saw: tuple | None = None  # the store as a read or a reversible call found it
    applied: bool = False
    undone: bool = False  # or voided
    untried: bool = False  # its release, look-up or undo could not start, and nobody has answered
    abandoned: bool = False

    @property
    def version(self):
        return Version(self.command.epoch, self.number)

    @property
    def deferred(self):
        return self.command.kind in ("buffered", "irreversible")

    @property
    def standing(self):
        return self.applied and not self.undone

    @property
    def accepted(self):
        """Whether it is a write that its maker was told to count on."""
        return self.command.kind != "read" and self.reply in ("queued", "done")

    @property
    def kept(self):
        return self.accepted and self.rolled_back_after is None

    @property
    def due(self):
        """Whether a commit must leave it standing. An abandoned call is due only if it landed."""
        return self.kept and (self.applied or not self.abandoned)

    def __str__(self):
        return f"call {self.number} of transaction {self.command.epoch}"


class Client(Struct, frozen=True, cache_hash=True):
    """A transaction, as its maker and the ledger know it."""

    epoch: int
    position: int | None = 0  # in its script; None once it has failed, crashed or settled
    begin: m.Begin = m.Begin()
    group: int | None = None
    calls: tuple[Call, ...] = ()
    opened: bool = False
    undeclared: bool = False  # it has touched what it had not declared, or had given up
    rolling: bool = False
    sealed: bool = False
    gate: str | None = None  # "shut", then "asked", then "passed"
    picked: bool = False
    doomed: bool = False  # its maker has been given reason to count on an abort
    failure_rests_on: tuple[int, ...] = ()  # reads that have not been seen to be current
    crashed: bool = False
    recorded: bool = False
    decided: bool = False
    stuck_at: int | None = None
    stuck_in_doubt: bool = False
    settled: bool = False

    @property
    def waits(self):
        return self.rolling or not all(call.reply for call in self.calls)

    def only_write_is(self, call):
        return self.decided and [c.number for c in self.calls if c.kept] == [call.number]

    def with_call(self, call, **changes):
        calls = list(self.calls)
        calls[call.number - 1] = replace(call, **changes)
        return replace(self, calls=tuple(calls))


class World(Struct, frozen=True, cache_hash=True):
    clients: tuple[Client, ...] = ()  # in epoch order, from 1
    store: tuple = ((),) * len(CELLS)  # for each cell, the versions that stand, oldest first
    down: bool = False
    crashes: float = 0  # each of these three is how many more may happen
    aborts: float = 0
    faults: float = 0

    def client(self, epoch):
        return self.clients[epoch - 1]

    def with_client(self, client, **changes):
        clients = list(self.clients)
        clients[client.epoch - 1] = replace(client, **changes)
        return replace(self, clients=tuple(clients))

    def with_call(self, call, **changes):
        return self.with_client(self.client(call.command.epoch).with_call(call, **changes))

    def siblings(self, client):
        group = [other for other in self.clients if other.group == client.group]
        return [other for other in group if client.group and other.epoch != client.epoch]


def cells(scopes):
    """The positions in the store of the cells that lie under these scopes."""
    return {n for n, cell in enumerate(CELLS) for scope in scopes if cell[: len(scope)] == scope}


def view(store, call):
    """The store, with None for each cell that the call does not touch."""
    touched = cells(call.command.scopes)
    return tuple(versions if n in touched else None for n, versions in enumerate(store))


def written(store, call):
    """A write adds its version to each of its cells, so a cell shows every write, in order."""
    touched = cells(call.command.scopes)
    return tuple((*old, call.version) if n in touched else old for n, old in enumerate(store))
