"""What the questions that are lists of steps, with an outcome for each, have in common."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import msgspec

from hitherto_spec import values
from hitherto_spec.errors import BadValue, GuardError
from hitherto_spec.events import MISSHAPEN
from hitherto_spec.guards.parser import parse_guards
from hitherto_spec.guards.printer import show_guards
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.text import clip

Message: TypeAlias = dict[str, Any]
Q = TypeVar("Q", bound=msgspec.Struct)


class Script(ABC, Generic[Q]):
    """One kind of question: its form, its answer, smaller ones like it, and its text."""

    noun: ClassVar[str]
    feature: ClassVar[str]
    outcome: ClassVar[type[msgspec.Struct]]
    defaults: ClassVar[Mapping[str, object]] = {}  # a case may leave these out
    form: type[Q]

    @abstractmethod
    def verify(self, asked: Q) -> None:
        """Raises BadValue for what its form alone does not rule out."""

    @abstractmethod
    def plainer(self, question: Message) -> Iterator[Message]:
        """Variants with as many steps, which need not be well formed."""

    @abstractmethod
    def heading(self, question: Message) -> Iterator[str]:
        """All but the steps, for people."""

    @abstractmethod
    def rules_of(self, question: Message) -> set[str]:
        """Those that its steps turn on."""

    @property
    def keys(self) -> tuple[str, ...]:
        return self.form.__struct_fields__

    def parsed(self, question: Message) -> Q:
        try:
            return msgspec.convert(question, self.form)
        except (*MISSHAPEN, RecursionError) as error:
            raise BadValue(f"the {self.noun} is wrong: {clip(str(error), 200)}") from None

    def check(self, question: Message) -> Q:
        asked = self.parsed(question)
        values.copy_value(question["steps"])
        self.verify(asked)
        return asked

    def normal(self, outcomes: object) -> list[Message]:
        """Without unknown keys, or those that have their defaults."""
        form: Any = list
        try:
            return list(map(msgspec.to_builtins, msgspec.convert(outcomes, form[self.outcome])))
        except MISSHAPEN as error:
            raise BadValue(f"`outcomes` is wrong: {clip(str(error), 200)}") from None

    def smaller(self, question: Message, spans: Iterable[tuple[int, int]]) -> Iterator[Message]:
        """`spans` are stretches of its steps to cut out."""
        steps = question["steps"]
        yield from ({**question, "steps": steps[:start] + steps[end:]} for start, end in spans)
        yield from ({**question, key: plain} for key, plain in self.defaults.items())
        yield from self.plainer(question)

    def lines(
        self, question: Message, given: Sequence[tuple[str, Any]], place: int | None
    ) -> Iterator[str]:
        """The steps up to `place`, where the `given` answers first differ, and each one's there."""
        yield from (*self.heading(question), "")
        steps = question["steps"]
        for n, step in enumerate(steps if place is None else steps[: place + 1]):
            agreed = given[0][1][n] if given and n != place else None
            outcome = f"  => {values.spell(agreed)}" if agreed else ""
            yield f"{'>' if n == place else ' '}{n + 1:>3} {values.spell(step)}{outcome}"
        if place is not None:
            yield ""
            yield from (f"{name}: {values.spell(outcomes[place])}" for name, outcomes in given)


def guards_in(text: str) -> GuardFile:
    try:
        return parse_guards(text)
    except GuardError as error:
        raise BadValue(f"the guards are wrong: {error.message}", hint=error.hint) from None


def pruned(data: Any) -> Iterator[Any]:
    """JSON data with one member taken out, at any depth, the outermost first."""
    if isinstance(data, list):
        yield from (data[:n] + data[n + 1 :] for n in range(len(data)))
        for n, item in enumerate(data):
            yield from ([*data[:n], less, *data[n + 1 :]] for less in pruned(item))
    elif isinstance(data, dict):
        yield from ({k: value for k, value in data.items() if k != key} for key in data)
        for key, value in data.items():
            yield from ({**data, key: less} for less in pruned(value))


def without_definition(text: str, name: str) -> str:
    guards = parse_guards(text)
    rest = {other: one for other, one in guards.definitions.items() if other != name}
    return show_guards(dataclasses.replace(guards, definitions=rest))
