"""The features that a question needs (spec/conformance.md, C9)."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from hitherto_checker.conformance.questions import DECLARED, Message, all_nodes, received
from hitherto_checker.conformance.scripts import SCRIPTS
from hitherto_spec.errors import GuardError, HithertoError
from hitherto_spec.guards import roles, walking
from hitherto_spec.guards.data import operator_in
from hitherto_spec.guards.parser import normalized, parse_formula, parse_guards, parse_tree
from hitherto_spec.guards.syntax import Bound, Definition, GuardFile, Windowed, operator_of
from hitherto_spec.guards.tokens import tokens
from hitherto_spec.text import clip, did_you_mean
from hitherto_spec.values import look_up

FEATURES = (
    "core",
    "local",
    "joins",
    "values",
    "structures",
    "text",
    "arithmetic",
    "regex",
    "collections",
    "kept",
    "time",
    "macros",
    "syntax",
    "declarations",
    "settlement",
    "conversations",
    "stamps",
    "engine",
)
_BY_OP = {"parse": "syntax", "parse_file": "declarations", "settle": "settlement"}
_BY_OP |= {op: script.feature for op, script in SCRIPTS.items()}
_SMALL = 10**9


def implied(features: Iterable[str]) -> frozenset[str]:
    given = frozenset(features)
    return given | {"local"} if "core" in given else given


def chosen(features: Iterable[str] | str | None) -> frozenset[str]:
    """Features as a user names them. None is all."""
    names = [features] if isinstance(features, str) else FEATURES if features is None else features
    given = implied(names)
    for name in sorted(given - set(FEATURES)):
        hint = did_you_mean(name, FEATURES, f"the features are {', '.join(FEATURES)}")
        raise HithertoError(f"there is no feature `{clip(name)}`", hint=hint)
    return given


def needed(question: Message) -> frozenset[str]:
    if (op := question["op"]) in ("settle", *SCRIPTS):
        return frozenset({_BY_OP[op]})
    if op != "verdicts":
        return frozenset({_BY_OP[op], *_of_text(op, question["text"])})
    parts, trace = list(all_nodes(question)), question["trace"]
    found = {*_of_nodes(parts, trace), *_of_declared(question), *_of_trace(trace)}
    names = {node[1].split(".")[0] for node in parts if node[0] == "var"}
    names.update(name for line in trace for name in line.get("set", ()))
    if not all(names <= line.get("set", {}).keys() for line in trace):
        found.add("core")
    return frozenset(found if "core" in found else found | {"local"})


def _of_text(op: str, text: str) -> Iterator[str]:
    """A parser that lacks a feature refuses all that uses it, so any may be asked an error."""
    yield from ["regex"] * ("matches" in text)
    try:
        if op == "parse":
            formula = parse_formula(text)
            source = GuardFile(definitions={"g": Definition("guard", "g", formula)})
        else:
            source = parse_guards(text)
    except GuardError:
        with contextlib.suppress(GuardError):  # without macros, its `let`s might be right (G39)
            if op == "parse_file" and roles.macro_names(parse_tree(normalized(text), "file")):
                yield "macros"
        return
    yield from walking.file_features(source)
    yield from ["macros"] * bool(source.macros)
    for node in walking.walk(*(macro.body for macro in source.macros.values())):
        if not isinstance(node, Bound):
            yield from walking.FEATURES.intersection(operator_of(node).features)
    # These two leave no mark in a tree.
    lists = 0
    for token in tokens(normalized(text)):
        lists += (token == "[") - (token == "]")
        yield from ["collections"] * (lists > 0 and token == "(")
        yield from ["time"] * (token.type == "NUMBER" and token[-1].isalpha())


def _of_nodes(parts: list[list[Any]], trace: list[Message]) -> Iterator[str]:
    for node in parts:
        operator = operator_in(node)
        yield from () if node[0] == "bound" else operator.features  # it may be a parameter
        if node[0] == "lit" or issubclass(operator.node, Windowed):
            yield from _of_value(node[1])
        elif node[0] in ("var", "remote") and "." in node[-1]:
            yield "structures"
        elif operator.word in ("in", "not in") and _may_be_an_object(node[3], trace):
            yield "collections"


def _may_be_an_object(term: list[Any], trace: list[Message]) -> bool:
    def is_object(value: object) -> bool:
        return isinstance(value, dict)

    if term[0] in ("var", "remote"):
        return any(is_object(look_up(line.get("set", {}), term[-1])) for line in trace)
    if term[0] in ("kept", "old", "remote_kept", "term_call", "bound"):
        return any(is_object(value) for line in trace for value in line.get("set", {}).values())
    return term[0] == "lit" and is_object(term[1])


def _of_declared(question: Message) -> Iterator[str]:
    yield from (key for key in DECLARED if question.get(key))
    for _, at, seconds, _, lines in question.get("kept", ()):
        yield from ["core"] * (at is not None)
        yield from [] if seconds is None else ["time", *_of_value(seconds)]
        yield from ["collections"] * any(keys or loops for keys, _, loops, _ in lines)


def _of_trace(trace: list[Message]) -> Iterator[str]:
    heard: set[str] = set()
    for line in trace:
        if line["lifeline"] != trace[0]["lifeline"] or "send" in line or "recv" in line:
            yield "core"
        relays = "recv" in line and "send" in line
        if relays or isinstance(line.get("recv"), list) or not heard.isdisjoint(received(line)):
            yield "joins"
        heard.update(received(line))
        if "event" in line:
            yield "text"
        if "time" in line:
            yield from ["time", *_of_value(line["time"])]
        for name, value in line.get("set", {}).items():
            yield from ["structures"] * ("." in name)
            yield from _of_value(value)


def _of_value(value: object) -> Iterator[str]:
    if isinstance(value, list | dict):
        yield "structures"
        for item in value.values() if isinstance(value, dict) else value:
            yield from _of_value(item)
    elif type(value) is not int or abs(value) >= _SMALL:
        yield "values"
