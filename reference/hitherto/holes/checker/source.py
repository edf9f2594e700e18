"""From text to a tree, and from a tree to text that remembers where each part was written."""

import ast
import re
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from hitherto.holes.outcomes import Diagnostic, Halt

LONGEST = 50_000  # characters
DEEPEST = 60  # levels of the tree

Place = tuple[int, int]

_FILE = "<hole>"
# Some releases of CPython 3.11 and 3.12 count the depth of a new tree for all threads together, and
# raise SystemError if another thread builds one meanwhile.
_parsing = threading.Lock()
_SHARED = {
    cls
    for base in (ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop)
    for cls in base.__subclasses__()
}


def parse(code: str) -> list[ast.stmt]:
    """The statements of the function. Raises Halt if there are none."""
    if len(code) > LONGEST:
        raise _refused(f"the code is longer than the limit of {LONGEST:,} characters")
    code = re.sub(r"\r\n?", "\n", code.removeprefix("\ufeff"))
    first = re.search(r"^[ \t]*(?=[^\s#])", code, re.M)
    indented = bool(first and first[0])  # to dedent would change the text of strings
    try:
        body = read("if 1:\n" * indented + code).body
    except SyntaxError as error:
        line = max(1, (error.lineno or 1) - indented)
        raise _refused(f"not Python: {error.msg}", line, error.offset or None) from None
    except (ValueError, RecursionError, MemoryError):
        raise _refused("not Python: it has a stray character, or is nested too deep") from None
    lines = code.split("\n")
    for node, depth in _with_depths(body):
        if isinstance(node, ast.stmt | ast.expr | ast.ExceptHandler | ast.arg | ast.pattern):
            line = max(1, node.lineno - indented)
            before = lines[min(line, len(lines)) - 1].encode()[: node.col_offset]
            mark(node, (line, len(before.decode(errors="ignore")) + 1))
            if depth > DEEPEST:
                raise _refused(f"the code is nested more than {DEEPEST} deep", line)
    if indented and isinstance(body[0], ast.If):
        body = [*body[0].body, *body[1:]]
    if not body:
        raise _refused("there is no code")
    return _unwrapped(body)


def read(text: str) -> ast.Module:
    _hush()
    with _parsing:
        return ast.parse(text, _FILE)


def try_compiling(text: str) -> None:
    """Some faults, such as a stray `break`, are the compiler's to find."""
    _hush()
    compile(text, _FILE, "exec", dont_inherit=True)


def _hush() -> None:
    """Python warns of things such as `"\\d"`, and the host may have made warnings errors.

    The filter is for this code alone, and stays: `catch_warnings` is not safe with threads.
    """
    if not warnings.filters or getattr(warnings.filters[0][3], "pattern", "") != _FILE:
        warnings.filterwarnings("ignore", module=_FILE)


def _unwrapped(body: list[ast.stmt]) -> list[ast.stmt]:
    """A model may repeat the line `def hole(...)`. The scope's own signature holds all the same."""
    *before, last = body
    preamble = all(isinstance(s, ast.Import | ast.ImportFrom | ast.FunctionDef) for s in before)
    if preamble and isinstance(last, ast.FunctionDef) and last.name == "hole":
        return body if last.decorator_list else [*before, *last.body]
    return body


def children(node: ast.AST) -> list[ast.AST]:
    """Without operators and contexts, which all trees share. It is quicker than `ast`'s own."""
    found = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            found += [
                item for item in value if isinstance(item, ast.AST) and type(item) not in _SHARED
            ]
        elif isinstance(value, ast.AST) and type(value) not in _SHARED:
            found.append(value)
    return found


def all_nodes(body: list[ast.stmt]) -> list[ast.AST]:
    return [node for node, _ in _with_depths(body)]


def _with_depths(body: list[ast.stmt]) -> Iterator[tuple[ast.AST, int]]:
    stack: list[tuple[ast.AST, int]] = [(statement, 1) for statement in body]
    while stack:
        node, depth = stack.pop()
        yield node, depth
        stack += [(child, depth + 1) for child in children(node)]


def _refused(message: str, line: int | None = None, column: int | None = None) -> Halt:
    return Halt("refused", Diagnostic("L1", message, line, column))


def mark(node: Any, place: Place | None) -> None:
    node.written_at = place


def place_of(node: ast.AST) -> Place | None:
    return getattr(node, "written_at", None)


def fault(rule: str, message: str, node: ast.AST) -> Diagnostic:
    return Diagnostic(rule, message, *(place_of(node) or (None, None)))


class Rewritten:
    """A tree as text, and that text's own tree, marked with the places of the first."""

    def __init__(self, text: str, original: ast.stmt, position: int) -> None:
        """`original` is the statement at `position` in `text`."""
        self.statement = read(text).body[position]
        self._places: dict[Place, Place] = {}
        self._lines: dict[int, Place] = {}
        self._align(original, self.statement, None)

    def written_at(self, line: int, column: int = -1) -> Place | None:
        return self._places.get((line, column)) or self._lines.get(line)

    def _align(self, old: ast.AST, new: Any, outer: Place | None) -> None:
        mark(new, place := place_of(old) or outer)
        if place and hasattr(new, "lineno"):
            self._places.setdefault((new.lineno, new.col_offset), place)
            self._lines.setdefault(new.lineno, place)
        olds = iter(children(old))
        for child in children(new):
            self._align(next(olds, child), child, place)
