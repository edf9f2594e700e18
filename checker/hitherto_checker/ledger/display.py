"""A ledger's transactions as lines for a person. The caller makes each line printable."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from hitherto.settlement import scopes
from hitherto_checker.ledger.records import (
    Listing,
    Question,
    RecordedCall,
    RecordedDenial,
    RecordedTransaction,
    Resolution,
    flag,
    subject,
)
from hitherto_checker.ledger.runs import KeptName, RecordedRun, RunListing
from hitherto_spec.text import clip, counted
from hitherto_spec.values import spell

_TAKEN_UP = (
    "A running engine takes it up within a second; otherwise the next to open the ledger does."
)
_LONGEST_VALUE = 500
_MOST_ENTRIES = 5
_MOST_DENIALS = 20
_RETRY = "You cannot say, or have mended the cause. Only what is safe is tried again."
_RELEASE = {
    "done": "It has happened, or you did it by hand. The commit goes on from the next call.",
    "not done": "It has not happened, and never will. It is made again.",
    "abandon": "Give it up. It is not made again, and the calls after it are.",
}
_DECLINE = {"abandon": "Give it up. Nothing has happened, so the transaction ends as declined."}
_REVERSIBLE_CALL = {
    "done": "It has happened. It is then undone.",
    "not done": "It has not happened, and never will. It is not undone.",
    "abandon": "Give it up. If it has happened, it stays. The abort goes on.",
}
_UNDO = {
    "undone": "The call's effect is gone, and cannot land later. The abort goes on.",
    "not undone": "The undo has not happened, and never will. It is made again.",
    "abandon": "Give the undo up. What is left of the call's effect stays. The abort goes on.",
}


def listing(found: Listing, path: str) -> Iterator[str]:
    for each in found.transactions:
        yield f"{each.epoch}  {_time(each.began_at)}  {_standing(each)}  {_tools(each)}".rstrip()
        if (asked := each.question) is not None:
            yield f"  {_trouble(each, asked)}"
            if asked.pending is not None:
                yield f"  answer pending: {_resolution(asked.pending)}"
    if found.transactions:
        yield ""
    counts = [
        f"{found.stuck:,} stuck" if found.stuck else "Nothing stuck",
        f"{found.unsettled - found.stuck:,} under way",
        f"{found.committed:,} committed",
        f"{found.aborted:,} aborted",
    ]
    yield ", ".join(counts + [f"{found.pruned:,} pruned"] * bool(found.pruned)) + "."
    if found.unsettled > found.stuck:
        yield "If no engine is running, the next to open the ledger settles what is under way."
    unanswered = [t.epoch for t in found.transactions if t.question and not t.question.pending]
    if unanswered:
        yield f"See `{_command('show', path, unanswered[0])}`."
    if len(unanswered) < found.stuck:
        yield f"An answer is pending. {_TAKEN_UP}"


def transaction(found: RecordedTransaction, path: str) -> Iterator[str]:
    yield f"Transaction {found.epoch}: {_standing(found)}"
    yield f"  began: {_time(found.began_at)}"
    if found.run_key is not None:
        yield f"  run key: {_value(found.run_key)}"
    if found.run is not None:
        yield f"  run: {_value(found.run)}, whose turn is call 1"
    for call in _real_calls(found):
        yield ""
        yield from _call(call)
    for denial in found.denials:
        yield ""
        yield from _denial(denial)
    if (asked := found.question) is None:
        return
    yield ""
    yield f"Question {asked.number}: {_trouble(found, asked)}."
    yield f"Its key is {asked.key}."
    if asked.pending is not None:
        yield f"An answer is pending: {_resolution(asked.pending)}"
        yield _TAKEN_UP
        return
    yield "Find out what became of it, and run one of these, with a --note if you like."
    meanings = _UNDO if asked.about == "undo" else _RELEASE if found.committed else _REVERSIBLE_CALL
    if _would_decline(found, asked):
        meanings = meanings | _DECLINE
    command = f"{_command('resolve', path, found.epoch)} --question {asked.number}"
    for answer in asked.answers:
        yield ""
        yield f"  {command} {flag(answer)}"
        yield f"    {meanings.get(answer, _RETRY)}"


def runs(found: RunListing) -> Iterator[str]:
    for each in found.runs:
        denials = f", {counted(each.denials, 'denial')}" if each.denials else ""
        yield f"{_value(each.name)}  last in transaction {each.epoch}{denials}"
    if not found.runs:
        yield "No run: guards have judged no call here."


def run(found: RecordedRun) -> Iterator[str]:
    yield f"Run {_value(found.name)}" + f", as of transaction {found.epoch}" * bool(found.epoch)
    for epoch in found.unsettled:
        yield f"Transaction {epoch} has not settled, so its calls are not counted here."
    for name, state in found.lifelines.items():
        yield ""
        yield f"{name}, after {counted(state.events, 'event')}"
        for variable, value in state.variables.items():
            yield f"  {variable} = {_value(value)}"
        for kept_name, kept in state.kept.items():
            yield from _kept(kept_name, kept)
        for formula, truth in state.past.items():
            yield f"  {clip(formula, _LONGEST_VALUE)} is {spell(truth)}"
    if (earlier := len(found.denials) - _MOST_DENIALS) > 0:
        yield ""
        yield f"... {counted(earlier, 'earlier denial')} (see --json)"
    for denial in found.denials[-_MOST_DENIALS:]:
        yield ""
        yield from _denial(denial)


def _kept(name: str, kept: KeptName) -> Iterator[str]:
    if not kept.entries:
        yield f"  {name} holds nothing"
    if (earlier := len(kept.entries) - _MOST_ENTRIES) > 0:
        yield f"  {name} has {counted(earlier, 'earlier key')} (see --json)"
    for entry in kept.entries[-_MOST_ENTRIES:]:
        key = f"[{_value(entry.key)}]" * kept.is_table
        yield f"  {name}{key} = {_value(entry.value)}, written at event {entry.event}"


def _denial(denial: RecordedDenial) -> Iterator[str]:
    verb = "Would have denied" if denial.observed else "Denied"
    yield f"{verb} {denial.tool} in transaction {denial.epoch}, at {_time(denial.time)}"
    yield from (f"  {line}" for line in denial.reason.split("\n"))


def _real_calls(found: RecordedTransaction) -> Sequence[RecordedCall]:
    return found.calls[found.run is not None :]


def receipt(found: RecordedTransaction) -> Iterator[str]:
    asked = found.question
    assert asked is not None
    assert asked.pending is not None
    about = subject(asked, found.calls[asked.call - 1].tool)
    yield f'Recorded "{asked.pending.answer}" for {about} of transaction {found.epoch}.'
    yield _TAKEN_UP


def _would_decline(found: RecordedTransaction, asked: Question) -> bool:
    others = (call for call in found.calls if call.kind != "read" and call.number != asked.call)
    void = all(call.state in ("dropped", "failed", "undone") for call in others)
    return found.committed and not asked.doubt and void


def _fate(call: RecordedCall) -> str:
    """Of an abandoned call. A reversible one may have been given up at its undo."""
    if call.kind == "reversible":
        return "its effect may remain" if call.doubt else "it was not undone"
    return "it may or may not have happened" if call.doubt else "it did not happen"


def _call(call: RecordedCall) -> Iterator[str]:
    fate = f": {_fate(call)}" if call.state == "abandoned" else ""
    yield f"Call {call.number}: {call.tool} ({call.kind}), {call.state}{fate}"
    for scope in call.scopes:
        yield f"  scope: {scopes.show(tuple(scope))}"
    for name, value in (call.args or {}).items():
        yield f"  argument {clip(name)} = {_value(value)}"
    if call.key is not None:
        yield f"  key: {call.key}"
    if has_undo := call.kind == "reversible" and call.state in ("undoing", "undone", "abandoned"):
        yield f"  undo's key: {call.key}-undo"
    for label, value in (("before-image", call.before), ("result", call.result)):
        if value is not None:
            yield f"  {label}: {_value(value)}"
    if call.error:
        yield f"  last error: {call.error}"
    answered = "answered, for it or its undo" if has_undo else "answered"  # stored alike
    for resolution in call.resolutions:
        yield f"  {answered}: {_resolution(resolution)}"


def _standing(found: RecordedTransaction) -> str:
    reason = f" ({found.reason})" if found.reason else ""
    if abandoned := sum(call.state == "abandoned" for call in found.calls):
        reason += f", with {counted(abandoned, 'call')} abandoned"
    if found.phase != "stuck":
        return found.phase + reason
    if found.reason == "restored":  # the original may have gone on to commit
        return f"STUCK with no decision{reason}"
    return f"STUCK after it {'committed' if found.committed else 'aborted'}{reason}"


def _trouble(found: RecordedTransaction, asked: Question) -> str:
    what = "may or may not have happened" if asked.doubt else "did not happen"
    return f"{subject(asked, found.calls[asked.call - 1].tool)} {what}"


def _tools(found: RecordedTransaction) -> str:
    calls = _real_calls(found)
    names = list(dict.fromkeys(call.tool for call in calls if call.kind != "read"))
    return counted(len(calls), "call") + (f": {clip(', '.join(names), 60)}" if names else "")


def _resolution(resolution: Resolution) -> str:
    return resolution.answer + (
        f", with the note {_value(resolution.note)}" * bool(resolution.note)
    )


def _value(value: object) -> str:
    text = spell(value)
    return text if len(text) <= _LONGEST_VALUE else f"{clip(text, _LONGEST_VALUE)} (see --json)"


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _command(name: str, path: str, epoch: int) -> str:
    path = f"./{path}" if path.startswith("-") else path
    return f"hitherto ledger {name} {shlex.quote(path)} {epoch}"
