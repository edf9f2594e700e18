"""A syntax tree as JSON data (spec/guards.md, "Formulas as data")."""

import reprlib
from collections.abc import Collection, Container
from dataclasses import replace
from typing import Any, assert_never

from hitherto_spec import limits, values
from hitherto_spec.errors import BadValue, GuardError
from hitherto_spec.guards import placement, syntax
from hitherto_spec.guards.macros import Expander
from hitherto_spec.guards.syntax import OPERATORS, Formula, GuardFile, Keep, Node, Term, Write
from hitherto_spec.guards.walking import walk
from hitherto_spec.text import clip


def as_data(node: Formula | Term) -> list[Any]:
    match node:
        case syntax.Literal(value):
            return ["lit", value]
        case syntax.Variable(path):
            return ["var", path]
        case syntax.Label():
            return ["event"]
        case syntax.Remote(lifeline, local):
            return [syntax.operator_of(node).word, lifeline, *as_data(local)[1:]]
        case syntax.Arithmetic(operator, left, right):
            return ["arith", operator, as_data(left), as_data(right)]
        case syntax.Constant(truth):
            return ["const", truth]
        case syntax.On(lifeline):
            return ["on", lifeline]
        case syntax.Compare(operator, left, right):
            return ["cmp", operator, as_data(left), as_data(right)]
        case syntax.Matches(term, pattern):
            return ["matches", as_data(term), pattern]
        case syntax.Defined(term):
            return ["defined", as_data(term)]
        case syntax.Named(name):
            return ["name", name]
        case syntax.At(lifeline, body):
            return ["at", lifeline, as_data(body)]
        case syntax.RemoteKept(lifeline, name):
            return ["remote_kept", lifeline, name]
    word, inner = syntax.operator_of(node).word, map(as_data, syntax.written_children(node))
    if isinstance(node, syntax.Bound | syntax.Kept | syntax.Old | syntax.Call):
        return [word, node.name, *inner]
    if isinstance(node, syntax.Windowed):
        return [word, node.seconds, *inner]
    if isinstance(node, syntax.Looping):
        return [word, list(node.loop.names), *inner]
    if isinstance(node, syntax.Connective | syntax.Index | syntax.ListOf | syntax.Conditional):
        return [word, *inner]
    if isinstance(node, syntax.Length | syntax.Instant | syntax.Now):
        return [word, *inner]
    assert_never(node)


def operator_in(data: list[Any]) -> syntax.Operator:
    """The outermost operator of a well-formed formula's or term's data."""
    return syntax.OPERATORS[data[1] if data[0] in ("cmp", "arith") else data[0]]


def file_as_data(guards: GuardFile) -> list[Any]:
    variables = [
        [name, type_.name, *(choice.value for choice in type_.choices)]
        for name, type_ in guards.variables.items()
    ]
    definitions = [[d.keyword, d.name, d.at, as_data(d.body)] for d in guards.definitions.values()]
    macros = [[m.name, list(m.parameters), as_data(m.body)] for m in guards.macros.values()]
    kept = [
        [k.name, k.at, k.within, "+=" if k.adds else "=", list(map(_write_as_data, k.writes))]
        for k in guards.kept.values()
    ]
    return [list(guards.lifelines), variables, definitions, *[macros, kept] * bool(macros or kept)]


def _write_as_data(write: syntax.Write) -> list[Any]:
    value = None if write.value is None else as_data(write.value)
    loops = [[list(one.names), as_data(one.over), as_data(one.condition)] for one in write.loops]
    return [list(map(as_data, write.keys)), value, loops, as_data(write.when)]


def from_data(data: object, within: GuardFile | None = None) -> Formula:
    """The formula that `data` stands for. It may use the macros and kept names of `within`.

    A chain nested to the left is flattened.
    """
    guards = GuardFile() if within is None else within
    try:
        formula = _Reader(guards).formula(data, 0)
        _check(formula, guards)
    except GuardError as error:
        raise BadValue._from(error) from None
    return formula


def file_from_data(data: object) -> GuardFile:
    """The file that `data` stands for.

    It is refused if a macro or a kept name is misused. Its lifelines, variables and definitions'
    names are taken as they are: only the parser holds formulas to those.
    """
    macros: list[Any]
    kept: list[Any]
    match data:
        case [list(lifelines), list(variables), list(definitions)]:
            macros, kept = [], []
        case [list(lifelines), list(variables), list(definitions), list(macros), list(kept)]:
            pass
        case _:
            raise BadValue("a file is a list of three lists, or of five")
    if not all(isinstance(name, str) for name in lifelines):
        raise BadValue("a lifeline is a string")
    try:
        reader = _Reader(GuardFile(tuple(lifelines), dict(map(_variable, variables))))
        return reader.file(definitions, macros, kept)
    except GuardError as error:
        raise BadValue._from(error) from None


def _variable(data: object) -> tuple[str, syntax.Type]:
    match data:
        case [str(name), str(type_), *choices]:
            literals = tuple(syntax.Literal(values.copy_value(one)) for one in choices)
            return name, syntax.Type(type_, literals)
    raise BadValue(f"{_glimpse(data)} is not a variable")


def _check(
    root: Node, guards: GuardFile, looped: Collection[str] = (), parameters: Collection[str] = ()
) -> None:
    if unbound := syntax.free_names(root).difference(looped, parameters):
        raise BadValue(f"no loop binds `{clip(min(unbound))}`")
    if looped:
        placement.check_reach(root, looped)
    for node in walk(root):
        placement.check_tables(node, guards.kept)
        if isinstance(node, syntax.Looping):
            for inner in (node.loop.condition, node.body):
                placement.check_reach(inner, node.loop.names)


def _check_write(write: Write, guards: GuardFile, earlier: Container[str]) -> None:
    looped: list[str] = []
    for loop in write.loops:
        _check(loop.over, guards, looped)
        looped += loop.names
        _check(loop.condition, guards, looped)
    for part in write.parts[2 * len(write.loops) :]:
        _check(part, guards, looped)
    for part in write.parts:
        placement.check_value(part, guards.kept)
    for node in walk(*write.parts):
        if isinstance(node, syntax.Kept | syntax.RemoteKept) and node.name not in earlier:
            raise BadValue(f"`{clip(node.name)}` is read before its last line")


class _Reader:
    def __init__(self, guards: GuardFile) -> None:
        self._guards = guards
        self._expander = Expander(guards.macros)

    def file(self, definitions: list[Any], macros: list[Any], kept: list[Any]) -> GuardFile:
        known_macros: dict[str, syntax.Macro] = {}
        # Anything may read a kept name with `old`, which asks only how many keys it has.
        keeps = {keep.name: keep for keep in map(_heading, kept)}
        guards = self._guards = replace(self._guards, macros=known_macros, kept=keeps)
        self._expander = Expander(known_macros)
        for data in macros:
            macro = self._macro(data)
            known_macros[macro.name] = macro
        if len(known_macros.keys() | keeps.keys()) < len(macros) + len(kept):
            raise BadValue("two macros or kept names share a name")
        earlier: set[str] = set()
        for name, *_, lines in kept:
            keeps[name] = replace(keeps[name], writes=tuple(map(self._write, lines)))
            for write in keeps[name].writes:
                _check_write(write, guards, earlier)
            earlier.add(name)
        defined = {one.name: one for one in map(self._definition, definitions)}
        if len(defined) < len(definitions):
            raise BadValue("two definitions share a name")
        return replace(guards, definitions=defined)

    def _definition(self, data: object) -> syntax.Definition:
        match data:
            case [str(keyword), str(name), str() | None as at, body]:
                _check(formula := self.formula(body, 0), self._guards)
                return syntax.Definition(keyword, name, formula, at)
        raise BadValue("a definition is not [keyword, name, at, formula]")

    def _macro(self, data: object) -> syntax.Macro:
        match data:
            case [str(name), list(names), [str(word), *_] as given] if _are_names(names):
                is_term = word == "arith" or (word in OPERATORS and OPERATORS[word].is_term)
                body = self._term(given, 0) if is_term else self.formula(given, 0)
                _check(body, self._guards, parameters=names)
                if is_term or names:  # a formula with no parameters is a definition
                    return syntax.Macro(name, tuple(names), body)
        raise BadValue(f"{_glimpse(data)} is not a macro")

    def _write(self, data: list[Any]) -> Write:
        keys, value, loops, when = data
        return Write(
            tuple([self._term(key, 0) for key in keys]),
            None if value is None else self._term(value, 0),
            tuple([self._loop(names, over, condition, 0) for names, over, condition in loops]),
            self.formula(when, 0),
        )

    def formula(self, data: object, depth: int) -> Formula:
        if depth > limits.NESTING:
            raise BadValue(f"a formula is nested more than {limits.NESTING} deep")
        deeper = depth + 1
        match data:
            case ["const", bool(truth)]:
                return syntax.Constant(truth)
            case ["on", str(lifeline)] if lifeline:
                return syntax.On(lifeline)
            case ["name", str(name)]:
                return syntax.Named(name)
            case ["cmp", str(operator), left, right] if operator in values.COMPARISONS:
                return syntax.Compare(operator, self._term(left, depth), self._term(right, depth))
            case ["matches", term, str(pattern)]:
                return syntax.Matches(self._term(term, depth), pattern)
            case ["defined", term]:
                return syntax.Defined(self._term(term, depth))
            case ["at", str(lifeline), body] if lifeline:
                return syntax.At(lifeline, self.formula(body, deeper))
            case ["all" | "any" as word, names, over, condition, body]:
                loop = self._loop(names, over, condition, deeper)
                return (syntax.All if word == "all" else syntax.Any_)(
                    loop, self.formula(body, deeper)
                )
            case ["call", str(name), *given]:
                if isinstance(call := self._call(name, given, deeper), syntax.FormulaCall):
                    return call
            case [str(word), seconds, *given] if _is_window(word, seconds, len(given)):
                parts = [self.formula(part, deeper) for part in given]
                windowed: Formula = syntax.OPERATORS[word].node(values.copy_value(seconds), *parts)
                return windowed
            case [str(word), *given] if _arity(word) == len(given):
                parts = [self.formula(part, deeper) for part in given]
                return syntax.CONNECTIVES[word].apply(*parts)
            case [str(word), first, second, *more] if _arity(word) == syntax.MANY:
                backwards = [*reversed(more), second]
                while isinstance(first, list) and len(first) > 2 and first[0] == word:
                    backwards += first[:1:-1]
                    first = first[1]
                parts = [self.formula(part, deeper) for part in (first, *reversed(backwards))]
                return syntax.CONNECTIVES[word].apply(*parts)
        raise BadValue(f"{_glimpse(data)} is not a formula")

    def _term(self, data: object, depth: int) -> Term:
        if depth > limits.NESTING:
            raise BadValue(f"a formula is nested more than {limits.NESTING} deep")
        deeper, kept = depth + 1, self._guards.kept
        match data:
            case ["lit", value]:
                return syntax.Literal(values.copy_value(value))
            case ["var", str(path)] if path.partition(".")[0] not in kept:
                return syntax.Variable(path)
            case ["event"]:
                return syntax.Label()
            case ["remote", str(lifeline), str(path)] if lifeline:
                if path.partition(".")[0] not in kept:
                    return syntax.Remote(lifeline, syntax.Variable(path))
            case ["remote_event", str(lifeline)] if lifeline:
                return syntax.Remote(lifeline, syntax.Label())
            case ["arith", str(word), left, right] if word in values.ARITHMETIC:
                return syntax.Arithmetic(word, self._term(left, deeper), self._term(right, deeper))
            case ["bound", str(name)]:
                return syntax.Bound(name)
            case ["index", whole, key]:
                return syntax.Index(self._term(whole, deeper), self._term(key, deeper))
            case ["list", *items] if items:
                return syntax.list_of([self._term(item, deeper) for item in items])
            case ["if", condition, then, otherwise]:
                branches = self._term(then, deeper), self._term(otherwise, deeper)
                return syntax.Conditional(self.formula(condition, deeper), *branches)
            case ["len", whole]:
                return syntax.Length(self._term(whole, deeper))
            case ["sum", names, over, condition, body]:
                loop = self._loop(names, over, condition, deeper)
                return syntax.Sum(loop, self._term(body, deeper))
            case ["kept", str(name)] if name in kept:
                return syntax.Kept(name)
            case ["old", str(name)] if name in kept:
                return syntax.Old(name)
            case ["remote_kept", str(lifeline), str(name)] if lifeline and name in kept:
                return syntax.RemoteKept(lifeline, name)
            case ["now"]:
                return syntax.Now()
            case ["instant", text]:
                return syntax.Instant(self._term(text, deeper))
            case ["term_call", str(name), *given]:
                if isinstance(call := self._call(name, given, deeper), syntax.TermCall):
                    return call
        raise BadValue(f"{_glimpse(data)} is not a term")

    def _loop(self, names: object, over: object, condition: object, depth: int) -> syntax.Loop:
        match names:
            case [str()] | [str(), str()] if len(set(names)) == len(names):
                whole, test = self._term(over, depth), self.formula(condition, depth)
                return syntax.Loop(tuple(names), whole, test)
        raise BadValue(f"{_glimpse(names)} is not a loop's one or two names")

    def _call(self, name: str, given: list[Any], depth: int) -> syntax.Call | None:
        macro = self._guards.macros.get(name)
        if macro is None or len(given) != len(macro.parameters):
            return None
        return self._expander.call(name, tuple([self._term(one, depth) for one in given]))


def _are_names(names: list[Any]) -> bool:
    return all(isinstance(name, str) for name in names) and len(set(names)) == len(names)


def _heading(data: Any) -> Keep:
    """A kept name whose lines have the right shape, and are still to be read."""
    match data:
        case [str(name), str() | None as at, seconds, "=" | "+=" as sign, list(lines)] if (
            at != "" and (seconds is None or _is_seconds(seconds)) and all(map(_is_line, lines))
        ):
            counts = {len(line[0]) for line in lines}
            if len(counts) != 1 or all(line[1] is None for line in lines):
                raise BadValue(f"`{clip(name)}` needs a `keep`, and as many keys in each line")
            within = None if seconds is None else values.canonical_number(seconds)
            write = Write((syntax.Label(),) * counts.pop(), None)
            return Keep(name, (write,), at, within, sign == "+=")
    raise BadValue(f"{_glimpse(data)} is not a kept name")


def _is_line(data: object) -> bool:
    match data:
        case [list(), value, list(loops), _] if value is not None or not loops:
            return all(isinstance(loop, list) and len(loop) == 3 for loop in loops)
    return False


def _arity(word: str) -> int | None:
    return syntax.CONNECTIVES[word].arity if word in syntax.CONNECTIVES else None


def _is_window(word: str, seconds: Any, operands: int) -> bool:
    fits = any(one.word == word and one.arity == operands for one in syntax.WINDOWED.values())
    return fits and _is_seconds(seconds)


def _is_seconds(data: Any) -> bool:
    return values.KINDS.get(type(data)) == "number" and values.canonical_number(data) >= 0


def _glimpse(data: object) -> str:
    return clip(reprlib.repr(data), 60)
