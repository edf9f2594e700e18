"""Names in the guards that no conversation, or no listed tool, has.

A comparison with such a name is false for ever, so under `not`, or before `->`, it switches its
rule off. A near miss of a listed name is an error. Any other may be of a tool that is not listed.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from hitherto.guards.conversation.names import NO_TOOL, near, typo_of
from hitherto.guards.plan import Plan
from hitherto_checker.checking.mentions import EACH, Name, mentions
from hitherto_checker.solver.shapes import Shape
from hitherto_spec.guards import syntax, walking
from hitherto_spec.guards.syntax import GuardFile, Node
from hitherto_spec.text import clip


class Stranger(NamedTuple):
    """A name that the tool list lacks."""

    message: str
    line: int | None
    meant: str | None


def strangers(source: GuardFile, tools: Mapping[str, Shape]) -> Iterator[Stranger]:
    asked = {name: replace(d, keyword="guard") for name, d in source.definitions.items()}
    names = [one for one in mentions(Plan(replace(source, definitions=asked))) if type(one) is Name]
    named = {one.text: None for one in names if one.sort in ("label", "tool")}
    for name in (name for name in named if name not in (*NO_TOOL, *tools)):
        meant = near(name, tools.keys() - named) or typo_of(name, tools)
        message = f"the guards name `{clip(name)}`, and the tool list has no such tool"
        yield Stranger(message, line_of(name, source), meant)
    paths = [*(one.text for one in names if one.sort == "variable"), *source.variables]
    unlisted = (_first_unlisted(path.split("."), tools.values()) for path in paths)
    for (*before, key), listed in dict(filter(None, unlisted)).items():
        meant = near(key, listed) or typo_of(key, listed)
        path = clip(".".join([*before, key]))
        message = f"the guards read `{path}`, and no listed tool has that argument"
        yield Stranger(message, line_of(key, source), meant and ".".join([*before, meant]))


def _first_unlisted(
    path: list[str], tools: Collection[Shape]
) -> tuple[tuple[str, ...], set[str]] | None:
    """The path up to its first key that no schema lists, and the keys that are listed there."""
    shapes = list(tools) if path[0] == "args" else []
    for depth, key in enumerate(path[1:], 2):
        parts = [part for shape in shapes for part in shape.parts()]
        listed = {name for part in parts for name in (*part.properties, *part.required)}
        if key == EACH:
            inner = (one for p in parts for one in (p.items, p.others, *p.properties.values()))
            shapes = list(filter(None, inner))
        elif listed and key not in listed:
            return tuple(path[:depth]), listed
        else:
            shapes = [part.of_key(key) for part in parts]
    return None


def line_of(word: str, source: GuardFile) -> int | None:
    """The first line of the first declaration that has `word`, as a string or in a path."""
    places: list[tuple[int, tuple[Node, ...]]] = [
        (d.line, (d.body, syntax.On(d.at or ""))) for d in source.definitions.values()
    ]
    places += [(macro.line, (macro.body,)) for macro in source.macros.values()]
    places += [(write.line, write.parts) for keep in source.kept.values() for write in keep.writes]
    having = (
        line for line, nodes in places if any(_has(node, word) for node in walking.walk(*nodes))
    )
    return min(having, default=None)


def _has(node: Node, word: str) -> bool:
    if isinstance(node, syntax.Literal):
        return word in (node.value if isinstance(node.value, list) else [node.value])
    if isinstance(node, syntax.Remote):
        return node.lifeline == word or _has(node.term, word)
    if isinstance(node, syntax.At | syntax.On | syntax.RemoteKept):
        return node.lifeline == word
    return isinstance(node, syntax.Variable) and word in node.path.split(".")
