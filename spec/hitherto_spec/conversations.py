"""What each step of a conversation comes to (spec/conversations.md, V1 to V16).

The whole run is kept as a trace, and the guards' oracle is asked about all of it at every step.
This is the definition that `Conversation` is held to, and shares no code with it. Keep it obvious.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import msgspec

from hitherto_spec import exact_json, values
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import declarations
from hitherto_spec.guards.data import as_data
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.parser import parse_guards
from hitherto_spec.guards.runs import moments
from hitherto_spec.guards.syntax import GuardFile

Line: TypeAlias = dict[str, Any]


class _Step(msgspec.Struct, frozen=True, tag_field="do", tag=str.lower):
    pass


class User(_Step, frozen=True):
    text: str


class Reply(_Step, frozen=True):
    text: str


class Call(_Step, frozen=True):
    id: str  # no other call has it
    tool: str
    args: dict[str, Any] = {}


class Answer(_Step, frozen=True):
    id: str
    result: Any
    failed: bool = False
    result_json: Any = msgspec.UNSET


class Abandon(_Step, frozen=True):
    id: str


class Context(_Step, frozen=True):
    value: Any


class Resume(_Step, frozen=True):
    guards: str | None = None  # their text, if they are edited


Step: TypeAlias = User | Reply | Call | Answer | Abandon | Context | Resume


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    denied: list[str] | None = None
    violations: list[list[str]] = []  # each a lifeline and an invariant
    refused: bool = False


def outcomes(
    guards: str, steps: Iterable[Step], guarded: Mapping[str, str], observe: bool
) -> list[Outcome]:
    """This definition keeps every event, so it refuses no edit of the guards."""
    return list(map(Definition(guards, guarded, observe).step, steps))


class Definition:
    def __init__(self, guards: str, guarded: Mapping[str, str], observe: bool) -> None:
        self.guards, self.guarded, self.observe = parse_guards(guards), guarded, observe
        self.trace: list[Line] = []
        self.context: Any = None
        self.waiting: dict[str, Line] = {}
        self.uncounted: set[str] = set()

    def step(self, step: Step) -> Outcome:
        match step:
            case User(text):
                return self.message(self.event("User", "user", {"text": text}), "Assistant")
            case Reply(text):
                return self.message(self.event("Assistant", "reply", {"text": text}), "User")
            case Call():
                return self.call(step)
            case Answer():
                return self.answer(step)
            case Abandon(id_):
                self.waiting.pop(id_, None)
            case Context(value):
                self.context = {} if value is None and self.context is not None else value
            case Resume(str(guards)):
                self.guards = parse_guards(guards)
        return Outcome()

    def event(self, lifeline: str, label: str, sets: Mapping[str, Any]) -> Line:
        if lifeline != "User" and self.context is not None:
            sets = {**sets, "context": self.context}
        return {"lifeline": lifeline, "event": label, "set": sets}

    def sending(self, event: Line) -> Line:
        return event | {"send": f"m{len(self.trace)}"}

    def message(self, event: Line, receiver: str) -> Outcome:
        sent = self.sending(event)
        events = [sent, self.event(receiver, "", {}) | {"recv": sent["send"]}]
        if not all(map(self.fits, events)):
            return Outcome(refused=True)
        violations = []
        for one in events:
            self.trace.append(one)
            false = self.false_at_the_end(self.trace, self.invariants(one["lifeline"]))
            violations += [[one["lifeline"], name] for name in false]
        return Outcome(violations=violations)

    def call(self, call: Call) -> Outcome:
        sets = {"tool": call.tool, "args": call.args}
        event = self.sending(self.event("Assistant", call.tool, sets))
        if not self.fits(event):
            if self.observe:
                self.uncounted.add(call.id)
            return Outcome(denied=[])
        asked = self.invariants("Assistant")
        if call.tool in self.guarded and self.guarded[call.tool] not in asked:
            asked.append(self.guarded[call.tool])
        false = self.false_at_the_end([*self.trace, event], asked)
        if self.observe or not false:
            self.trace.append(event)
            self.waiting[call.id] = event
        return Outcome(denied=false or None)

    def answer(self, answer: Answer) -> Outcome:
        if answer.id not in self.waiting:
            return Outcome(refused=answer.id not in self.uncounted)
        call = self.waiting[answer.id]
        sets = {
            "tool": call["set"]["tool"],
            "args": call["set"]["args"],
            "result": answer.result,
            "result_json": _structured(answer),
            "failed": answer.failed,
        }
        event = self.event("Tool", call["event"], sets) | {"recv": call["send"]}
        outcome = self.message(event, "Assistant")
        if not outcome.refused:
            del self.waiting[answer.id]
        return outcome

    def invariants(self, lifeline: str) -> list[str]:
        return [
            name
            for name, one in self.guards.definitions.items()
            if one.keyword == "invariant" and one.at in (None, lifeline)
        ]

    def false_at_the_end(self, trace: list[Line], names: list[str]) -> list[str]:
        holding = Oracle(moments(trace), self.guards).named if names else {}
        return [name for name in names if len(trace) - 1 not in holding[name]]

    def fits(self, event: Line) -> bool:
        declared = self.guards.variables
        try:
            for path in declared:
                if (value := values.look_up(event["set"], path)) is not values.UNDEFINED:
                    declarations.check_value(declared, path, value)
        except BadValue:
            return False
        return True


def _structured(answer: Answer) -> Any:
    if answer.result_json is not msgspec.UNSET:
        return answer.result_json
    if not isinstance(answer.result, str):
        return answer.result
    try:
        return exact_json.loads(answer.result)
    except (ValueError, RecursionError):
        return None


def only_limits_differ(old: GuardFile, new: GuardFile) -> bool:
    """Whether V16 says that this edit is never refused."""

    def alike(one: Any, other: Any, places: int) -> bool:
        """Numbers may differ unless `places` is negative. It is how many more `@` may come."""
        if not isinstance(one, list) or not isinstance(other, list):
            return bool(one == other)
        if one[0] != other[0] or len(one) != len(other):
            return False
        if one[0] == "lit":
            are_numbers = values.kind(one[1]) == values.kind(other[1]) == "number"
            return values.equal(one[1], other[1]) or (are_numbers and places >= 0)
        if one[0] == "name" and one == other:
            bodies = (as_data(guards.definitions[one[1]].body) for guards in (old, new))
            return alike(next(bodies), next(bodies), places)
        is_plain = one[0] in ("not", "and", "or", "implies", "iff", "cmp", "arith")
        inside = places if is_plain else places - 1 if one[0] == "at" else -1
        return all(alike(a, b, inside) for a, b in zip(one[1:], other[1:], strict=True))

    def heads(guards: GuardFile) -> object:
        places = [(name, one.keyword, one.at) for name, one in guards.definitions.items()]
        return guards.lifelines, guards.variables, places

    names = [["name", name] for name in old.definitions]
    return heads(old) == heads(new) and all(alike(name, name, 1) for name in names)
