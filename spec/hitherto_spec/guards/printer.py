"""A syntax tree as text that parses back to the same tree."""

from collections import deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, assert_never

from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Binding, Formula, GuardFile, Node, Term, Type
from hitherto_spec.guards.tokens import IDENTIFIER, KEYWORDS
from hitherto_spec.guards.walking import roots, walk
from hitherto_spec.text import printable
from hitherto_spec.values import Number, spell

# The levels at which an operand on that side may have the same operator without brackets (G6).
_GROUPS_LEFT = (Binding.IFF, Binding.SUM, Binding.PRODUCT)
_GROUPS_RIGHT = (Binding.IMPLIES, Binding.PREFIX)

_Item: TypeAlias = syntax.Definition | syntax.Macro | syntax.Keep


def show_guards(guards: GuardFile) -> str:
    """The text of a guard file, a declaration a line."""
    lines = [f"var {_path(name)}: {show_type(t)}" for name, t in guards.variables.items()]
    if guards.lifelines:
        lines.insert(0, "lifelines " + ", ".join(map(show_lifeline, guards.lifelines)))
    printer = _printer(guards)
    has_terms = bool(guards.macros) or _reads_past_a_definition(guards)
    for item in _in_order(guards):
        if isinstance(item, syntax.Keep):
            lines += [printer.write(item, write) for write in item.writes]
        elif isinstance(item, syntax.Macro):
            heading = item.name + (f"({', '.join(item.parameters)})" if item.parameters else "")
            lines.append(f"let {heading} = {printer.binding(item.parameters).let(item.body)}")
        elif item.keyword == "let":
            body = printer.let(item.body) if has_terms else printer.formula(item.body)
            lines.append(f"let {item.name} = {body}")
        else:
            lines.append(f"{item.keyword} {item.name}{_at(item.at)}: {printer.formula(item.body)}")
    return "".join(line + "\n" for line in lines)


def _reads_past_a_definition(guards: GuardFile) -> bool:
    """Whether a path starts with a definition's name, which G39 might then make a macro's."""
    paths = (node.path for node in walk(*roots(guards)) if isinstance(node, syntax.Variable))
    return any(path.partition(".")[0] in guards.definitions for path in paths)


def _in_order(guards: GuardFile) -> Iterator[_Item]:
    """The macros, kept names and definitions, each kind in its order, and each after its needs."""
    queues: list[deque[_Item]] = [
        deque(kind.values()) for kind in (guards.macros, guards.kept, guards.definitions)
    ]
    needs = {item.name: _names_read(item) for queue in queues for item in queue}
    while queues := [queue for queue in queues if queue]:
        ready = (queue for queue in queues if needs.keys().isdisjoint(needs[queue[0].name]))
        item = next(ready, queues[0]).popleft()
        del needs[item.name]
        yield item


def _names_read(item: _Item) -> set[str]:
    if isinstance(item, syntax.Keep):
        parts = [part for write in item.writes for part in write.parts]
    else:
        parts = [item.body]
    return {
        node.name
        for node in walk(*parts, below=syntax.written_children)
        if isinstance(node, syntax.Named | syntax.Call | syntax.Kept | syntax.RemoteKept)
    }


def show_formula(formula: Formula, within: GuardFile | None = None) -> str:
    """The text of a formula. A variable that shares a name with one of `within` is quoted."""
    return _printer(within).formula(formula)


def show_term(term: Term, taken: Container[str] = ()) -> str:
    """The text of a term. A variable with one of the `taken` names is quoted."""
    return _Printer(taken).term(term)


def show_write(keep: syntax.Keep, write: syntax.Write, within: GuardFile | None = None) -> str:
    """The text of one `keep` or `drop` line."""
    return _printer(within).write(keep, write)


def show_duration(seconds: Number) -> str:
    """In the largest unit that divides it."""
    for unit, milliseconds in syntax.UNITS.items():
        if seconds and isinstance(seconds, int) and seconds * 1000 % milliseconds == 0:
            return f"{seconds * 1000 // milliseconds}{unit}"
    return f"{spell(seconds)}s"


def _printer(within: GuardFile | None) -> "_Printer":
    if within is None:
        return _Printer()
    declared = {path.partition(".")[0] for path in within.variables}
    return _Printer(within.definitions, within.macros, declared=declared)


@dataclass(frozen=True)
class _Printer:
    """`needed` is how tightly a text must bind to stand without brackets."""

    definitions: Container[str] = ()  # these hide a variable of the same name
    macros: Container[str] = ()  # these also hide each path that starts with it
    bound: frozenset[str] = frozenset()  # as do these
    declared: Container[str] = ()  # these start the name of a `var`

    def binding(self, names: Iterable[str]) -> "_Printer":
        return replace(self, bound=self.bound.union(names))

    def let(self, body: Node) -> str:
        """A bare term would make a `let` a term, so `== true` is written out."""
        if isinstance(body, syntax.Compare):
            return self._comparison(body)
        return self.term(body) if isinstance(body, Term) else self.formula(body)

    def write(self, keep: syntax.Keep, write: syntax.Write) -> str:
        loops, inner = self._loops(write.loops)
        text = keep.name + (f"[{inner._terms(write.keys)}]" if write.keys else "")
        when = "" if write.when == syntax.TRUE else f" when {inner.formula(write.when)}"
        if write.value is None:
            return f"drop {text}{when}"
        text += _at(keep.at) + ("" if keep.within is None else _within(keep.within))
        return f"keep {text} {'+=' if keep.adds else '='} {inner.term(write.value)}{loops}{when}"

    def formula(self, formula: Formula, needed: int = 0) -> str:
        if isinstance(formula, syntax.Connective | syntax.Windowed):
            operator = syntax.operator_of(formula)
            if isinstance(formula, syntax.Windowed):
                word = operator.word.removesuffix("_within") + _within(formula.seconds)
            else:
                word = operator.spellings[0]
            left, right = _needs(operator.binding)
            first, *rest = syntax.operands(formula)
            if operator.binding is Binding.PREFIX:
                return f"{word} {self.formula(first, right)}"
            texts = [self.formula(first, left)] + [self.formula(part, right) for part in rest]
            text = f" {word} ".join(texts)
            return text if operator.binding >= needed else f"({text})"
        match formula:
            case syntax.Constant(value):
                return spell(value)
            case syntax.Named(name):
                return name
            case syntax.On(lifeline):
                return f"on({show_lifeline(lifeline)})"
            case syntax.At(lifeline, body):
                return f"@{show_lifeline(lifeline)}({self.formula(body)})"
            case syntax.Defined(term):
                return f"defined({self.term(term)})"
            case syntax.Matches(term, pattern):
                return f"{self.term(term, Binding.SUM)} matches {_regex(pattern)}"
            case syntax.Compare("==", term, syntax.Literal(True)) if isinstance(term, _Bare):
                return self.term(term)
            case syntax.Compare():
                return self._comparison(formula)
            case syntax.All() | syntax.Any_():
                return self._looping(formula)
            case syntax.FormulaCall(name, arguments):
                return f"{name}({self._terms(arguments)})"
        assert_never(formula)

    def _comparison(self, atom: syntax.Compare) -> str:
        left, right = self.term(atom.left, Binding.SUM), self.term(atom.right, Binding.SUM)
        return f"{left} {atom.operator} {right}"

    def term(self, term: Term, needed: int = 0) -> str:
        match term:
            case syntax.Literal(value):
                return printable(spell(value))
            case syntax.Label():
                return "event"
            case syntax.Variable(path):
                first = path.partition(".")[0]
                is_taken = path in self.definitions or first in self.macros or first in self.bound
                return _path(path, is_taken)
            case syntax.Remote(lifeline, syntax.Variable(path)):
                is_taken = path in self.definitions or path in self.macros
                return f"@{show_lifeline(lifeline)}.{_path(path, is_taken)}"
            case syntax.Remote(lifeline):
                return f"@{show_lifeline(lifeline)}.event"
            case syntax.Bound(name):
                return name
            case syntax.Kept(name):
                return _path(name, name in self.bound)
            case syntax.Old(name):
                return f"old({_path(name, name in self.bound)})"
            case syntax.RemoteKept(lifeline, name):
                return f"@{show_lifeline(lifeline)}.{name}"
            case syntax.Now():
                return "now()"
            case syntax.Length(inner) | syntax.Instant(inner):
                return f"{syntax.operator_of(term).word}({self.term(inner)})"
            case syntax.TermCall(name, arguments):
                return f"{name}({self._terms(arguments)})" if arguments else name
            case syntax.ListOf(items):
                return f"[{self._terms(items)}]"
            case syntax.Sum():
                return self._looping(term)
            case syntax.Index(whole, key):
                return self._index(whole, key)
            case syntax.Arithmetic(operator, left, right):
                on_left, on_right = _needs(syntax.operator_of(term).binding)
                text = f"{self.term(left, on_left)} {operator} {self.term(right, on_right)}"
            case syntax.Conditional(condition, then, otherwise):
                text = f"{self.term(then, Binding.SUM)} if {self.formula(condition)}"
                text += f" else {self.term(otherwise)}"
            case _:
                assert_never(term)
        return text if syntax.operator_of(term).binding >= needed else f"({text})"

    def _terms(self, terms: Iterable[Term]) -> str:
        return ", ".join(list(map(self.term, terms)))

    def _index(self, whole: Term, key: Term) -> str:
        text = self.term(whole, Binding.PRIMARY)
        is_scalar = isinstance(whole, syntax.Literal) and not isinstance(whole.value, list)
        if is_scalar or isinstance(whole, syntax.Label):
            text = f"({text})"
        joins_path = isinstance(whole, syntax.Variable | syntax.Remote) or (
            isinstance(whole, syntax.TermCall) and whole.name in self.declared  # G39
        )
        match key:
            case syntax.Literal(str(name)) if IDENTIFIER.fullmatch(name) and not joins_path:
                return f"{text}.{name}"
            case syntax.ListOf(items) if len(items) > 1:
                return f"{text}[{self._terms(items)}]"
        return f"{text}[{self.term(key)}]"

    def _looping(self, node: syntax.Looping) -> str:
        nested: list[syntax.Loop] = []
        body: Any = node
        while type(body) is type(node):
            nested.append(body.loop)
            body = body.body
        loops, inner = self._loops(nested)
        text = inner.term(body) if isinstance(node, syntax.Sum) else inner.formula(body)
        return f"{syntax.operator_of(node).word}({text}{loops})"

    def _loops(self, loops: Iterable[syntax.Loop]) -> tuple[str, "_Printer"]:
        """Their text, and the printer for what is inside them."""
        text, printer = "", self
        for loop in loops:
            text += f" for {', '.join(loop.names)} in {printer.term(loop.over, Binding.SUM)}"
            printer = printer.binding(loop.names)
            if loop.condition != syntax.TRUE:
                text += f" if {printer.formula(loop.condition)}"
        return text, printer


# The terms that are printed without `== true`. A macro used bare might become a definition (G39).
_Bare: TypeAlias = syntax.Variable | syntax.Remote | syntax.Bound | syntax.KeptTerm | syntax.Index


def _needs(binding: Binding) -> tuple[int, int]:
    """How tightly an operator's left and right operands must bind."""
    return binding + (binding not in _GROUPS_LEFT), binding + (binding not in _GROUPS_RIGHT)


def _at(lifeline: str | None) -> str:
    return "" if lifeline is None else f" at {show_lifeline(lifeline)}"


def _within(seconds: Number) -> str:
    return f" within {show_duration(seconds)}"


def show_type(type_: Type) -> str:
    return " | ".join(map(show_term, type_.choices)) or type_.name


def show_lifeline(name: str) -> str:
    plain = IDENTIFIER.fullmatch(name) and name not in KEYWORDS
    return name if plain else printable(spell(name))


def _path(path: str, is_taken: bool = False) -> str:
    segments = path.split(".")
    if all(map(IDENTIFIER.fullmatch, segments)) and not (segments[0] in KEYWORDS or is_taken):
        return path
    return "`" + printable(path.replace("\\", "\\\\").replace("`", "\\`")) + "`"


def _regex(pattern: str) -> str:
    if "\\" in pattern and '"' not in pattern and pattern.isprintable():
        return f'r"{pattern}"'
    return printable(spell(pattern))
