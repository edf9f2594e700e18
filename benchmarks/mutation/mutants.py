"""Mutants, from mutmut's operators, and how one is put into a running process.

mutmut's own runner tries every test that enters a function, and judges a hang by the wall clock.
Like it, this mutates functions and methods, and not what a module or a class does on import.
"""

import __future__

import ast
import gc
import hashlib
import importlib
from collections.abc import Iterator
from functools import cache
from types import FunctionType

import msgspec

from benchmarks.mutation.targets import SOURCE, TARGETS

# Each string is mutated once, by `string.wrap`. SQL would not notice its case.
_LEFT_OUT = ("string.lower", "string.upper")


class Function(msgspec.Struct, frozen=True):
    file: str
    owner: str | None  # its class
    name: str
    first: int  # the line of `def`
    last: int
    top: int  # the line of its first decorator, or of `def`
    text: str

    @property
    def key(self) -> str:
        """Changes with its text, and not with its place."""
        name = ".".join(filter(None, (self.owner, self.name)))
        return f"{self.file}:{name}@{digest(self.text)}"


class Mutant(msgspec.Struct, frozen=True):
    function: str  # its key
    number: int
    line: int  # this and `reached_by` count from the function's `def`
    reached_by: list[int]
    text: str

    @property
    def key(self) -> str:
        return f"{self.function}#{self.number}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@cache
def functions() -> dict[str, Function]:
    found = (one for target in TARGETS.values() for f in target.files for one in _functions(f))
    return {function.key: function for function in found}


def _functions(file: str) -> Iterator[Function]:
    source = (SOURCE / file).read_text()
    lines = source.splitlines(keepends=True)
    for outer in ast.parse(source).body:
        owner = outer.name if isinstance(outer, ast.ClassDef) else None
        for node in outer.body if owner else [outer]:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first, last = node.lineno, node.end_lineno
                top = min(one.lineno for one in (node, *node.decorator_list))
                text = "".join(lines[first - 1 : last])
                yield Function(file, owner, node.name, first, last, top, text)


def _as_module(function: Function, text: str, line: int) -> str:
    """With `def` on that line, and no decorator."""
    return "\n" * (line - 2) + (f"class {function.owner}:\n" if function.owner else "\n") + text


def mutants_of(function: Function) -> list[Mutant]:
    import libcst
    from mutmut.mutation.file_mutation import MutationVisitor, deep_replace
    from mutmut.mutation.mutators import mutation_operators
    from mutmut.mutation.pragma_handling import IgnoredCode

    source = _as_module(function, function.text, 2)
    operators = [operator for operator in mutation_operators if operator[1] not in _LEFT_OUT]
    visitor = MutationVisitor(operators, IgnoredCode(set(), set(), set()))
    module = libcst.MetadataWrapper(libcst.parse_module(source)).visit(visitor)
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    found = []
    for mutation in visitor.mutations:
        span = mutation.source_span
        if isinstance(mutation.original_node, libcst.Match):
            span = mutation.removed_span
            lines = range(min(span.start_line + 1, span.end_line), span.end_line + 1)
        else:
            # A constant may have no instruction on its own line, so the whole statement counts.
            around = [s for s in statements if s.lineno <= span.start_line <= s.end_lineno][-1]
            is_header = hasattr(around, "body") and not isinstance(around, ast.FunctionDef)
            lines = range(around.lineno, (span.end_line if is_header else around.end_lineno) + 1)
        code = deep_replace(module, mutation.original_node, mutation.mutated_node).code
        try:
            compile(code, function.file, "exec")
        except SyntaxError:  # no program, so no mutant
            continue
        text, reached_by = code.split("\n", 1)[1], [line - 2 for line in lines]
        found.append(Mutant(function.key, len(found), span.start_line - 2, reached_by, text))
    return found


@cache
def live() -> dict[str, FunctionType]:
    """Each function's object, whatever decorators have wrapped round it."""
    for file in {function.file for function in functions().values()}:
        importlib.import_module("hitherto." + file.removesuffix(".py").replace("/", "."))
    by_place = {
        (one.__code__.co_filename, one.__code__.co_firstlineno, one.__code__.co_name): one
        for one in gc.get_objects()
        if type(one) is FunctionType
    }
    places = {key: (str(SOURCE / f.file), f.top, f.name) for key, f in functions().items()}
    # An `overload` leaves no object, and has nothing to run.
    return {key: by_place[place] for key, place in places.items() if place in by_place}


def install(function: Function, text: str) -> None:
    """Changes the function in place, so that every reference to it sees the change."""
    old = live()[function.key]
    source = _as_module(function, text, function.first)
    if old.__code__.co_freevars:  # the new code must have that cell too, even with no `super()`
        source += "\n        if False: __class__"
    flags = __future__.annotations.compiler_flag
    names = dict(old.__globals__)
    exec(compile(source, old.__code__.co_filename, "exec", flags), names)
    new = vars(names[function.owner])[function.name] if function.owner else names[function.name]
    new = getattr(new, "__func__", new)  # `__init_subclass__` and the like are wrapped unasked
    old.__code__ = new.__code__
    old.__defaults__, old.__kwdefaults__ = new.__defaults__, new.__kwdefaults__
