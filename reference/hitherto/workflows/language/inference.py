"""Type inference: the shape of each variable, and of each expression without a call.

It ignores the order of statements. A variable's shape is the union of all that is assigned or sent
to it, found by going over the workflow until none grows. What is not known is ANYTHING. The
verifier relies on these shapes, so each must hold of every value that a run can give.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator

from hitherto.values import shapes
from hitherto.values.annotations import has_fields
from hitherto.values.shapes import ANYTHING, BOOL, INT, NONE, STR, Record, Row, Shape, either
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.tree import Act, Expression

Variable = tuple[str, str]  # a lifeline and a name

_WHOLE = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
_BUILTINS = {"len": INT, "int": INT, "float": shapes.FLOAT, "str": STR}
_BUILTINS |= dict.fromkeys(["bool", "any", "all"], BOOL)


def present(shape: Shape) -> list[Shape]:
    """Its options but None, on which any operation fails."""
    return [option for option in shapes.options(shape) if option != NONE]


def is_all(shape: Shape, *classes: type) -> bool:
    kinds = shapes.Scalar | shapes.Only
    return all(isinstance(one, kinds) and one.cls in classes for one in shapes.options(shape))


def fields_named(shape: Shape, name: str) -> Shape | None:
    """The shape of the attribute `name`, if it is a field wherever the value is not None."""
    found = []
    for option in present(shape):
        if not isinstance(option, Record) or option.cls is dict or name not in dict(option.fields):
            return None
        found.append(dict(option.fields)[name])
    return either(found)


def shape_of_value(value: object) -> Shape:
    if has_fields(type(value)):
        fields = shapes.stored_fields(value).items()
        return Record(type(value), tuple((name, shape_of_value(one)) for name, one in fields))
    if type(value) is float:
        return shapes.FLOAT
    plain = value is None or isinstance(value, int | str) or hasattr(type(value), "__members__")
    return shapes.only(value) if plain else ANYTHING


class Inference:
    def __init__(self, program: tree.Program) -> None:
        self.variables: dict[Variable, Shape] = defaultdict(lambda: shapes.NOTHING)
        self.variables |= {(program.start, n): shape for n, shape in program.parameters.items()}
        grown = True
        while grown:
            grown = False
            for statement in tree.walk(program.body):
                for variable, shape in self.assigned(statement):
                    before = self.variables[variable]
                    self.variables[variable] = either([before, shape])
                    grown |= self.variables[variable] != before

    def assigned(self, statement: tree.Statement) -> Iterator[tuple[Variable, Shape]]:
        if isinstance(statement, tree.Send):
            for name in statement.names:
                yield (statement.receiver, name), self.variables[statement.sender, name]
        elif isinstance(statement, Act):
            for place, name in enumerate(statement.targets):
                yield (statement.lifeline, name), self.target(statement, place)

    def target(self, act: Act, place: int) -> Shape:
        # Each check may change a value's class, so the last that says anything is the one to go by.
        for annotation in reversed(act.annotations):
            if (shape := _item(annotation, place) if act.unpacks else annotation) != ANYTHING:
                return shape
        if (node := source_of(act, place)) is None:
            return ANYTHING
        return self.of(act.lifeline, act.expression, node)

    def of(self, lifeline: str, expression: Expression, node: ast.expr) -> Shape:
        def of(inner: ast.expr) -> Shape:
            return self.of(lifeline, expression, inner)

        def is_whole(inner: ast.expr) -> bool:
            return is_all(of(inner), int, type(None))

        match node:
            case ast.Constant(value):
                return shape_of_value(value)
            case ast.Name(name) if name in expression.constants:
                return shape_of_value(expression.constants[name])
            case ast.Name(name):
                return self.variables[lifeline, name]
            case ast.Attribute(owner, name):
                return fields_named(of(owner), name) or ANYTHING
            case ast.Compare() | ast.UnaryOp(ast.Not()):
                return BOOL
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand) if is_whole(operand):
                return INT
            case ast.BinOp(left, operator, right) if isinstance(operator, _WHOLE):
                if is_whole(left) and is_whole(right):
                    return INT
                return STR if is_all(either([of(left), of(right)]), str) else ANYTHING
            case ast.BoolOp(_, parts):
                return either(map(of, parts))
            case ast.IfExp(_, one, other):
                return either([of(one), of(other)])
            case ast.List() | ast.ListComp():
                return shapes.Items(list, ANYTHING)
            case ast.Dict() | ast.DictComp():
                return shapes.Items(dict, ANYTHING)
            case ast.JoinedStr():
                return STR
            case ast.Call(ast.Name("abs"), [operand], []) if is_whole(operand):
                return INT
            case ast.Call(ast.Name("min" | "max"), [_, _, *_] as operands, []):
                return either(map(of, operands))
            case ast.Call(ast.Name(name)):
                return _BUILTINS.get(name, ANYTHING)
        return ANYTHING


def source_of(act: Act, place: int) -> ast.expr | None:
    """The expression that gives one target its value, if there is one without a call."""
    node = act.expression.tree
    if act.is_action or not act.unpacks:
        return None if act.is_action else node
    items = node.elts if isinstance(node, ast.Tuple | ast.List) else []
    plain = len(items) == len(act.targets) and not any(isinstance(n, ast.Starred) for n in items)
    return items[place] if plain else None


def _item(shape: Shape, place: int) -> Shape:
    def item(option: Shape) -> Shape:
        if isinstance(option, Row) and place < len(option.items):
            return option.items[place]
        is_sequence = isinstance(option, shapes.Items) and option.cls is not dict
        return option.item if is_sequence and isinstance(option, shapes.Items) else ANYTHING

    return either(map(item, present(shape) or [ANYTHING]))
