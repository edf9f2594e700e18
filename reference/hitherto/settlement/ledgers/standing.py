"""Which of a transaction's calls stand, as events of its run's conversation (spec/enforcement.md).

A guarded transaction's first call is its *turn*: a claim on the run, which reaches no tool. What
the guards were told is kept with the calls, as `Sighting`s, so it is as durable as they are. When
the transaction settles, `run_row` picks the steps that stand. That needs no guards, so it comes out
the same in recovery, and in every process that follows a shared log.
"""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple, TypeAlias

from hitherto.guards.conversation import steps
from hitherto.settlement.scheduler.state import NEVER_RUN, Entry, Holders, Txn, release_rank
from hitherto_spec.settlement import messages as m

TURN = "#turn"  # in the place of a tool's name
RUNS = "#conversation"  # the first segment of a run's scope
DETAIL = "guards"  # the key of a sighting in a call's detail

# A stored format. Each step is a pair: its place in the transaction's order, and its text.
#   of a turn:  run, policy; and if there are any: branch, notes, rollbacks, denials, numbered, and
#               closing: the step of the call that commits it, and the text of its answer
#   of a call:  call; and if there are any: answer, unsure, overlaid, result (if a guard reads that)
Sighting: TypeAlias = dict[str, Any]

# A stamp that has left cannot be taken back, so its events' numbers must never go to others. A
# `numbered` transaction takes its numbers from its epoch, which not even a crash hands out twice.
# If it aborts, what stands of it is numbered afresh, from this many further on.
MOST_NUMBERED = 500_000

_MAY_HAVE_LANDED = ("started", "done", "undoing", "abandoned")
# The scheduler gives these reasons only once it has validated the reads (S13, S16).
_VALIDATED = ("raised", "vetoed", "declined")


class RunRow(NamedTuple):
    """What one transaction added to a run; or, with a `state`, the run up to and including it."""

    run: str
    epoch: int
    policy: str  # the digest of the one that it was judged by
    steps: list[str]
    state: str | None = None


class PolicyRow(NamedTuple):
    digest: str
    text: str


class Standing(NamedTuple):
    """By the calls' numbers."""

    calls: set[int]
    answers: set[int]


def standing(
    tx: Txn,
    rollbacks: Sequence[Sequence[int]],
    answered: Container[int],
    unsure: Container[int],
    *,
    loses: bool = False,
    branch: bool = False,
    overlaid: Container[int] = (),
) -> Standing:
    """As it is, with the commit of an undecided `tx` taken for granted, unless it `loses`.

    `rollbacks` has each savepoint's first and last call. An `unsure` read may have seen the write
    of an earlier transaction that had not settled. `overlaid` has the reads with an overlay, which
    a recovered call does not show.
    """
    commits = tx.reason is None and not loses
    last_to_see = {n: last for first, last in reversed(rollbacks) for n in range(first, last + 1)}
    validated = commits or (tx.reason in _VALIDATED and not branch)
    # After a crash, or by a gate's word, it is not known which of its reads was stale.
    all_stale = tx.reason == "stale" and not any(entry.stale for entry in tx.calls)
    found, undone = Standing(set(), set()), Holders()
    for entry in tx.calls:
        number = entry.number
        if not entry.write:
            if number in answered or (tx.reason is None and entry.state in ("waiting", "started")):
                found.calls.add(number)
            spoilt = entry.stale or all_stale or (number in unsure and not validated)
            shown = entry.call.overlay or number in overlaid
            if not (spoilt or (undone.at and _saw(tx, entry, undone, last_to_see, shown))):
                found.answers.add(number)
        elif commits and number not in last_to_see and entry.state not in ("dropped", "undone"):
            if entry.state != "abandoned":
                found.answers.add(number)
            if entry.state != "abandoned" or entry.doubt:
                found.calls.add(number)
        else:
            if entry.state in _MAY_HAVE_LANDED and (tx.reason is not None or not loses):
                found.calls.add(number)
            for scope in entry.call.scopes if entry.state != "failed" else ():
                undone.add(scope, number)
    return found


def _saw(tx: Txn, read: Entry, undone: Holders, last_to_see: dict[int, int], shown: bool) -> bool:
    """Whether one of the `undone` writes was in force, or was laid over the result."""
    numbers = set().union(*(undone.after(scope, 0) for scope in read.call.scopes))
    return any(
        read.number <= last_to_see.get(number, read.number)
        and (tx.calls[number - 1].state not in NEVER_RUN or shown)
        for number in numbers
    )


def floor_of(epoch: int, *, aborted: bool) -> int:
    return (2 * epoch + aborted) * MOST_NUMBERED


def run_row(tx: Txn, sightings: Sequence[Sighting | None]) -> RunRow | None:
    """Of one that has settled. None if it adds nothing to a run."""
    if not sightings or (turn := sightings[0]) is None:
        return None
    seen = {number: one for number, one in enumerate(sightings[1:], 2) if one is not None}
    answered = {number for number, one in seen.items() if "answer" in one}
    unsure = {number for number, one in seen.items() if "unsure" in one}
    overlaid = {number for number, one in seen.items() if "overlaid" in one}
    rollbacks, branch = turn.get("rollbacks", ()), "branch" in turn
    found = standing(tx, rollbacks, answered, unsure, branch=branch, overlaid=overlaid)
    placed, released = list(turn.get("notes", ())), []
    closing = turn.get("closing", ()) if tx.reason is None else ()
    placed += [call for call, _ in closing]
    for number in found.calls & seen.keys():
        one, entry = seen[number], tx.calls[number - 1]
        placed.append(one["call"])
        if number not in found.answers:
            continue
        if entry.call.kind in m.QUEUED:
            released.append(entry)
        elif number in answered:
            placed.append(one["answer"])
    texts = [text for _, text in sorted(placed, key=lambda pair: pair[0])]
    for entry in sorted(released, key=release_rank):
        one = seen[entry.number]
        texts.append(one["answer"][1] if "answer" in one else _lost_answer(one["call"][1]))
    texts += [answer for _, answer in closing]
    if texts and "numbered" in turn:
        floor = floor_of(tx.epoch, aborted=tx.reason is not None)
        texts.insert(0, steps.dump(steps.Numbered(0, None, floor)))
    return RunRow(turn["run"], tx.epoch, turn["policy"], texts) if texts else None


def _lost_answer(call_text: str) -> str:
    """A look-up or a person has said that the call happened."""
    call = steps.load(call_text)
    assert isinstance(call, steps.Called)
    return steps.dump(steps.Answered(call.time, call.context, call.number, None, False))
