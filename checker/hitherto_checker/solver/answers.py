"""What the solver's calls return, and what they share."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from hitherto import Guards
from hitherto.guards.compiled import Compiled, read_guards
from hitherto_checker import outputs
from hitherto_checker.solver import transcripts
from hitherto_checker.solver.decide import Decision
from hitherto_checker.solver.search import NARROW
from hitherto_spec.errors import GuardError
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Keep
from hitherto_spec.text import counted

Path: TypeAlias = str | os.PathLike[str]
Witness: TypeAlias = Sequence[Mapping[str, Any]]

DEFAULT_TIMEOUT = 30.0


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A witness is a trace in causal order, whose last line is the event in question."""

    name: str
    result: str
    message: str
    witness: Witness | None = None
    second_witness: Witness | None = None  # of incomparable guards: what only the old one passes
    bound: int | None = None  # of an unknown: no run of this many events or fewer is a witness
    line: int | None = None  # of the definition
    chat: bool = False  # whether it is about conversations, and not about all runs
    actions: Sequence["Answer"] = ()  # of an invariant in `sat`: each action that it constrains

    @property
    def transcript(self) -> dict[str, Any] | None:
        """The witness as a chat transcript, if it is a conversation and one can hold it."""
        return transcripts.transcript_of(self.witness) if self.chat and self.witness else None

    def __bool__(self) -> bool:
        raise TypeError("an answer may be unknown, so it is no condition: compare its `result`")


@dataclass
class Outcome:
    """The answers of one command, with what it takes to draw them."""

    heading: str
    answers: list[Answer] = field(default_factory=list)
    drawn: list[tuple[str, GuardFile, Witness]] = field(default_factory=list)
    has_finding: bool = False
    warnings: Sequence[str] = ()

    def listed(self) -> Iterator[Answer]:
        """The answers, and then each of their actions once."""
        yield from self.answers
        yield from {id(one): one for answer in self.answers for one in answer.actions}.values()

    def show(
        self,
        title: str,
        witness: Witness | None,
        bodies: Mapping[str, Formula],
        asked: Mapping[str, str | None],
        kept: Mapping[str, Keep] | None = None,
    ) -> None:
        """Draw `witness` with the values of the `asked` names, each at its lifeline."""
        if witness is not None:
            definitions = {
                name: Definition("guard" if name in asked else "let", name, body, asked.get(name))
                for name, body in bodies.items()
            }
            self.drawn.append((title, GuardFile(definitions=definitions, kept=kept or {}), witness))

    def finish(self, html: Path | None) -> list[Answer]:
        """The end of a Python call."""
        for warning in self.warnings:
            warnings.warn(warning, stacklevel=3)
        self.draw(html)
        return self.answers

    def draw(self, html: Path | None) -> None:
        if html is not None:
            from hitherto_checker.chart import page  # slow to load, and seldom wanted

            notes = [f"{a.name}: {a.result}. {a.message}" for a in self.listed()] or ["No finding."]
            exhibits = [
                page.Exhibit(title, Compiled(file), lines) for title, file, lines in self.drawn
            ]
            page.write_page(html, page.witness_page(self.heading, notes, exhibits))


def source_of(guards: Guards | Path) -> GuardFile:
    return guards._compiled.plan.source if isinstance(guards, Guards) else read_guards(guards)


def file_of(guards: Guards | Path | None) -> str | None:
    if isinstance(guards, Guards):
        return guards._compiled.file
    return None if guards is None else os.fspath(guards)


def refuse_overwriting(output: Path | None, inputs: Iterable[object]) -> None:
    if output is not None:
        files = [one._compiled.file if isinstance(one, Guards) else one for one in inputs]
        outputs.refuse_overwriting(output, files)


def bodies_of(source: GuardFile) -> dict[str, Formula]:
    return {name: definition.body for name, definition in source.definitions.items()}


def asked_in(source: GuardFile, guards: Guards | Path | None) -> dict[str, Definition]:
    asked = {name: d for name, d in source.definitions.items() if d.keyword != "let"}
    if not asked:
        file = file_of(guards)
        hint = "add `guard NAME: FORMULA` or `invariant NAME: FORMULA`"
        raise GuardError("there is no guard or invariant to ask about", hint=hint, file=file)
    return asked


def as_decision(witness: Witness | None, definition: Definition | None) -> Witness | None:
    """A guard's witness ends in a decision, so that `check` can replay it."""
    if witness is None or definition is None or definition.keyword != "guard":
        return witness
    return [*witness[:-1], {**witness[-1], "decide": definition.name}]


def undecided(decision: Decision) -> str:
    searched = f"of up to {counted(decision.bound, 'event')}" if decision.bound else "so far"
    if decision.narrow_bound > decision.bound:
        events = counted(decision.narrow_bound, "event")
        narrow = f"{events} whose collections have {NARROW} items or fewer"
        searched = f"{searched}, nor of up to {narrow}" if decision.bound else f"of up to {narrow}"
    mend = " A longer --timeout may settle it." * decision.timed_out
    return f"There is no witness {searched}, and no proof: {decision.cause}.{mend}"
