"""Refusing guards that speak of what their workflow never has (W13)."""

from collections.abc import Iterator

from hitherto.guards.compiled import Compiled
from hitherto.values import shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import Only, Record, Scalar, Shape
from hitherto.workflows.errors import WorkflowError, refusal
from hitherto.workflows.language.inference import Inference, is_all, present
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import declarations, syntax
from hitherto_spec.guards.printer import show_type
from hitherto_spec.guards.syntax import Definition, Formula
from hitherto_spec.text import clip, closest, did_you_mean
from hitherto_spec.workflows import tree

_KINDS = {bool: "boolean", int: "number", float: "number", str: "string"}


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
    _check_declared_types(program, inference)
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


def _check_declared_types(program: tree.Program, inference: Inference) -> None:
    """Whatever is set must be able to fit its `var`. Whether it does is seen when it is set."""
    settings = [(program.place, name, shape) for name, shape in program.parameters.items()]
    for act in tree.walk(program.body):
        if isinstance(act, tree.Act):
            settings += [(act.place, name, shape) for (_, name), shape in inference.assigned(act)]
    for place, name, shape in settings:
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
        self._checked: set[tuple[str, frozenset[str]]] = set()

    def check(self, definition: Definition) -> None:
        self._definition = definition
        deciders = {test.owner for test in _tests(self._program) if test.asks == definition.name}
        if definition.at is not None:
            places = [self._only(definition.at)]
        else:
            places = [frozenset([owner]) for owner in sorted(deciders)] or [self._everyone]
        pending: list[tuple[Formula, frozenset[str]]] = [(definition.body, at) for at in places]
        while pending:
            pending += self._check(*pending.pop())

    def _check(
        self, formula: Formula, at: frozenset[str]
    ) -> Iterator[tuple[Formula, frozenset[str]]]:
        """`at` is where `formula` is evaluated. Gives its operands, likewise."""
        match formula:
            case syntax.Named(name) if (name, at) not in self._checked:
                self._checked.add((name, at))
                yield self._program.guards.definitions[name].body, at
            case syntax.At(lifeline):
                at = self._only(lifeline)
            case syntax.On(lifeline):
                self._only(lifeline)
            case syntax.Compare("==" | "!=" | "in" | "not in" as operator, left, right):
                self._check_literal(left, right, "in" in operator, at)
                if "in" not in operator:
                    self._check_literal(right, left, False, at)
        if syntax.operator_of(formula).remembers is syntax.Memory.STICKY_BIT:
            at = self._everyone  # any lifeline may set the bit
        for term in syntax.readings(formula):
            local, where = self._located(term, at)
            if isinstance(local, syntax.Variable):
                self._shape_at(local.path, where)
        yield from ((operand, at) for operand in syntax.operands(formula))

    def _located(self, term: syntax.Term, at: frozenset[str]) -> tuple[syntax.Term, frozenset[str]]:
        return (
            (term.term, self._only(term.lifeline))
            if isinstance(term, syntax.Remote)
            else (term, at)
        )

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
        definition = self._definition
        where = f" ({self._file}:{definition.line})" if self._file else ""
        message = f"the {definition.keyword} `{definition.name}`{where} {complaint}"
        return refusal(self._program.place, message, hint)


def _of(lifelines: frozenset[str]) -> str:
    return f" of {next(iter(lifelines))}" if len(lifelines) == 1 else ""
