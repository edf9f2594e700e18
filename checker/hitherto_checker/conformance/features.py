"""The features that a question needs (spec/conformance.md, C9)."""

from collections.abc import Iterable, Iterator
from typing import Any

from hitherto_checker.conformance.questions import Message, nodes, received
from hitherto_spec.errors import HithertoError
from hitherto_spec.guards.data import operator_in
from hitherto_spec.text import clip, did_you_mean

FEATURES = (
    "core",
    "local",
    "joins",
    "values",
    "structures",
    "text",
    "arithmetic",
    "regex",
    "syntax",
    "declarations",
    "settlement",
    "conversations",
)
_BY_OP = {"parse": "syntax", "parse_file": "declarations", "settle": "settlement"}
_BY_OP["converse"] = "conversations"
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
    if (op := question["op"]) != "verdicts":
        regex = {"regex"} if "matches" in question.get("text", "") else set()
        return frozenset({_BY_OP[op], *regex})
    formula, trace = question["formula"], question["trace"]
    found = {*_of_formula(formula), *_of_trace(trace)}
    names = {node[1].split(".")[0] for node in nodes(formula) if node[0] == "var"}
    names.update(name for line in trace for name in line.get("set", ()))
    if not all(names <= line.get("set", {}).keys() for line in trace):
        found.add("core")
    return frozenset(found if "core" in found else found | {"local"})


def _of_formula(formula: list[Any]) -> Iterator[str]:
    for node in nodes(formula):
        yield from operator_in(node).features
        if node[0] == "lit":
            yield from _of_value(node[1])
        elif node[0] in ("var", "remote") and "." in node[-1]:
            yield "structures"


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
