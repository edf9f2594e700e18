"""A guard file with its generated code, which monitors and the checker share."""

import functools
import os
from collections.abc import Callable
from typing import Any

from hitherto.guards import state
from hitherto.guards.compiler import Program, compile_role
from hitherto.guards.plan import Plan
from hitherto.guards.state import State
from hitherto_spec import limits
from hitherto_spec.errors import GuardError
from hitherto_spec.guards.parser import parse_guards, too_large
from hitherto_spec.guards.printer import show_guards
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.text import UNDECODED, did_you_mean, encoding_of
from hitherto_spec.values import UNDEFINED


class Compiled:
    def __init__(self, source: GuardFile, file: str | None = None) -> None:
        self.file = file
        self.plan = Plan(source)
        if not self.plan.asked:
            raise GuardError(
                "there is no guard or invariant here, so nothing would be checked",
                hint="add `guard NAME: FORMULA` or `invariant NAME: FORMULA`",
                file=file,
            )
        self.declared = frozenset(source.variables)
        self.slots = {name: layout.slot for name, layout in self.plan.watched.items()}
        self._blank = state.blank_knowledge(self.plan)
        self.readings: dict[object, Callable[..., Any]] = {}  # a cache for `reading.value_at`
        self._programs: dict[str | None, Program] = {}

    @functools.cached_property
    def text(self) -> str:
        """With no comments, and in one layout."""
        return show_guards(self.plan.source)

    def program(self, lifeline: str) -> Program:
        role = self.plan.role(lifeline)
        if role not in self._programs:
            self._programs[role] = compile_role(self.plan, role)
        return self._programs[role]

    def start(self, lifeline: str, identity: str) -> State:
        known = list(self._blank)
        if layout := self.plan.watched.get(lifeline):
            known[layout.slot] = state.blank_record(layout, identity)
        variables = (UNDEFINED,) * len(self.plan.variables)
        program = self.program(lifeline)
        start = tuple(known), 0, "", variables, (False,) * len(program.slots), True
        if not self.plan.has_cells:
            return start
        return *start, tuple(state.blank_cell(self.plan, cell) for cell in program.cells), (), None

    def cannot_ask(self, name: str, lifeline: str) -> GuardError:
        """Why `name` is not among the verdicts of `lifeline`."""
        definition = self.plan.source.definitions.get(name)
        if definition is None:
            hint = did_you_mean(str(name), self.plan.asked)
            return GuardError(f"there is no guard named `{name}`", hint=hint)
        if definition.keyword == "let":
            return GuardError(f"`{name}` is a `let`", hint="declare it with `guard` to ask it")
        return GuardError(f"`{name}` can be asked only at {definition.at}, not at {lifeline}")


def read_guards(path: str | os.PathLike[str]) -> GuardFile:
    file = os.fspath(path)
    try:
        with open(file, "rb") as stream:
            data = stream.read(limits.GUARD_FILE_BYTES + 1)
    except OSError as error:
        hint = "on the command line, a formula goes after -e" * bool(set(file) & set("@<>=("))
        raise GuardError(
            f"cannot read the guards: {error.strerror}", hint=hint, file=file
        ) from None
    if len(data) > limits.GUARD_FILE_BYTES:
        raise too_large(file)
    hint = "save the file as UTF-8"
    try:
        text = data.decode(encoding_of(data), "surrogateescape")
    except UnicodeDecodeError as error:
        raise GuardError(f"the text is not {error.encoding}", hint=hint, file=file) from None
    if stray := UNDECODED.search(text):
        line = text.count("\n", 0, stray.start()) + 1
        column = stray.start() - text.rfind("\n", 0, stray.start())
        raise GuardError("the text is not UTF-8", hint=hint, file=file, line=line, column=column)
    return parse_guards(text, file)
