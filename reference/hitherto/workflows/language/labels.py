"""Tools that only a statement may call (W36).

`verify` knows an action by its label, and not by what it calls. So if the guards speak of a writing
tool's name, a call of that tool from any other place would pass by what has been proved.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from hitherto.guards.plan import Plan
from hitherto.settlement.embedding import screening
from hitherto.workflows.errors import WorkflowError
from hitherto_spec.guards import syntax
from hitherto_spec.text import clip
from hitherto_spec.workflows import tree


class UsedLabels:
    """The names that a workflow's guards can tell from others, as an event's label."""

    def __init__(self, plan: Plan, program: tree.Program) -> None:
        self._names: set[str] = set()
        self._patterns: list[re.Pattern[str]] = []
        for formula, _ in plan.parts:
            if isinstance(formula, syntax.Matches) and _is_label(formula.term):
                self._patterns.append(re.compile(formula.pattern))
            elif isinstance(formula, syntax.Compare):
                self._read(formula, program)

    def _read(self, formula: syntax.Compare, program: tree.Program) -> None:
        for one, other in ((formula.left, formula.right), (formula.right, formula.left)):
            if not any(map(_is_label, syntax.readings(one))):
                continue
            if isinstance(other, syntax.Literal) and _is_label(one):
                is_list = isinstance(other.value, list)
                if formula.operator in ("==", "!=") or is_list:
                    self._names.update(_strings(other.value))
                    continue
                if "in" in formula.operator and one is formula.right:
                    self._patterns.append(re.compile(re.escape(str(other.value))))
                    continue
            # As in `event == wanted`: it may mean any statement.
            acts = (act for act in tree.walk(program.body) if isinstance(act, tree.Act))
            self._names.update(act.label for act in acts)

    def __bool__(self) -> bool:
        return bool(self._names or self._patterns)

    def __contains__(self, name: str) -> bool:
        return name in self._names or any(pattern.search(name) for pattern in self._patterns)


def _is_label(term: syntax.Term) -> bool:
    return isinstance(term.term if isinstance(term, syntax.Remote) else term, syntax.Label)


def _strings(value: object) -> Iterator[str]:
    return (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str))


class Permit:
    """For one attempt at an action: one call of the tool that has its label, and of no other."""

    def __init__(self, used: UsedLabels, label: str) -> None:
        self._used, self._label = used, label
        self._tickets: list[None] = []  # a list, since `pop` is atomic between threads
        self._granted = False

    def grant(self) -> None:
        self._granted = True
        self._tickets.append(None)

    def __call__(self, tool: str) -> None:
        if tool not in self._used:
            return None
        if tool != self._label:
            where = f"inside `{clip(self._label)}`"
        elif not self._granted:
            where = "among the arguments of its statement"
        else:
            try:
                return self._tickets.pop()
            except IndexError:
                where = "twice by one statement"
        raise WorkflowError(
            f"the guards speak of `{clip(tool)}`, so it cannot be called {where}, "
            "where it would have no event",
            hint="make each call a statement of the workflow, or give the rule to the engine's "
            "guards, which see every call",
        )


def call_statement(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A statement's own call, once its arguments have been evaluated."""
    if isinstance(permit := screening.get(), Permit):
        permit.grant()
    return function(*args, **kwargs)
