"""A file's parse tree as its declarations, definitions, macros and kept names."""

import itertools
from collections import ChainMap
from dataclasses import replace
from typing import Any

from lark import Token

from hitherto_spec.guards import declarations, placement, roles, syntax
from hitherto_spec.guards.expressions import FUNCTIONS, Expressions
from hitherto_spec.guards.parse_trees import (
    ParseTree,
    blaming,
    first_token,
    read_path,
    read_seconds,
    read_type,
)
from hitherto_spec.guards.syntax import Definition, GuardFile, Keep, Macro, Term, Write
from hitherto_spec.guards.tokens import error_at, unquote


def build_file(tree: ParseTree) -> GuardFile:
    return _Builder(roles.macro_names(tree)).guard_file(tree)


class _Builder:
    def __init__(self, macros: set[str]) -> None:
        self._macro_names = macros
        self._known = Expressions(GuardFile())
        self._taken: dict[str, Token] = {}

    def guard_file(self, tree: ParseTree) -> GuardFile:
        known = self._known
        groups = _grouped(tree.children)
        # Declarations hold for the whole file, wherever they stand.
        for lines in groups:
            self._declare(lines)
        for path in known.variables:
            if (name := path.partition(".")[0]) in known.kept:
                message = f"`{name}` is kept, so nothing can set `{path}`"
                raise error_at(self._taken[path], message, "remove this `var`")
        for lines in groups:
            item = lines[0]
            if item.data in ("let", "asked"):
                self._define(item)
            elif item.data in ("keep", "drop"):
                self._keep(lines)
        lifelines = tuple(known.lifelines)
        return GuardFile(lifelines, known.variables, known.definitions, known.macros, known.kept)

    def _declare(self, lines: list[ParseTree]) -> None:
        known, item = self._known, lines[0]
        if item.data == "lifelines":
            for token in item.children[1:]:
                with blaming(token):
                    declarations.check_lifeline((), unquote(token))
                known.lifelines[self._claim(unquote(token), token)] = None
        elif item.data == "var":
            segments = item.children[1].children
            name = self._claim(read_path(segments), segments[0])
            known.variables[name] = read_type(item.children[2:])
        elif item.data in ("let", "asked"):
            name = self._claim(str(item.children[1]), item.children[1])
            known.ahead[name] = "macro" if name in self._macro_names else "definition"
        else:
            token = item.children[1]
            if token in known.kept:
                message = f"the lines of `{token}` do not stand together"
                raise error_at(token, message, f"move this one to line {self._taken[token].line}")
            name = self._claim(str(token), token)
            known.ahead[name] = "kept"
            # `old` may read it before its lines are built, and asks only how many keys it has.
            known.kept[name] = Keep(name, (Write((syntax.Label(),) * len(_keys(item)), None),))

    def _claim(self, name: str, token: Token) -> str:
        if name in self._taken:
            message = f"`{name}` is already declared on line {self._taken[name].line}"
            raise error_at(token, message, "rename one of them")
        self._taken[name] = token
        return name

    def _define(self, item: ParseTree) -> None:
        known = self._known
        keyword, token, extra, *_, body = item.children
        name = str(token)
        if name not in self._macro_names:
            at = None if extra is None else known.lifeline(extra)
            formula = known.formula(body, 0)
            if at is not None and any(keep.at for keep in known.kept.values()):
                above = GuardFile(definitions=known.definitions, kept=known.kept)
                with blaming(body):
                    placement.check_owners(formula, at, above)
            known.definitions[name] = Definition(str(keyword), name, formula, at, keyword.line)
        elif extra and name in FUNCTIONS:
            raise error_at(token, f"`{name}` is a built-in function", "choose another name")
        else:
            given = extra.children if extra else []
            with known.scope():
                parameters = known.bind(given, by_loop=False)
                formulas = ChainMap[str, Any](known.definitions, known.ahead)
                is_formula = roles.is_formula(body, formulas, given)
                node = known.formula(body, 0) if is_formula else known.primary(body, 0)
            known.macros[name] = Macro(name, parameters, node, keyword.line)
        del known.ahead[name]

    def _keep(self, lines: list[ParseTree]) -> None:
        token = lines[0].children[1]
        name = str(token)
        keeps = [line for line in lines if line.data == "keep"]
        if not keeps:
            hint = f"put it next to a `keep {name}` line"
            raise error_at(token, f"`{name}` is dropped, but never kept", hint)
        first = self._heading(keeps[0])
        for line in lines:
            for aspect, said in self._heading(line).items():
                if said != first[aspect]:
                    where = keeps[0].children[0].line
                    message = f"this line of `{name}` differs from line {where} in {aspect}"
                    hint = "make them agree, or keep two names"
                    raise error_at(line.children[1], message, hint)
        _, at, within, adds = first.values()
        self._known.kept[name] = Keep(name, tuple(map(self._write, lines)), at, within, adds)
        del self._known.ahead[name]

    def _heading(self, line: ParseTree) -> dict[str, Any]:
        heading: dict[str, Any] = {"its number of keys": len(_keys(line))}
        if line.data == "keep":
            at, window, sign = line.children[3:6]
            heading["`at`"] = None if at is None else self._known.lifeline(at)
            heading["`within`"] = None if window is None else read_seconds(window)
            heading["`=` or `+=`"] = sign == "+="
        return heading

    def _write(self, line: ParseTree) -> Write:
        known, is_keep, when = self._known, line.data == "keep", line.children[-1]
        with known.scope():
            trees = line.children[7].children if is_keep else []
            loops = tuple(map(known.loop, trees, itertools.count(1)))
            for loop, tree in zip(loops, trees, strict=True):
                if table := placement.table_in(loop.over, known.kept):
                    message = f"a `keep` cannot loop over `{table.name}`: a table has no order"
                    hint = "loop over it in `sum(...)`, `all(...)` or `any(...)`"
                    raise error_at(first_token(tree.children[3]), message, hint)
            depth = len(loops)
            keys = tuple(self._value(key, depth) for key in _keys(line))
            value = self._value(line.children[6], depth) if is_keep else None
            write = Write(keys, value, loops, line=line.children[0].line)
            return write if when is None else replace(write, when=known.formula(when, depth))

    def _value(self, tree: ParseTree, depth: int) -> Term:
        term = self._known.term(tree, depth)
        with blaming(tree):
            placement.check_value(term, self._known.kept)
        return term


def _grouped(items: list[ParseTree]) -> list[list[ParseTree]]:
    """Each item alone, except that a run of lines of one kept name is one group."""
    runs = itertools.groupby(
        items, lambda item: item.children[1] if item.data in ("keep", "drop") else id(item)
    )
    return [list(run) for _, run in runs]


def _keys(line: ParseTree) -> list[ParseTree]:
    keys = line.children[2]
    return [] if keys is None else list(keys.children[1:])
