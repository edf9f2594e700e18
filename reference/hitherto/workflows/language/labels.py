"""Tools that only a statement may call (W36).

`verify` knows an action by its label, and not by what it calls. So if the guards speak of a writing
tool's name, a call of that tool from any other place would pass by what has been proved.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hitherto.settlement.embedding import screening
from hitherto.workflows.errors import WorkflowError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.walking import walk
from hitherto_spec.text import clip
from hitherto_spec.workflows import tree


class UsedLabels:
    """The names that a workflow's guards can tell from others, as an event's label."""

    def __init__(self, program: tree.Program) -> None:
        self._names: set[str] = set()
        self._patterns: list[re.Pattern[str]] = []
        guards, followed = program.guards, set[str]()

        def below(node: syntax.Node) -> Sequence[syntax.Node]:
            if isinstance(node, syntax.Named) and node.name not in followed:
                followed.add(node.name)
                return [guards.definitions[node.name].body]
            return () if self._read(node) else syntax.children(node)

        roots: list[syntax.Node] = [
            syntax.Named(name) for name, one in guards.definitions.items() if one.keyword != "let"
        ]
        roots += [part for keep in guards.kept.values() for w in keep.writes for part in w.parts]
        # As in `event == wanted`, or `keep calls[event] += 1`: it may mean any statement.
        if any([_is_label(node) for node in walk(*roots, below=below)]):  # noqa: C419 (to the end)
            acts = (act for act in tree.walk(program.body) if isinstance(act, tree.Act))
            self._names.update(act.label for act in acts)

    def _read(self, node: syntax.Node) -> bool:
        """Whether it tests the label against a constant, which is then noted."""
        if isinstance(node, syntax.Defined):
            return _is_label(unwrapped(node.term))
        if isinstance(node, syntax.Matches) and _is_label(unwrapped(node.term)):
            self._patterns.append(re.compile(node.pattern))
            return True
        if not isinstance(node, syntax.Compare):
            return False
        left, right = unwrapped(node.left), unwrapped(node.right)
        for one, other in ((left, right), (right, left)):
            if isinstance(other, syntax.Literal) and _is_label(one):
                if node.operator in ("==", "!=") or isinstance(other.value, list):
                    self._names.update(_strings(other.value))
                    return True
                if "in" in node.operator and one is right:
                    self._patterns.append(re.compile(re.escape(str(other.value))))
                    return True
        return False

    def __bool__(self) -> bool:
        return bool(self._names or self._patterns)

    def __contains__(self, name: str) -> bool:
        return name in self._names or any(pattern.search(name) for pattern in self._patterns)


def unwrapped(term: syntax.Term) -> syntax.Term:
    """What a use of a macro stands for. A list of constants is a literal."""
    if isinstance(term, syntax.ListOf):
        return syntax.list_of(map(_body, term.items))
    return term if (body := _body(term)) is term else unwrapped(body)


def _body(term: syntax.Term) -> syntax.Term:
    while isinstance(term, syntax.TermCall):
        term = term.body
    return term


def _is_label(term: syntax.Node) -> bool:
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
