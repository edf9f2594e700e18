"""Terms, and the formulas that look at one event only, as straight-line code.

A `Block` gives each distinct node a name, so that a macro's shared expansion is worked out once.
Each loop is a function of its own. Its parameters are the largest nodes under it that do not use
its variables, so these are worked out outside it, and it need not run again until one changes.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, assert_never

from hitherto.guards import tables
from hitherto.guards.atoms import arithmetic_code, atom_code
from hitherto.guards.source import Source
from hitherto_spec import limits, values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.guards.placement import table_in
from hitherto_spec.guards.syntax import GuardFile, Keep, Loop, Node, Term, Write
from hitherto_spec.values import UNDEFINED


class Function(NamedTuple):
    name: str
    inputs: list[Node]


# The function of each loop. A line's loop is known by the kept name, the line, and its own place.
Loops: TypeAlias = dict[syntax.Looping | tuple[str, Write, int], Function]


class Block(ABC):
    """Names: xN a node's value or truth, and e the entry of a table that was just looked up."""

    def __init__(self, file: GuardFile, code: Source, loops: Loops) -> None:
        self.file = file
        self.code = code
        self.depth = 1
        self.loops = loops
        self._names: dict[Node, str] = {syntax.Label(): "label"}

    @abstractmethod
    def given(self, node: Node) -> str | None:
        """The code of a node that is not worked out here from its children."""

    def add(self, *lines: str) -> None:
        self.code.add(self.depth, *lines)

    def name(self, node: Node) -> str:
        if node not in self._names:
            expression = self.given(node) or self.expression(node)
            if not expression.isidentifier():
                name = f"x{len(self._names)}"
                self.add(f"{name} = {expression}")
                expression = name
            self._names[node] = expression
        return self._names[node]

    @contextmanager
    def provided(self, condition: str) -> Iterator[None]:
        """What is named inside is forgotten afterwards, since it may not have been worked out."""
        if condition == "True":
            yield
            return
        self.add(f"if {condition}:")
        named, self.depth = len(self._names), self.depth + 1
        yield
        self.depth -= 1
        while len(self._names) > named:
            self._names.popitem()

    def call(self, function: str, inputs: list[str]) -> str:
        """Of a pure function that may take long, or that makes a new object each time."""
        return f"{function}({', '.join(inputs)})"

    def expression(self, node: Node) -> str:
        code, name = self.code, self.name
        match node:
            case syntax.Literal(value):
                return code.constant(value)
            case syntax.Constant(truth):
                return str(truth)
            case syntax.TermCall() | syntax.FormulaCall():
                return name(node.body)
            case syntax.Arithmetic(operator, left, right):
                return arithmetic_code(operator, name(left), name(right), code)
            case syntax.Index(whole, key):
                return self._index(whole, key)
            case syntax.ListOf(items):
                return self.call(code.helper("listed", _listed), [name(item) for item in items])
            case syntax.Conditional(condition, then, otherwise):
                return f"{name(then)} if {name(condition)} else {name(otherwise)}"
            case syntax.Length(whole) if self._is_table(whole):
                return f"UNDEFINED if {name(whole)} is UNDEFINED else len({name(whole)})"
            case syntax.Length(whole):
                return f"{code.helper('length', values.length)}({name(whole)})"
            case syntax.Instant(text):
                return self.call(code.helper("instant", values.instant), [name(text)])
            case syntax.All() | syntax.Any_() | syntax.Sum():
                if node not in self.loops:
                    self.loops[node] = self._inner(node.loop).fold(node)
                function, inputs = self.loops[node]
                return self.call(function, [name(one) for one in inputs])
            case syntax.Compare("in" | "not in" as operator, key, whole) if self._is_table(whole):
                item, table = name(key), name(whole)
                defined = f"{item} is not UNDEFINED and {table} is not UNDEFINED"
                return f"{defined} and ({self._hashed(item)}) {operator} {table}"
            case syntax.Compare() | syntax.Defined():
                return atom_code(node, code, name)
            case syntax.Matches(text, pattern):
                finds = functools.partial(_finds, compile_pattern(pattern))
                return self.call(code.constant(finds), [name(text)])
            case syntax.Not() | syntax.And() | syntax.Or() | syntax.Implies() | syntax.Iff():
                return boolean_code(node, [name(one) for one in syntax.operands(node)])
        raise AssertionError(f"a {type(node).__name__} is given, not worked out")

    def written(self, keep: Keep, write: Write) -> Iterator[tuple[str, str]]:
        """The key and the value of one write, once, in the place where the line takes effect."""
        key = "None" if write.key is None else self.name(write.key)
        with self.provided("True" if write.key is None else f"{key} is not UNDEFINED"):
            if write.value is None:
                yield key, "UNDEFINED"
            else:
                value = self._storable(keep, write.value)
                yield key if write.key is None else self._storable(keep, write.key), value

    def writes(self, keep: Keep, write: Write, level: int = 0) -> Function:
        """A generator of the keys and values that a line's loops give, from the one at `level`."""
        if (place := (keep.name, write, level)) not in self.loops:
            self.loops[place] = self._inner(write.loops[level]).generate(keep, write, level)
        return self.loops[place]

    def _inner(self, loop: Loop) -> "_Round":
        return _Round(self.file, self.code, self.loops, loop)

    def _is_table(self, term: Term) -> bool:
        return table_in(term, self.file.kept) is not None

    def _hashed(self, key: str) -> str:
        return (
            f"{key} if type({key}) is str else {self.code.helper('key_of', values.key_of)}({key})"
        )

    def _index(self, whole: Term, key: Term) -> str:
        of, at = self.name(whole), self.name(key)
        if keep := table_in(whole, self.file.kept):
            missing = f"{of} is UNDEFINED or {at} is UNDEFINED"
            return f"UNDEFINED if {missing} else {entry_code(keep, of, self._hashed(at))}"
        if isinstance(key, syntax.Literal) and isinstance(key.value, str):
            return field_code(of, at)
        return f"{self.code.helper('index', values.index)}({of}, {at})"

    def _storable(self, keep: Keep, term: Term) -> str:
        value, is_admitted = self.name(term), self._is_admitted(term)
        storable = self.code.constant(functools.partial(tables.storable, keep.name, is_admitted))
        if not is_admitted:
            return self.call(storable, [value])
        longest = f"{self.code.helper('limits', limits)}.KEPT_SIZE"
        short = f"type({value}) is str and len({value}) < {longest}"
        with self.provided(f"not (type({value}) is int or {short})"):
            self.add(self.call(storable, [value]))
        return value

    def _is_admitted(self, term: Term) -> bool:
        """Whether its value is one that a variable could have, or a piece of one."""
        while isinstance(term, syntax.TermCall | syntax.Index):
            term = term.body if isinstance(term, syntax.TermCall) else term.term
        if isinstance(term, syntax.KeptTerm):
            return not self.file.kept[term.name].adds
        if isinstance(term, syntax.Literal):  # macros can nest one deeper than any that is written
            return not isinstance(term.value, list)
        return isinstance(term, syntax.Local | syntax.Remote | syntax.Now)


class _Round(Block):
    """The function of one loop. Names: pN a parameter, bN a variable of the loop."""

    def __init__(self, file: GuardFile, code: Source, loops: Loops, loop: Loop) -> None:
        self._function, own = code.beside()
        super().__init__(file, own, loops)
        self._loop = loop
        self._inputs: dict[Node, str] = {}
        self._names = {syntax.Bound(name): f"b{n}" for n, name in enumerate(loop.names)}

    def given(self, node: Node) -> str | None:
        is_constant = isinstance(node, syntax.Literal | syntax.Constant)
        if is_constant or not syntax.free_names(node).isdisjoint(self._loop.names):
            return None
        return self._inputs.setdefault(node, f"p{len(self._inputs)}")

    def fold(self, node: syntax.Looping) -> Function:
        if isinstance(node, syntax.Sum):
            self.add("total = 0")
        self._begin("UNDEFINED" if isinstance(node, syntax.Sum) else "False")
        body = self.name(node.body)
        match node:
            case syntax.All():
                self.add(f"if not {body}:", "    return False")
                result = "True"
            case syntax.Any_():
                self.add(f"if {body}:", "    return True")
                result = "False"
            case syntax.Sum():
                self.add(f"total = {arithmetic_code('+', 'total', body, self.code)}")
                result = "total"
            case _:
                assert_never(node)
        self.code.add(1, f"return {result}")
        return self._end()

    def generate(self, keep: Keep, write: Write, level: int) -> Function:
        self._begin("")
        if level + 1 < len(write.loops):
            function, inputs = self.writes(keep, write, level + 1)
            self.add(f"yield from {self.call(function, [self.name(one) for one in inputs])}")
        else:
            with self.provided(self.name(write.when)):
                for key, value in self.written(keep, write):
                    self.add(f"yield {key}, {value}")
        return self._end()

    def _begin(self, otherwise: str) -> None:
        """`otherwise` is the result over what is no collection."""
        count = len(self._loop.names)
        if self._is_table(self._loop.over):
            self.add("if over is UNDEFINED:", f"    return {otherwise}")
            self.add(
                "for entry in over.values():", *(f"    b{n} = entry[{n}]" for n in range(count))
            )
        else:
            rounds = self.code.helper(f"rounds{count}", _items if count == 1 else _pairs)
            self.add(f"over = {rounds}(over)", "if over is None:", f"    return {otherwise}")
            self.add(f"for {', '.join(f'b{n}' for n in range(count))} in over:")
        self.depth += 1
        if self._loop.condition != syntax.TRUE:
            self.add(f"if not {self.name(self._loop.condition)}:", "    continue")

    def _end(self) -> Function:
        parameters = ", ".join(["over", *self._inputs.values()])
        self.code.lines.insert(0, f"def {self._function}({parameters}):")
        return Function(self._function, [self._loop.over, *self._inputs])


def boolean_code(formula: syntax.Boolean, t: list[str]) -> str:
    match formula:
        case syntax.Not():
            return f"not {t[0]}"
        case syntax.And():
            return " and ".join(t)
        case syntax.Or():
            return " or ".join(t)
        case syntax.Implies():
            return f"not {t[0]} or {t[1]}"
        case syntax.Iff():
            return f"{t[0]} is {t[1]}"
    assert_never(formula)


def field_code(whole: str, key: str) -> str:
    return f"({whole}.get({key}, UNDEFINED) if type({whole}) is dict else UNDEFINED)"


def entry_code(keep: Keep, table: str, hashed: str) -> str:
    return f"({0 if keep.adds else 'UNDEFINED'} if (e := {table}.get({hashed})) is None else e[1])"


def _listed(*items: object) -> object:
    return UNDEFINED if UNDEFINED in items else list(items)


def _finds(pattern: Any, text: object) -> bool:
    return type(text) is str and pattern.search(text) is not None


def _items(whole: object) -> Iterable[object] | None:
    if type(whole) is list:
        return whole
    return sorted(whole) if type(whole) is dict else None


def _pairs(whole: object) -> Iterable[tuple[object, object]] | None:
    if type(whole) is list:
        return enumerate(whole)
    return sorted(whole.items()) if type(whole) is dict else None
