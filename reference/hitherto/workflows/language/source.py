"""A function's syntax tree, and the names around it."""

import ast
import builtins
import functools
import inspect
import linecache
import types
from collections.abc import Callable, Iterable
from typing import Any

from hitherto.values import annotations, shapes
from hitherto.workflows.errors import WorkflowError
from hitherto_spec.text import did_you_mean
from hitherto_spec.workflows.tree import Place

UNKNOWN: Any = object()


@functools.lru_cache(maxsize=4)
def _definitions(text: str) -> dict[tuple[str, int], ast.AsyncFunctionDef]:
    found = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.AsyncFunctionDef))
    return {(n.name, min([n.lineno, *(d.lineno for d in n.decorator_list)])): n for n in found}


class Source:
    def __init__(self, function: Any) -> None:
        if not isinstance(function, types.FunctionType) or hasattr(function, "__wrapped__"):
            raise WorkflowError(
                "@workflow reads a function's own source, and this is not a bare function",
                hint="put @workflow directly above `async def`",
            )
        code = function.__code__
        self.function, self.file = function, code.co_filename
        where: dict[str, Any] = {"file": self.file, "line": code.co_firstlineno}
        if not inspect.iscoroutinefunction(function):
            raise WorkflowError("a workflow is an `async def`, with no `yield`", **where)
        linecache.checkcache(self.file)
        text = "".join(linecache.getlines(self.file, function.__globals__))
        try:
            self.node = _definitions(text.removeprefix("\ufeff"))[code.co_name, code.co_firstlineno]
        except (KeyError, SyntaxError):
            hint = "define it in a file, a notebook or a doctest"
            raise WorkflowError(
                "this workflow's source cannot be found", hint=hint, **where
            ) from None
        self._cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self.variables = {*inspect.signature(function).parameters, *_assigned(self.node)}

    def place(self, node: ast.AST) -> Place:
        return Place(self.file, getattr(node, "lineno", self.node.lineno))

    def error(self, node: ast.AST, message: str, hint: str = "") -> WorkflowError:
        file, line = self.place(node)
        column = getattr(node, "col_offset", 0) + 1
        return WorkflowError(message, hint=hint, file=file, line=line, column=column)

    def outer(self, name: ast.Name) -> Any:
        """What a name that is no variable of the workflow means now."""
        try:
            if name.id in self._cells:
                return self._cells[name.id].cell_contents
            return (vars(builtins) | self.function.__globals__)[name.id]
        except (KeyError, ValueError):
            known = [*self.variables, *self._cells, *self.function.__globals__]
            hint = did_you_mean(name.id, known, "define it above the workflow")
            raise self.error(name, f"`{name.id}` is not defined", hint) from None

    def resolve(self, node: ast.expr) -> Any:
        """The object at a dotted name outside the workflow, or UNKNOWN."""
        if isinstance(node, ast.Name) and node.id not in self.variables:
            return self.outer(node)
        if isinstance(node, ast.Attribute) and (owner := self.resolve(node.value)) is not UNKNOWN:
            try:
                return getattr(owner, node.attr)
            except AttributeError:
                message = f"`{ast.unparse(node.value)}` has no `{node.attr}`"
                raise self.error(node, message, did_you_mean(node.attr, dir(owner))) from None
        return UNKNOWN

    def compile(self, node: ast.expr, names: Iterable[str]) -> Callable[..., Any]:
        """`node` as a function of `names`, which sees what the workflow's function would."""
        template = f"lambda {', '.join(self._cells)}: lambda {', '.join(names)}: 0"
        module: Any = ast.parse(template, mode="eval")
        for part in ast.walk(module):
            ast.copy_location(part, node)
        module.body.body.body = node
        code = compile(ast.fix_missing_locations(module), self.file, "eval", dont_inherit=True)
        for _ in range(2):
            code = next(one for one in code.co_consts if isinstance(one, types.CodeType))
        cells = tuple(self._cells[name] for name in code.co_freevars)
        code = code.replace(co_name=self.node.name, co_qualname=self.node.name)
        return types.FunctionType(code, self.function.__globals__, closure=cells)

    def shape(self, node: ast.AST, annotation: Any, owner: Any = None) -> shapes.Shape:
        """An annotation's shape. It may be text, to be read among the names of `owner`."""
        local = {}
        for name, cell in self._cells.items():
            try:
                local[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
        try:
            owner = inspect.unwrap(owner or self.function)
            return annotations.shape_of(annotations.resolve(annotation, owner, {}, local))
        except annotations.Unsupported as error:
            hint = "define or import the type at the module's top level, above the workflow"
            raise self.error(
                node, f"an annotation cannot be read: {error.__cause__}", hint
            ) from None

    def written_shape(self, node: ast.expr) -> shapes.Shape:
        return self.shape(node, ast.unparse(node))


def _assigned(function: ast.AsyncFunctionDef) -> Iterable[str]:
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                names = (part for part in ast.walk(target) if isinstance(part, ast.Name))
                yield from (name.id for name in names if isinstance(name.ctx, ast.Store))
