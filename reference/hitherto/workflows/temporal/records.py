"""What Temporal stores for a run: names and payloads, and how they are made.

A history is replayed by later releases. So a change to these, to the numbers here, or to when a
workflow gives which command, needs a new format, and the old behaviour for the old one.
"""

import hashlib
import json
import sys
import traceback
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from hitherto.guards import wire
from hitherto.guards.stamps import Stamp
from hitherto.guards.state import KNOWN, Known
from hitherto.values.packing import Packed
from hitherto.workflows.errors import RunDenied, RunFailed, RunViolated
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.stepper import Message, Stepper
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.text import clip

T = TypeVar("T")


FORMAT = 2  # the newest. Only a run with a context needs it, so any other has format 1
RUN, LIFELINE = "hitherto.run", "hitherto.lifeline"  # workflows
POST = "hitherto.post"  # the signal
JOIN, ACT, REST = "hitherto.join", "hitherto.act", "hitherto.rest"  # activities
KEEP, FETCH, TIME = "hitherto.keep", "hitherto.fetch", "hitherto.time"
FAILED, REFUSED = "RunFailed", "RunRefused"  # how a run's workflow fails

# Temporal takes 2 MB in a payload, 4 MB in a workflow task's commands, and 50 MB in a history.
PAYLOAD = 1_500_000
SAVED = 16_000_000
GROWTH = 8_000_000  # of one history, before it is continued as new
_LONGEST_NAME = 80  # bytes, so that a whole id has at most the 255 that some servers allow


class Tuning(Struct, frozen=True):
    """Fixed when a run starts, so that every worker replays it alike."""

    events: int = 4000  # in one history, before it is continued as new
    window: int = 1_000_000  # how far a sender may be ahead: bytes, and 1,000 for each message
    patience: float = 10.0  # seconds until a silent worker's task goes to another


class Ledger(Struct, frozen=True):
    id: str
    name: str


class Start(Struct, frozen=True):
    """The input of a run's workflow."""

    format: int
    run: str
    header: dict[str, Any]  # as a ledger has it
    timeout: float | None
    tuning: Tuning
    ledgers: dict[str, Ledger]  # those that the lifelines had in earlier attempts


class Join(Struct, frozen=True):
    run: str
    lifeline: str
    arguments: dict[str, Packed]
    ledger: Ledger | None
    context: str | None = None


class Joined(Struct, frozen=True):
    lifeline: str
    ledger: Ledger


class Role(Struct, frozen=True):
    """What stays the same for a lifeline throughout an attempt."""

    run: str
    lifeline: str
    attempt: str  # the start of its peers' workflow ids
    ledger: Ledger
    timeout: float | None
    tuning: Tuning
    context: str | None = None


class Leg(Struct, frozen=True):
    """The input of a lifeline's workflow: one history's worth of its life."""

    format: int
    role: Role
    arguments: dict[str, Packed] | None = None  # only for the start lifeline's first leg
    count: int = 0  # of its events so far
    kept: list[str] = []  # the ledger's keys for the start of a text that is too long
    text: str = ""  # a line of Saved, then a line for each Post that came after it was made


class Letter(Struct, frozen=True):
    serial: int  # on its channel, from 1
    number: int  # of the event that sent it
    content: dict[str, Packed] | bool
    stamp: str | None
    load: int = 0  # of the channel's letters up to this one


class Post(Struct, frozen=True):
    """A signal."""

    sender: str
    letters: list[Letter] = []
    taken: int = 0  # the load of the latest letter that its sender has received from this side


class Channel(Struct):
    """Both directions between a lifeline and one other."""

    sent: int = 0
    load: int = 0
    taken: int = 0  # of that load, as far as this side has been told
    received: int = 0
    received_load: int = 0
    reported: int = 0  # of that load
    waiting: list[Letter] = []  # only in a save


class Progress(Struct, frozen=True):
    """A stepper's."""

    position: int
    count: int
    variables: dict[str, Packed]
    monitor: str | None


class Saved(Struct, frozen=True):
    progress: Progress
    channels: dict[str, Channel]


class Job(Struct, frozen=True):
    """An action to perform. Its progress has only the variables that the action reads."""

    role: Role
    progress: Progress
    only_look: bool = False  # for whether it has committed


class Due(Struct, frozen=True):
    """An event that waits for its time. The `Reply` has that as its result."""

    role: Role
    position: int
    count: int  # of the events before it


class Piece(Struct, frozen=True):
    role: Role
    key: str
    text: str = ""


class Failure(Struct, frozen=True):
    lifeline: str
    action: str
    file: str | None
    line: int | None
    message: str
    hint: str = ""
    notes: list[str] = []
    violation: tuple[str, int, str] | None = None  # the invariant, the event, and the reason
    denial: tuple[str, list[str], str] | None = None  # the tool, the guards, and the reason


class Reply(Struct, frozen=True):
    result: list[Packed] = []  # the action's outcome if it has its event, and else none
    replayed: bool = False
    failure: Failure | None = None


class Asked(Struct, frozen=True):
    """The heartbeat of an action that waits for a person."""

    lifeline: str
    position: int
    id: str
    text: str
    form: Any


class Ending(Struct, frozen=True):
    """The result of a lifeline's workflow."""

    lifeline: str
    count: int
    position: int
    finished: bool  # if so, any failure is that of the run's result
    result: Packed = None
    failure: Failure | None = None


_spell = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def text_of(record: object) -> str:
    """In ASCII, and on one line."""
    return _spell(msgspec.to_builtins(record))


def parse(text: str | bytes, kind: type[T]) -> T:
    return msgspec.convert(json.loads(text), kind)


def payload(record: object) -> RawValue:
    """Raw, so that it is the same with any client's converters. Codecs still apply."""
    data = text_of(record).encode()
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=data))


def read(raw: RawValue, kind: type[T]) -> T:
    return parse(raw.payload.data, kind)


def format_for(context: str | None) -> int:
    """A worker that would drop the context must leave the run alone."""
    return 1 if context is None else FORMAT


def check_format(raw: RawValue) -> None:
    """Only the task fails, so the run waits for a newer worker."""
    if (found := json.loads(raw.payload.data)["format"]) > FORMAT:
        raise RuntimeError(f"the run has format {found}, and this Hitherto knows up to {FORMAT}")


def size_within(record: object, what: str) -> int:
    if (size := len(text_of(record))) > PAYLOAD:
        raise too_large(what, size, PAYLOAD)
    return size


def too_large(what: str, size: int, most: int) -> BadValue:
    return BadValue(
        f"{what} would take {size:,} bytes as JSON, and on Temporal the most is {most:,}",
        hint="keep a large value in a file or a database, and pass its name",
    )


def task_queue(definition: Definition, lifeline: str | None = None) -> str:
    """It has the fingerprint, so a worker with another workflow never gets the run's tasks."""
    shared = f"hitherto/{_fitted(definition.program.name)}/{definition.fingerprint}"
    return shared if lifeline is None else f"{shared}/{_fitted(lifeline)}"


def run_id(run: str) -> str:
    return f"hitherto/{_fitted(run)}"


def lifeline_id(attempt: str, lifeline: str) -> str:
    return f"{attempt}/{_fitted(lifeline)}"


def _fitted(name: str) -> str:
    data = name.encode(errors="surrogatepass")
    if len(data) <= _LONGEST_NAME and name.isprintable() and "#" not in name:
        return name
    return f"{ascii(name)[1:41]}#{hashlib.sha256(data).hexdigest()[:32]}"


_LONGEST_TEXT = 10_000


def progress_of(stepper: Stepper, names: Iterable[str]) -> Progress:
    guards, state, monitor = stepper.definition.guards, stepper.state, None
    if guards is not None and state is not None:
        stamp = Stamp("", stepper.lifeline, stepper.count, guards.plan.digest, state[KNOWN])
        monitor = wire.save(guards.plan, stamp, state)
    variables = {name: stepper.variables[name] for name in names}
    return Progress(stepper.position, stepper.count, variables, monitor)


def restore_progress(stepper: Stepper, progress: Progress) -> None:
    stepper.position, stepper.count = progress.position, progress.count
    stepper.variables = dict(progress.variables)
    if (guards := stepper.definition.guards) is not None:
        _, stepper.state = wire.restore(guards, progress.monitor or "")


def stamp_of(stepper: Stepper, message: Message) -> str | None:
    if (guards := stepper.definition.guards) is None:
        return None
    stamp = Stamp(stepper.run, message.sender, message.number, guards.plan.digest, message.known)
    return wire.encode(guards.plan, stamp, None, most=sys.maxsize)  # a letter has its own limit


def known_from(stepper: Stepper, stamp: str | None) -> Known:
    if (guards := stepper.definition.guards) is None:
        return ()
    return wire.decode(guards.plan, stamp or "", None, most=sys.maxsize)._known


def as_record(error: RunFailed) -> Failure:
    notes, cause = list(getattr(error, "__notes__", ())), error.__cause__
    if cause is not None and not isinstance(cause, HithertoError):
        for frame in traceback.extract_tb(cause.__traceback__)[-1:]:
            notes.append(f"  raised at {frame.filename}:{frame.lineno}, in {frame.name}")
    violation = denial = None
    if isinstance(error, RunViolated):
        violation = error.name, error.index, clip(error.reason, 5 * _LONGEST_TEXT)
    elif isinstance(error, RunDenied):
        denial = error.tool, list(error.names), clip(error.reason, 5 * _LONGEST_TEXT)
    message, hint = (clip(text, _LONGEST_TEXT) for text in (error.message, error.hint))
    where = error.lifeline, error.action, error.file, error.line
    return Failure(*where, message, hint, notes, violation, denial)


def as_error(run: str, failure: Failure) -> RunFailed:
    fields = ("lifeline", "action", "file", "line", "hint")
    where: dict[str, Any] = {"run": run} | {name: getattr(failure, name) for name in fields}
    error: RunFailed
    if failure.denial is not None:
        error = RunDenied(failure.message, **where).for_call(*failure.denial)
    elif failure.violation is None:
        error = RunFailed(failure.message, **where)
    else:
        error = violated = RunViolated(failure.message, **where)
        violated.name, violated.index, violated.reason = failure.violation
    for note in failure.notes:
        error.add_note(note)
    return error
