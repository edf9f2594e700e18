"""Refusing guards that speak of what their workflow never has (W13)."""

from collections.abc import Iterator
from typing import TypeAlias

from hitherto.guards.compiled import Compiled
from hitherto.values import shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import Only, Record, Scalar, Shape
from hitherto.workflows.errors import WorkflowError, refusal
from hitherto.workflows.language.inference import Inference, is_all, present
from hitherto.workflows.language.labels import unwrapped
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import declarations, syntax
from hitherto_spec.guards.printer import show_type
from hitherto_spec.guards.syntax import Definition
from hitherto_spec.text import clip, closest, did_you_mean
from hitherto_spec.workflows import tree

_KINDS = {bool: "boolean", int: "number", float: "number", str: "string"}

# A term or a formula, where it is evaluated, and the words and the line for what has it.
_Part: TypeAlias = tuple[syntax.Node, frozenset[str], tuple[str, int]]


def check_fit(program: tree.Program, guards: Compiled | None) -> None:
    inference = Inference(program)
    _check_conditions(program, inference)
    if guards is None:
        return
    try:
        for lifeline in program.lifelines:
            declarations.check_lifeline(program.guards.lifelines, lifeline)
    except GuardError as error:
        raise WorkflowError._from(error, *program.place) from None
    _check_settings(program, inference)
    vocabulary = _Vocabulary(program, inference, guards.file)
    for definition in guards.plan.asked.values():
        if definition.keyword == "invariant" or definition.at in (None, *program.lifelines):
            vocabulary.check(definition)


def _check_conditions(program: tree.Program, inference: Inference) -> None:
    for test in _tests(program):
        if not isinstance(test.asks, str):
            shape = inference.of(test.owner, test.asks, test.asks.tree)
            if not any(
                is_all(one, bool) or one == shapes.ANYTHING for one in shapes.options(shape)
            ):
                message = f"`{test.asks.text}` is {clip(shapes.show(shape))}, not a bool"
                raise refusal(test.place, message, "compare it with something")


def _tests(program: tree.Program) -> list[tree.Test]:
    return [one.test for one in tree.walk(program.body) if isinstance(one, tree.If | tree.While)]


def _check_settings(program: tree.Program, inference: Inference) -> None:
    """What is set must be no kept name, and be able to fit its `var`, which is checked then."""
    settings = [(program.place, name, shape) for name, shape in program.parameters.items()]
    for act in tree.walk(program.body):
        if isinstance(act, tree.Act):
            settings += [(act.place, name, shape) for (_, name), shape in inference.assigned(act)]
    for place, name, shape in settings:
        if name in program.guards.kept:
            message = f"the guards keep `{name}`, so the workflow cannot set it"
            raise refusal(place, message, "give the variable another name")
        declared = program.guards.variables.get(name)
        if declared and not any(_may_fit(one, declared) for one in shapes.options(shape)):
            message = f"`{name}` is {clip(shapes.show(shape))} here"
            raise refusal(
                place, f"{message}, but the guards declare it {clip(show_type(declared))}"
            )


def _may_fit(shape: Shape, declared: syntax.Type) -> bool:
    if isinstance(shape, Only):
        return declared.admits(as_seen(shape.value))
    if isinstance(shape, Scalar):
        return declared.admits_kind(_KINDS[shape.cls])
    return isinstance(shape, shapes.Instance) or declared.name == "any"


class _Vocabulary:
    def __init__(self, program: tree.Program, inference: Inference, file: str | None) -> None:
        self._program, self._file = program, file
        self._everyone = frozenset(program.lifelines)
        self._variables = inference.variables
        acts = (one for one in tree.walk(program.body) if isinstance(one, tree.Act))
        self._labels = {(act.lifeline, act.label) for act in acts}
        self._checked: set[tuple[syntax.Node, frozenset[str]]] = set()

    def check(self, definition: Definition) -> None:
        deciders = {test.owner for test in _tests(self._program) if test.asks == definition.name}
        self._subject = subject = f"the {definition.keyword} `{definition.name}`", definition.line
        if definition.at is not None:
            places = [self._only(definition.at)]
        else:
            places = [frozenset([owner]) for owner in sorted(deciders)] or [self._everyone]
        pending: list[_Part] = [(definition.body, at, subject) for at in places]
        while pending:
            node, at, self._subject = pending.pop()
            pending += self._check(node, at)

    def _check(self, node: syntax.Node, at: frozenset[str]) -> Iterator[_Part]:
        """`at` is where `node` is evaluated. Gives what it rests on, likewise."""
        if isinstance(node, syntax.Named | syntax.Call | syntax.KeptTerm):
            if (node, at) in self._checked:
                return
            self._checked.add((node, at))
        match node:
            case syntax.Named(name):
                yield self._program.guards.definitions[name].body, at, self._subject
            case syntax.Kept(name) | syntax.Old(name):
                yield from self._lines_of(name, at)
            case syntax.RemoteKept(lifeline, name):
                yield from self._lines_of(name, self._only(lifeline))
            case syntax.At(lifeline):
                at = self._only(lifeline)
            case syntax.On(lifeline):
                self._only(lifeline)
            case syntax.Seen():
                at = self._everyone  # any lifeline may set the bit
            case syntax.Compare("==" | "!=" | "in" | "not in" as operator, left, right):
                self._check_literal(left, unwrapped(right), "in" in operator, at)
                if "in" not in operator:
                    self._check_literal(right, unwrapped(left), False, at)
            case syntax.Variable() | syntax.Remote() | syntax.Index():
                local, where = self._located(node, at)
                if isinstance(local, syntax.Variable):
                    self._shape_at(local.path, where)
        yield from ((child, at, self._subject) for child in reversed(syntax.children(node)))

    def _lines_of(self, name: str, at: frozenset[str]) -> Iterator[_Part]:
        keep = self._program.guards.kept[name]
        if keep.at is not None:
            if not self._only(keep.at) & at:
                hint = f"read it as `@{keep.at}.{name}`"
                raise self._error(f"reads `{clip(name)}` where only {keep.at} keeps it", hint)
            at = self._only(keep.at)
        for write in keep.writes:
            subject = f"the `{'drop' if write.value is None else 'keep'}` of `{name}`", write.line
            yield from ((part, at, subject) for part in write.parts)

    def _located(self, term: syntax.Term, at: frozenset[str]) -> tuple[syntax.Term, frozenset[str]]:
        """What is read, and where. A variable's field is its path, since no name has a dot."""
        match unwrapped(term):
            case syntax.Remote(lifeline, local):
                return local, self._only(lifeline)
            case syntax.Index(whole, syntax.Literal(str(key))) if "." not in key:
                outer, where = self._located(whole, at)
                if isinstance(outer, syntax.Variable):
                    return syntax.Variable(f"{outer.path}.{key}"), where
            case bare:
                return bare, at
        return term, at

    def _only(self, lifeline: str) -> frozenset[str]:
        if lifeline not in self._everyone:
            hint = did_you_mean(lifeline, self._everyone)
            raise self._error(f"names {clip(lifeline)}, which is not in the workflow", hint)
        return frozenset([lifeline])

    def _check_literal(
        self, term: syntax.Term, other: syntax.Term, listed: bool, at: frozenset[str]
    ) -> None:
        local, where = self._located(term, at)
        if not isinstance(other, syntax.Literal):
            return
        for wanted in (
            other.value if isinstance(other.value, list) else [other.value] * (not listed)
        ):
            if isinstance(local, syntax.Label):
                self._check_label(str(wanted), where)
            elif isinstance(local, syntax.Variable) and isinstance(wanted, str):
                self._check_spelling(local.path, wanted, where)

    def _check_label(self, label: str, at: frozenset[str]) -> None:
        known = {one for lifeline, one in self._labels if lifeline in at} | {""}
        if label not in known:
            message = (
                f'compares `event` with "{clip(label)}", and no action{_of(at)} has that label'
            )
            raise self._error(message, did_you_mean(label, known))

    def _check_spelling(self, path: str, word: str, at: frozenset[str]) -> None:
        """Guards may serve several workflows, so only a near miss of a few choices is refused."""
        options = shapes.options(self._shape_at(path, at))
        if path in self._program.guards.variables or not all(isinstance(o, Only) for o in options):
            return
        known = [as_seen(one.value) for one in options if isinstance(one, Only)]
        words = [one for one in known if isinstance(one, str)]
        if len(words) > 1 and word not in words and (meant := closest(word, words, 0.8)):
            message = f'compares `{clip(path)}` with "{clip(word)}", which it never is'
            raise self._error(message, f'did you mean "{meant}"? If not, declare it with `var`')

    def _shape_at(self, path: str, at: frozenset[str]) -> Shape:
        name, *keys = path.split(".")
        held = [(other, shape) for (who, other), shape in self._variables.items() if who in at]
        found = [shape for other, shape in held if other == name]
        if not found:
            holders = sorted(who for who, other in self._variables if other == name)
            hint = did_you_mean(name, [other for other, _ in held])
            hint = f"send it, or read it as `@{holders[0]}.{name}`" if holders else hint
            who = f"{next(iter(at))} never" if len(at) == 1 else "no lifeline"
            raise self._error(f"reads `{clip(name)}`, which {who} holds", hint)
        shape = shapes.either(found)
        for key in keys:
            options = [one for one in present(shape) if not isinstance(one, Scalar | Only)]
            if not all(isinstance(one, Record) for one in options):
                return shapes.ANYTHING
            fields = [field for one in options if isinstance(one, Record) for field in one.fields]
            if key not in dict(fields):
                message = (
                    f"reads `{clip(path)}`, but {clip(shapes.show(shape))} has no `{clip(key)}`"
                )
                raise self._error(message, did_you_mean(key, dict(fields)))
            shape = shapes.either(field for other, field in fields if other == key)
        return shape

    def _error(self, complaint: str, hint: str) -> WorkflowError:
        subject, line = self._subject
        where = f" ({self._file}:{line})" if self._file else ""
        return refusal(self._program.place, f"{subject}{where} {complaint}", hint)


def _of(lifelines: frozenset[str]) -> str:
    return f" of {next(iter(lifelines))}" if len(lifelines) == 1 else ""
