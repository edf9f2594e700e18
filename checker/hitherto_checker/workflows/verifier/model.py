"""A workflow with all left out that no guard and no condition can tell: a program slice.

Starting from the variables that guards and conditions read, each assignment to one that matters is
translated to a `Term`, which makes its sources matter, until nothing is added. Python that is not
followed exactly becomes any value of its type, and is listed in `Model.unfollowed`.
"""

import ast
import enum
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from hitherto.guards.plan import Plan
from hitherto.values import models, shapes
from hitherto.values.encoding import as_seen
from hitherto.values.packing import Codec
from hitherto.values.shapes import ANYTHING, FLOAT, Instance, Only, Record, Row, Scalar, Shape
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.inference import (
    Inference,
    fields_named,
    is_all,
    present,
    source_of,
)
from hitherto_checker.workflows.verifier.symbols import declared_shapes
from hitherto_checker.workflows.verifier.value_classes import ValueClass, ValueClasses, exactly
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import Fragment
from hitherto_spec.values import FLOAT_BOUND, Value
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.tree import Act, Expression, If, Send, Test, While

# What a copy may change
#
# An annotation turns an int into a float, which rounds a large one. And a model is made anew from
# its JSON at each copy, so what the user's code writes there, such as a computed field, may change.


class PythonClasses:
    """A variable holds only classes that its workflow names, which bounds what any shape hides."""

    def __init__(self, codec: Codec) -> None:
        self._all = codec.classes

    def _among(self, bounds: set[type]) -> Iterator[type]:
        """The classes that may be held where one of `bounds` is annotated, or inside that."""
        return (cls for cls in self._all if any(one in cls.__mro__ for one in bounds))

    def _at_the_top(self, shape: Shape) -> Iterator[type]:
        options = shapes.options(shape)
        yield from self._among({one.cls for one in options if isinstance(one, Instance)})
        yield from (one.cls for one in options if isinstance(one, Record | Only))

    def may_hide_null(self, shape: Shape) -> bool:
        """Whether one of its values is null to guards, and is not None."""
        return any(map(_may_be_null, self._at_the_top(shape)))

    def may_equal_none(self, shape: Shape) -> bool:
        return any(models.has_own(cls, "__eq__") for cls in self._at_the_top(shape))

    def may_be_recast(self, source: Shape) -> bool:
        """Whether it may hold an enum that an annotation admits as another value than its own."""
        held = set(shapes.classes_in(source))
        hides = object in shapes.models_held(source)
        return any(_is_odd(cls) for cls in self._all if hides or cls in held)

    def unsteady(self, shape: Shape) -> frozenset[str] | None:
        """The keys, at any depth, whose JSON may differ in a copy. None if any of it may."""
        keys: set[str] = set()
        for cls in filter(models.is_model, self._among(shapes.models_held(shape))):
            for node in models.nodes(cls):
                if node.is_custom and not node.path:
                    return None
                keys.update(node.path[-1] if node.is_custom else ())
        return frozenset(keys)


def _may_be_null(cls: type) -> bool:
    if issubclass(cls, enum.Enum):
        return any(map(_is_null, cls))
    if not hasattr(cls, "model_dump"):
        return False
    return not models.is_model(cls) or any(
        not node.path and (node.is_custom or node.schema.get("root_model"))
        for node in models.nodes(cls)
    )


def _is_odd(cls: type) -> bool:
    if not issubclass(cls, enum.Enum):
        return False
    if models.has_own(cls, "__eq__"):
        return True
    members = [one for one in cls if isinstance(one, str | int | float)]
    return any(one != one.value or isinstance(one.value, bool) for one in members)


def _is_null(value: object) -> bool:
    try:
        return as_seen(value) is None
    except BadValue:
        return False


def may_round(source: Shape, annotation: Shape) -> bool:
    """Whether `annotation` may make a float of a large int, anywhere in a value of `source`."""
    options = shapes.options(annotation)
    for one in shapes.options(source):
        if isinstance(one, Only):
            whole = one.value
            if FLOAT in options and isinstance(whole, int) and abs(whole) > FLOAT_BOUND:
                return True
        elif one == shapes.INT:
            if FLOAT in options and one not in options:
                return True
        elif not isinstance(one, Scalar) and float in shapes.classes_in(annotation):
            # What has been admitted as the only option of its sort is not changed by that again.
            others = [other for other in options if not isinstance(other, Scalar | Only)]
            if one == ANYTHING or others != [one] or isinstance(one, Instance):
                return True
    return False


# The Python that is followed exactly (W23). Of anything else only the shape is known

Operator: TypeAlias = (
    Literal["not", "and", "or", "ite", "=", "<", "<=", ">", ">=", "+", "-", "*", "div", "mod"]
    | Literal["any", "variable", "field", "null", "min", "max", "rounded", "copy"]  # not SMT-LIB's
)

_NONE = type(None)
_ARITHMETIC: dict[type, Operator] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.FloorDiv: "div",
    ast.Mod: "mod",
}
_ORDERINGS: dict[type, Operator] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_COMPARING = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_VARIES: Any = object()


@dataclass(frozen=True, eq=False)
class Term:
    operator: Operator
    value_class: ValueClass
    operands: tuple["Term", ...] = ()
    detail: Any = None  # the shape, the name, or the key


class Translator:
    def __init__(
        self,
        value_classes: ValueClasses,
        inference: Inference,
        codec: Codec,
        lifeline: str,
        expression: Expression,
    ) -> None:
        self._codec, self._python_classes = codec, PythonClasses(codec)
        self.unfollowed: list[str] = []
        self._value_classes, self._inference = value_classes, inference
        self._lifeline, self._expression = lifeline, expression

    def any(self, shape: Shape) -> Term:
        self._value_classes.add_shape(value_class := self._value_classes.new(), shape)
        return Term("any", value_class, detail=shape)

    def term(self, node: ast.expr, otherwise: Shape | None = None) -> Term:
        if (followed := self._followed(node)) is not None:
            return followed
        self.unfollowed.append(self._expression.text)
        return self.any(self._shape(node) if otherwise is None else otherwise)

    def _shape(self, node: ast.expr) -> Shape:
        return self._inference.of(self._lifeline, self._expression, node)

    def _constant(self, node: ast.expr) -> Any:
        if any(getattr(part, "id", None) in self._expression.names for part in ast.walk(node)):
            return _VARIES
        if self._may_differ_in_a_run(node):
            return _VARIES
        try:
            code = compile(ast.Expression(node), "<constant>", "eval")
            value = eval(code, dict(self._expression.constants))
            self._as_held(value)
        except Exception:
            return _VARIES
        return value

    def _may_differ_in_a_run(self, node: ast.expr) -> bool:
        """A property may read the clock, and the text of a model may show a set's order."""
        parts, constants = list(ast.walk(node)), self._expression.constants
        used = [constants[p.id] for p in parts if isinstance(p, ast.Name) and p.id in constants]
        if all(isinstance(one, str | int | float | enum.Enum | None) for one in used):
            return any(isinstance(part, ast.Attribute) for part in parts)
        return any(
            isinstance(part, ast.Attribute | ast.JoinedStr | ast.Mod)
            or (isinstance(part, ast.Name) and part.id == "str")
            for part in parts
        )

    def _as_held(self, value: object) -> Value:
        return as_seen(self._codec.unpack(self._codec.pack(value)))

    def _field(self, node: ast.expr, null_only: bool = False) -> Term | None:
        """The member of a record's JSON, if that is the field's own JSON, or is null when it is."""
        if not isinstance(node, ast.Attribute):
            return None
        key, shape = node.attr, self._shape(node.value)
        if fields_named(shape, key) is None:
            return None
        for option in present(shape):
            assert isinstance(option, Record)
            if key in option.rewritten or (key in option.restyled and not null_only):
                return None
        record = self.term(node.value)
        return Term("field", record.value_class.field(key), (record,), key)

    def _followed(self, node: ast.expr) -> Term | None:
        if (value := self._constant(node)) is not _VARIES:
            return self.any(exactly(self._as_held(value)))
        match node:
            case ast.Name(name) if name in self._expression.names:
                return Term("variable", self._value_classes.variable(name), detail=name)
            case ast.Attribute():
                return self._field(node)
            case ast.UnaryOp(ast.Not(), operand) if is_all(self._shape(operand), bool, _NONE):
                return self._truth("not", self.term(operand))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                operator = ast.Sub() if isinstance(sign, ast.USub) else ast.Add()
                return self._arithmetic(ast.copy_location(ast.Constant(0), node), operator, operand)
            case ast.BinOp(left, operator_, right):
                return self._arithmetic(left, operator_, right)
            case ast.Call(ast.Name("abs"), [operand], []) if self._are_whole(operand):
                value, zero = self.term(operand), self.any(shapes.only(0))
                negative = Term("-", value.value_class.join(zero.value_class), (zero, value))
                return Term("max", value.value_class, (value, negative))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as given, []):
                if self._are_whole(*given):
                    extreme: Operator = "min" if name == "min" else "max"
                    return functools.reduce(
                        lambda a, b: Term(extreme, a.value_class.join(b.value_class), (a, b)),
                        map(self.term, given),
                    )
            case ast.BoolOp(word, parts) if all(is_all(self._shape(p), bool) for p in parts):
                return self._truth(
                    "and" if isinstance(word, ast.And) else "or", *map(self.term, parts)
                )
            case ast.IfExp(test, one, other) if is_all(self._shape(test), bool, _NONE):
                operands = tuple(map(self.term, (test, one, other)))
                return Term("ite", operands[1].value_class.join(operands[2].value_class), operands)
            case ast.Compare(first, operators, others):
                links = zip([first, *others], operators, others, strict=False)
                terms = [self._comparison(*link) for link in links]
                found = [term for term in terms if term is not None]
                return self._truth("and", *found) if len(found) == len(terms) else None
        return None

    def _are_whole(self, *nodes: ast.expr) -> bool:
        return all(is_all(self._shape(node), int, _NONE) for node in nodes)

    def _truth(self, operator: Operator, *operands: Term) -> Term:
        return Term(operator, self._value_classes.new(), operands)

    def _arithmetic(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> Term | None:
        word = _ARITHMETIC.get(type(operator))
        if word is None or not self._are_whole(left, right):
            return None
        # SMT-LIB's division is Python's only for a positive divisor.
        divisor = self._constant(right)
        if word in ("div", "mod") and not (type(divisor) is int and divisor > 0):
            return None
        one, other = self.term(left), self.term(right)
        return Term(word, one.value_class.join(other.value_class), (one, other), divisor)

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Term | None:
        if isinstance(operator, ast.NotEq | ast.IsNot | ast.NotIn):
            positive = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}[type(operator)]
            term = self._comparison(left, positive(), right)
            return term and self._truth("not", term)
        if isinstance(operator, ast.In):
            return self._membership(left, right)
        options = [*shapes.options(self._shape(left)), *shapes.options(self._shape(right))]
        word = _ORDERINGS.get(type(operator), "=")
        if word == "=" and self._constant(right) is None:
            return self._is_none(left, operator)
        if not _compares_as_json(options, type(operator)):
            return None
        one, other = self.term(left), self.term(right)
        one.value_class.join(other.value_class)
        return self._truth(word, one, other)

    def _is_none(self, node: ast.expr, operator: ast.cmpop) -> Term | None:
        shape = self._shape(node)
        if isinstance(operator, ast.Eq) and self._python_classes.may_equal_none(shape):
            return None
        null = self._truth("null", self._field(node, null_only=True) or self.term(node))
        if not self._python_classes.may_hide_null(shape):
            return null
        self.unfollowed.append(self._expression.text)
        return self._truth("and", null, self.any(shapes.BOOL))

    def _membership(self, left: ast.expr, right: ast.expr) -> Term | None:
        members = self._constant(right)
        if not isinstance(members, list | tuple):
            return None
        options = [*shapes.options(self._shape(left)), *map(shapes.only, members)]
        if not _compares_as_json(options, ast.Eq):
            return None
        item, listed = self.term(left), [self.any(exactly(as_seen(one))) for one in members]
        for member in listed:
            item.value_class.join(member.value_class)
        return self._truth("or", *(self._truth("=", item, member) for member in listed))


def _class_of(option: Shape) -> type | None:
    """What it is compared as, or None if its JSON does not show that."""
    if not isinstance(option, Scalar | Only):
        return None
    if isinstance(option, Only) and isinstance(member := option.value, enum.Enum):
        if type(member.value) not in (str, int) or models.has_own(option.cls, *_COMPARING):
            return None
        mixed = [cls for cls in (str, int) if isinstance(member, cls)]
        return option.cls if not mixed else mixed[0] if member == member.value else None
    return option.cls if option.cls in (bool, int, float, str, _NONE) else None


def _compares_as_json(options: list[Shape], operator: type) -> bool:
    """Python takes True for 1, tells an enum from its value, and reads a large float exactly."""
    options = present(shapes.Either(tuple(options)))
    classes = set(map(_class_of, options))
    if None in classes:
        return False
    if operator is ast.Is:
        own = {getattr(option, "cls", object) for option in options}
        return len(own) == 1 and issubclass(own.pop(), bool | enum.Enum)
    if float in classes:
        wholes = (option for option in options if _class_of(option) is int)
        if all(isinstance(one, Only) and abs(one.value) < FLOAT_BOUND for one in wholes):
            classes.discard(int)
    if operator is not ast.Eq:
        return classes <= {int} or classes == {float}
    return len(classes) <= 1 or (
        len(classes) == 2 and str in classes and classes <= {str, int, bool, float}
    )


# The slice


class Model:
    """Making one may raise RecursiveValue. A guard that the fragment leaves out goes either way."""

    def __init__(self, definition: Definition, fragment: Fragment) -> None:
        self.definition = definition
        self.program = program = definition.program
        self.plan = Plan(fragment.file)
        self.left_out = fragment.left_out
        self.value_classes = value_classes = ValueClasses()
        self.inference = Inference(program)
        self._python_classes = PythonClasses(definition.codec)
        self.values: dict[Act, dict[str, Term]] = {}  # for the targets that matter
        self.received: dict[Send, dict[str, Term]] = {}  # each as the sender would read it
        self.conditions: dict[Test, Term] = {}
        self.unfollowed: dict[tree.Place, str] = {}
        for formula, _ in self.plan.parts:
            if isinstance(formula, syntax.Atom):
                value_classes.add_atom(formula)
        statements = list(tree.walk(program.body))
        for test in (one.test for one in statements if isinstance(one, If | While)):
            if not isinstance(test.asks, str):
                translator = self._translator(test.owner, test.asks)
                self.conditions[test] = translator.term(test.asks.tree, shapes.BOOL)
                self.unfollowed |= dict.fromkeys(
                    [test.place] * bool(translator.unfollowed), test.asks.text
                )
        acts = [one for one in statements if isinstance(one, Act)]
        self.values = {act: {} for act in acts}
        known = -1
        while known < (
            known := len(value_classes.names)
        ):  # a value that matters makes its sources matter
            for act in acts:
                self._translate(act)
        for send in (one for one in statements if isinstance(one, Send)):
            self.received[send] = {
                name: self._copied(
                    Term("variable", value_classes.names[name], detail=name),
                    self.inference.variables[send.sender, name],
                    send.place,
                    name,
                )
                for name in send.names
                if name in value_classes.names
            }
        for name in program.parameters.keys() & value_classes.names.keys():
            value_classes.add_shape(value_classes.names[name], program.parameters[name])
        for path, declared in program.guards.variables.items():
            if path.partition(".")[0] in value_classes.names and declared.name != "any":
                for shape in declared_shapes(declared):
                    value_classes.add_shape(value_classes.at(syntax.Variable(path)), shape)
        for label in {"", *(act.label for act in acts)}:
            value_classes.add_shape(value_classes.label, shapes.only(label))
        value_classes.close()

    def _translator(self, lifeline: str, expression: Expression) -> Translator:
        return Translator(
            self.value_classes, self.inference, self.definition.codec, lifeline, expression
        )

    def _translate(self, act: Act) -> None:
        for name, place in {name: place for place, name in enumerate(act.targets)}.items():
            if name in self.value_classes.names and name not in self.values[act]:
                translator = self._translator(act.lifeline, act.expression)
                shape, node = self.inference.target(act, place), source_of(act, place)
                term = translator.any(shape) if node is None else translator.term(node, shape)
                if node is not None:
                    term = self._assigned(term, act, place, node)
                self.value_classes.names[name].join(term.value_class)
                self.values[act][name] = term
                if translator.unfollowed or (node is None and not act.is_action):
                    self.unfollowed[act.place] = act.expression.text

    def _assigned(self, term: Term, act: Act, place: int, node: ast.expr) -> Term:
        """What a target holds, once the value has passed the act's annotations and been copied."""
        text, shape = act.expression.text, self.inference.of(act.lifeline, act.expression, node)
        term = self._copied(term, shape, act.place, text)
        if any(
            one != shapes.ANYTHING for one in act.annotations
        ) and self._python_classes.may_be_recast(shape):
            self.unfollowed[act.place] = text
            translator = self._translator(act.lifeline, act.expression)
            return translator.any(self.inference.target(act, place))
        for annotation in act.annotations:
            for option in shapes.options(annotation) if act.unpacks else [annotation]:
                if act.unpacks and isinstance(option, Row) and place < len(option.items):
                    option = option.items[place]
                elif act.unpacks and isinstance(option, shapes.Items):
                    option = option.item
                if may_round(shape, option):
                    self.unfollowed[act.place] = text
                    return Term("rounded", term.value_class, (term,))
        return term

    def _copied(self, term: Term, shape: Shape, place: tree.Place, text: str) -> Term:
        if (keys := self._python_classes.unsteady(shape)) == frozenset():
            return term
        self.value_classes.add_shape(term.value_class, shapes.ANYTHING)
        self.unfollowed[place] = text
        return Term("copy", term.value_class, (term,), keys)
