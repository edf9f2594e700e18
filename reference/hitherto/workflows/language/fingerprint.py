"""A digest of what a workflow does, by which an old run refuses a changed one (W20).

It is stored, so it must be the same in every release and on every Python. Lines, comments,
annotations and the bodies of actions are no part of it.

It begins with `MARK` if a guard may read a model's Decimal or the order of its set.
A run whose fingerprint lacks the mark was decided on pydantic's own JSON, where a Decimal field is
a string and a set has any order. To resume it might take another branch, and repeat effects.
Likewise it begins with `KEYS_MARK` if a guard may seek a key in an object, since for a run that
lacks that mark both `in` and `not in` were false there.
"""

import ast
import hashlib
import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from hitherto.guards.plan import Plan
from hitherto.values import models, shapes
from hitherto.values.encoding import as_seen
from hitherto.values.packing import Codec
from hitherto.values.shapes import Instance, Record, Shape
from hitherto.workflows.language.inference import Inference
from hitherto_spec.guards import syntax
from hitherto_spec.guards.walking import file_features
from hitherto_spec.workflows.tree import Act, Block, Expression, If, Program, Send, Test

_INCIDENTAL = ("ctx", "kind", "type_comment")


def fingerprint(program: Program, guards_digest: str, codec: Codec) -> str:
    def expression(one: Expression) -> Any:
        return [_syntax(one.tree), [codec.pack(value) for value in one.constants.values()]]

    def test(one: Test) -> Any:
        return [
            one.owner,
            one.negated,
            one.asks if isinstance(one.asks, str) else expression(one.asks),
        ]

    def block(statements: Block) -> list[Any]:
        found: list[Any] = []
        for one in statements:
            if isinstance(one, Act):
                found.append(
                    ["act", one.lifeline, one.targets, one.label, expression(one.expression)]
                )
            elif isinstance(one, Send):
                found.append(["send", one.sender, one.receiver, one.names])
            elif isinstance(one, If):
                found.append(["if", test(one.test), block(one.then), block(one.otherwise)])
            else:
                found.append(["while", test(one.test), block(one.body)])
        return found

    result = program.result and [program.result.lifeline, expression(program.result.expression)]
    whole = [program.start, list(program.parameters), block(program.body), result, guards_digest]
    return hashlib.sha256(json.dumps(whole).encode()).hexdigest()[:32]


def _syntax(node: Any) -> Any:
    """Unlike `ast.dump`, this leaves out what is empty, which is where versions differ."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        parts = [part for part in node.values if getattr(part, "value", None) != ""]
        return ["JoinedStr", _syntax(parts)]
    if isinstance(node, ast.AST):
        fields = [(n, v) for n, v in ast.iter_fields(node) if n not in _INCIDENTAL and v]
        return [type(node).__name__, {name: _syntax(value) for name, value in sorted(fields)}]
    return [_syntax(item) for item in node] if isinstance(node, list) else node


KEYS_MARK, MARK = "3-", "2-"  # before the fingerprint, in this order


def marks(program: Program, plan: Plan, codec: Codec) -> str:
    if program.guards.macros or file_features(program.guards):
        return ""  # no run that lacks a mark can have had these guards
    keys, values = _searches_an_object(program, plan), _reads_a_marked_value(program, plan, codec)
    return KEYS_MARK * keys + MARK * values


def _searches_an_object(program: Program, plan: Plan) -> bool:
    """In doubt, it does."""
    variables = Inference(program).variables
    for atom, _ in plan.parts:
        if isinstance(atom, syntax.Compare) and atom.operator in ("in", "not in"):
            whole = atom.right.term if isinstance(atom.right, syntax.Remote) else atom.right
            if not isinstance(whole, syntax.Variable):
                continue
            name, *keys = whole.path.split(".")
            held = (shape for (_, other), shape in variables.items() if other == name)
            is_open = program.guards.variables.get(whole.path, syntax.Type("any")).name == "any"
            if is_open and any(_may_be_object(shape, keys) for shape in held):
                return True
    return False


def _may_be_object(shape: Shape, keys: list[str]) -> bool:
    """Of the JSON at this path in a value."""

    def may_be(option: Shape) -> bool:
        match option:
            case shapes.Scalar() | shapes.Row():
                return False
            case shapes.Only(_, value):
                return isinstance(as_seen(value), dict)
            case shapes.Items(cls, item):
                return cls is dict and (not keys or _may_be_object(item, keys[1:]))
            case Record(cls, fields) if keys and keys[0] not in option.rewritten:
                is_plain = not (models.is_model(cls) and models.is_irregular(cls))
                field = dict(fields).get(keys[0], shapes.ANYTHING)
                return not is_plain or _may_be_object(field, keys[1:])
            case Instance(cls):
                return not issubclass(cls, set | frozenset | bytes)
        return True

    return any(map(may_be, shapes.options(shape)))


def _reads_a_marked_value(program: Program, plan: Plan, codec: Codec) -> bool:
    """Whether some atom may read a place that `marked_dump` marks. In doubt, it does."""
    known = [cls for cls in codec.classes if models.is_model(cls)]
    if not known:
        return False
    variables = Inference(program).variables
    for atom, _ in plan.parts:
        if not isinstance(atom, syntax.Compare | syntax.Matches) or _tests_for_null(atom):
            continue
        for term in syntax.readings(atom):
            local = term.term if isinstance(term, syntax.Remote) else term
            if not isinstance(local, syntax.Variable):
                continue
            name, *keys = local.path.split(".")
            shape = shapes.either(one for (_, other), one in variables.items() if other == name)
            is_searched = isinstance(atom, syntax.Compare) and "in" in atom.operator
            ordered = not (is_searched and term is getattr(atom, "right", None))
            for node in _nodes_at(shape, keys, known):
                is_read = len(node.path) <= len(keys) or _looks_inside(atom)
                if is_read and _is_marked(node, ordered):
                    return True
    return False


def _tests_for_null(atom: syntax.Compare | syntax.Matches) -> bool:
    return isinstance(atom, syntax.Compare) and syntax.Literal(None) in (atom.left, atom.right)


def _looks_inside(atom: syntax.Compare | syntax.Matches) -> bool:
    """Whether the members of an object can matter to it. No literal holds an object."""
    if not isinstance(atom, syntax.Compare) or atom.operator in ("<", "<=", ">", ">="):
        return False
    sides = (atom.left, atom.right)
    return not any(isinstance(side, syntax.Literal | syntax.Arithmetic) for side in sides)


def _nodes_at(shape: Shape, keys: list[str], known: list[type]) -> Iterator[models.Node]:
    """The parts of models' schemas that may be read at, or within, this path."""
    for option in shapes.options(shape):
        if keys and isinstance(option, Record) and not models.is_model(option.cls):
            field = dict(option.fields).get(keys[0], shapes.ANYTHING)
            yield from _nodes_at(field, keys[1:], known)
            continue
        is_model = isinstance(option, Record | Instance) and models.is_model(option.cls)
        bases = shapes.models_held(option)
        for cls in (cls for cls in known if bases & set(cls.__mro__)):
            nodes = list(models.nodes(cls))
            is_rewritten = any(node.is_custom and not node.path for node in nodes)
            wanted = keys if is_model and not is_rewritten else []
            yield from (node for node in nodes if _may_be_at(node, wanted, nodes))


def _may_be_at(node: models.Node, keys: list[str], nodes: list[models.Node]) -> bool:
    """Keys and fields go in step until a mapping or a serializer has keys of its own."""
    for depth, (key, names) in enumerate(zip(keys, node.path, strict=False)):
        around = (one for one in nodes if one.path == node.path[:depth])
        if any(one.is_custom or one.schema["type"] == "dict" for one in around):
            return True
        if key not in names:
            return False
    return True


def _is_marked(node: models.Node, ordered: bool) -> bool:
    schema, kind = node.schema, node.schema["type"]
    choices = schema.get("members") or schema.get("expected") or ()
    if kind == "decimal" or any(isinstance(getattr(c, "value", c), Decimal) for c in choices):
        return True
    if kind in ("set", "frozenset"):
        return ordered
    # What the user's code gives is known only if it is annotated.
    written = schema if kind == "computed-field" else schema.get("serialization", {})
    is_known = written.get("function") in (str, int, float)
    if (
        node.is_custom
        and not is_known
        and written.get("return_schema", {"type": "any"})["type"] == "any"
    ):
        return True
    is_validator = kind.startswith("function") and isinstance(schema.get("function"), dict)
    return is_validator and schema.get("schema", {"type": "any"})["type"] == "any"
