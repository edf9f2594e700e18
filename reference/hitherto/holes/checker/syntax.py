"""The rules that need no types."""

import ast
import re
from collections.abc import Iterator

from hitherto.holes import library
from hitherto.holes.checker.source import fault
from hitherto.holes.outcomes import Diagnostic

_ASYNC = "`async` and `await` are not allowed: call every function plainly"
_YIELD = "`yield` is not allowed: build a list"
_CONSTRUCTS = {
    "ClassDef": "a class cannot be defined here: use a tuple, a dict or a type in scope",
    "Delete": "`del` is not allowed: use `pop`",
    "Global": "`global` is not allowed: use `nonlocal`",
    "With": "`with` is not allowed",
    "TryStar": "`except*` is not allowed",
    "TypeAlias": "`type` statements are not allowed",
    "TypeVar": "type parameters are not allowed",
    "ParamSpec": "type parameters are not allowed",
    "TypeVarTuple": "type parameters are not allowed",
    "TemplateStr": "template strings are not allowed",
    **dict.fromkeys(("Yield", "YieldFrom"), _YIELD),
    **dict.fromkeys(("AsyncFunctionDef", "AsyncFor", "AsyncWith", "Await"), _ASYNC),
}
_FOR_MYPY = ("reveal_type", "reveal_locals", "TYPE_CHECKING", "MYPY", "PY2", "PY3")


def faults(nodes: list[ast.AST]) -> Iterator[Diagnostic]:
    for node in nodes:
        others = () if type(node) is ast.Name else (*_construct(node), *_imports(node))
        for rule, message in (*_names(node), *others):
            yield fault(rule, message, getattr(node, "target", node))


def bound_by(node: ast.AST) -> list[str]:
    """The names that this node itself gives a value."""
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
            return [name]
        case ast.Import(aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name for alias in aliases]
        case ast.ExceptHandler(name=str(name)) | ast.MatchMapping(rest=str(name)):
            return [name]
        case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
            return [name]
    return []


def _construct(node: ast.AST) -> Iterator[tuple[str, str]]:
    if message := _CONSTRUCTS.get(type(node).__name__):
        yield "L2", message
    match node:
        case ast.FunctionDef(decorator_list=[_, *_]):
            yield "L2", "decorators are not allowed"
        case ast.AnnAssign(value=None):
            yield "L2", "a declaration needs a value, as in `total: int = 0`"
        case ast.Attribute(ctx=ast.Store()):
            yield "L2", "an attribute cannot be assigned: make a new record, or call a function"
        case ast.comprehension(target) if ast.Subscript in map(type, ast.walk(target)):
            yield "L9", "a comprehension can assign only to names"
        case ast.Constant(str(text)) if re.search("[\ud800-\udfff]", text):
            yield "L9", "the sandbox's text cannot hold a lone surrogate"
    annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
    if isinstance(annotation, ast.Name) and annotation.id == "Any":
        yield "L7", "`Any` is not allowed as a whole annotation: write the type, or `object`"


def _names(node: ast.AST) -> Iterator[tuple[str, str]]:
    for name in [node.id] if isinstance(node, ast.Name) else bound_by(node):
        if name.startswith("__") or name in _FOR_MYPY:
            yield "L3", f"the name `{name}` is not allowed"
    attributes = [node.attr] if isinstance(node, ast.Attribute) else getattr(node, "kwd_attrs", [])
    for name in attributes:
        if name.startswith("_"):
            yield "L3", f"the attribute `{name}` is private"


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        wanted: list[tuple[str, str | None]] = [(alias.name, None) for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        wanted = [("." * node.level + (node.module or ""), alias.name) for alias in node.names]
    else:
        return
    for module, name in wanted:
        if module in ("typing", "collections.abc"):
            yield "L4", f"`{module}` cannot be imported: write `list[int]` or `str | None`"
        elif module not in library.MODULES:
            yield "L4", f"`{module}` cannot be imported: only {', '.join(library.MODULES)} can"
        elif name is not None and name not in library.MODULES[module]:
            yield "L4", unavailable(module, name)


def unavailable(module: str, name: str) -> str:
    return f"`{module}.{name}` is not available: only {', '.join(sorted(library.MODULES[module]))}"
