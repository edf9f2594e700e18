"""A conversation in which it is not known whether some calls ran.

It is then several *histories*, one for each way that those calls went. Each event goes to all of
them, and a call is allowed only if all allow it. Those that no guard could tell apart are merged.
The hooks hear only of the first.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeVar

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.events import OpenCall
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.errors import Denied, StampError
from hitherto.guards.stamps import Stamp
from hitherto.values.encoding import as_seen
from hitherto_spec import chat
from hitherto_spec.errors import BadValue

MOST = 64
_LONGEST_TAIL = 1000  # steps
IN_DOUBT = "It is not known whether, or when, an earlier call ran. In one of those cases:"

_T = TypeVar("_T")


def distinct(histories: Iterable[_T], talk: Callable[[_T], Conversation]) -> list[_T]:
    """The first of each kind that later verdicts could tell apart."""
    found: dict[str, _T] = {}
    for one in histories:
        found.setdefault(talk(one).outlook(), one)
    return list(found.values())


class Other(NamedTuple):
    talk: Conversation
    calls: dict[tuple[str, int], OpenCall[Stamp]]  # its own, for each that waits in the first

    def copy(self) -> "Other":
        return Other(self.talk.copy(), dict(self.calls))


class Tail(NamedTuple):
    """Large monitors as they were last saved, and the steps since. That is quicker to store."""

    monitors: dict[str, str]
    steps: tuple[str, ...] = ()


class Histories(Conversation):
    """It is itself the first history, so whatever takes a conversation holds a call to them all."""

    others: tuple[Other, ...] = ()
    tail: Tail | None = None  # None unless it tells all, for which there must be one history

    @staticmethod
    def of(first: Conversation, others: Iterable[Conversation] = ()) -> "Histories":
        """It takes them over. None of them may have a call that waits."""
        first.__class__ = Histories
        assert isinstance(first, Histories)
        for other in others:
            first.tail = None
            first.others += tuple(Other(one.talk, {}) for one in Histories.of(other).twins())
        return first

    def copy(self, hooks: Hooks | None = None) -> Self:
        twin = super().copy(hooks)
        twin.tail = self.tail
        if self.others:
            twin.others = tuple(other.copy() for other in self.others)
        return twin

    def twins(self) -> list[Other]:
        """A quiet copy of each history."""
        calls = {_key(call): call for call in self.waiting}
        first = Other(super().copy(self.hooks.quiet()), calls)
        return [first, *(other.copy() for other in self.others)]

    def merge(self, more: Iterable[Other] = ()) -> None:
        """Raises StampError if too many are left."""
        if others := (*self.others, *more):
            self.tail = None
            self.others = tuple(distinct((Other(self, {}), *others), lambda one: one.talk)[1:])
        if len(self.others) >= MOST:
            raise StampError(
                "so many calls may or may not have run that the guards' verdicts cannot be known",
                hint="give each of them its answer in the history, or start a new conversation",
            )

    def saved_monitors(self) -> dict[str, str]:
        """Those of another history have its number before their names. A stored format."""
        saved = super().saved_monitors()
        for number, other in enumerate(self.others, 1):
            saved |= {f"{number}\n{n}": text for n, text in other.talk.saved_monitors().items()}
        return saved

    @staticmethod
    def split(monitors: Mapping[str, str]) -> list[dict[str, str]]:
        """What `saved_monitors` gave, for each history."""
        found: dict[str, dict[str, str]] = {"": {}}
        for name, text in monitors.items():
            number, _, lifeline = name.rpartition("\n")
            found.setdefault(number, {})[lifeline] = text
        return list(found.values())

    def user(self, text: str) -> None:
        super().user(text)
        if self.tail is not None:
            self._note(steps.Said, True, self._read("text", text) or "")
        for talk, _ in self._others():
            talk.user(text)

    def reply(self, text: str) -> None:
        super().reply(text)
        if self.tail is not None:
            self._note(steps.Said, False, self._read("text", text) or "")
        for talk, _ in self._others():
            talk.reply(text)

    def hand_to(self, agent: str) -> None:
        if agent != self.speaker:
            self.tail = None
        super().hand_to(agent)
        for talk, _ in self._others():
            talk.hand_to(agent)

    def try_call(
        self, tool: str, args: Any, id_: str | None = None, *, happened: bool = False
    ) -> OpenCall[Stamp] | Denied:
        if self.others and not happened:
            twins, denials = self.twins(), []
            for talk, _ in twins:
                talk.time = self.time
                if isinstance(denied := talk.try_call(tool, args), Denied):
                    denials.append(denied)
            if denials:
                return denials[0] if len(denials) == len(twins) else _in_doubt(denials[0])
        call = super().try_call(tool, args, id_, happened=happened)
        if self.tail is not None and not isinstance(call, Denied):
            self._note(steps.Called, call.sent.index, tool, call.args)
        if self.others and not isinstance(call, Denied):
            for talk, calls in self._others():
                calls[_key(call)] = talk.count_call(tool, args, id_)
        return call

    def answer(
        self,
        call: OpenCall[Stamp],
        result: Any,
        *,
        failed: bool = False,
        result_json: Any = chat.FROM_RESULT,
    ) -> None:
        super().answer(call, result, failed=failed, result_json=result_json)
        if self.tail is not None:
            is_apart = result_json is not chat.FROM_RESULT
            structured = (self._read("result_json", result_json),) if is_apart else ()
            kept = self._read("result" if is_apart or not self._parses_results else "", result)
            self._note(steps.Answered, call.sent.index, kept, bool(failed), structured)
        for talk, calls in self._others():
            if (own := calls.pop(_key(call), None)) is not None:
                talk.answer(own, result, failed=failed, result_json=result_json)

    def abandon(self, call: OpenCall[Stamp]) -> None:
        super().abandon(call)
        for talk, calls in self.others:
            if (own := calls.pop(_key(call), None)) is not None:
                talk.abandon(own)

    def _set_context(self, given: object) -> None:
        super()._set_context(given)
        for talk, _ in self.others:
            talk.context = given

    def _read(self, variable: str, value: object) -> Any:
        """As the guards see it, or None if it is a variable that they do not read."""
        try:
            return as_seen(value) if not variable or variable in self._plan.variables else None
        except BadValue:
            self.tail = None
            return None

    def _note(self, kind: Callable[..., steps.Step], *fields: object) -> None:
        tail, self.tail = self.tail, None
        # An event that had no time of its own has read the clock, which may since have moved.
        if self.time is None and any(map(self._plan.is_timed, self._states)):
            return
        if tail is not None and len(tail.steps) < _LONGEST_TAIL:
            step = steps.dump(kind(self.time or 0.0, self._context, *fields))
            self.tail = Tail(tail.monitors, (*tail.steps, step))

    def _others(self) -> tuple[Other, ...]:
        for other in self.others:
            other.talk.time = self.time
        return self.others


def _key(call: OpenCall[Stamp]) -> tuple[str, int]:
    return call.caller, call.sent.index


def _in_doubt(denied: Denied) -> Denied:
    where: dict[str, Any] = {"run": denied.run, "lifeline": denied.lifeline, "rules": denied.rules}
    reason = f"{IN_DOUBT} {denied.reason}"
    told = Denied(reason, names=denied.names, tool=denied.tool, arguments=denied.arguments, **where)
    told.for_model = f"{IN_DOUBT} {denied.for_model}"
    return told
