"""The names and kinds of value that a trace has.

`Vocabulary` is filled while a trace is read, and stops looking at a path once it has met what the
guards expect of it (`mentions`). `warnings` compares the two.
"""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from hitherto.guards.plan import Plan
from hitherto.values.encoding import json_form
from hitherto_checker.checking.mentions import EACH, TOOLS, Comparison, Name, Scope, mentions
from hitherto_spec.errors import BadValue
from hitherto_spec.values import KINDS, copy_value, kind, prefixes

_MOST_FIELDS = 10_000  # on one lifeline. More than that are data, not names
_NO_KEY_READ: dict[str, Any] = {}  # shared, and never written to


@dataclass(slots=True)
class Words:
    """What one lifeline has used, in any run."""

    lifeline: str
    labels: dict[str, str] = field(default_factory=dict)
    tools: set[str] = field(default_factory=set)  # only if the guards name one
    variables: set[str] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)  # the paths found in place of an awaited one
    kinds: dict[str, set[str]] = field(default_factory=dict)  # by path, while it is awaited
    members: dict[str, set[str]] = field(default_factory=dict)  # likewise, what `in` could find


class Vocabulary:
    def __init__(self, plan: Plan) -> None:
        # Each variable that is read, with its keys that are, or None for all of it.
        self._needed = {n: None if "." in n else plan.keys_read(n) for n in plan.variables}
        self._read_whole = {name for name, keys in self._needed.items() if keys is None}
        self.lifelines: dict[str, Words] = {}
        self.first_set: dict[str, int] = {}
        # By path, what is still hoped of it: to have a value, and one of the right kind.
        self._awaited: dict[str, list[Name | Comparison]] = {}
        self._tools: tuple[str, ...] = ()
        self._searched: set[str] = set()  # the paths on the right of an `in`
        for mention in mentions(plan):
            if isinstance(mention, Comparison):
                if mention.of_members:
                    self._searched.add(mention.variable.text)
                for side in mention[:2]:
                    if isinstance(side, Name):
                        self._awaited.setdefault(side.text, []).append(mention)
            elif mention.sort == "variable":
                self._awaited.setdefault(mention.text, []).append(mention)
            elif mention.sort == "tool":
                self._tools = TOOLS
        self._through: dict[str, dict[str, list[str]]] = {}
        for path in self._awaited:
            for variable, keys in prefixes(path):
                self._through.setdefault(variable, {})[path] = keys

    def of(self, lifeline: str) -> Words:
        if lifeline not in self.lifelines:
            self.lifelines[lifeline] = Words(lifeline)
        return self.lifelines[lifeline]

    def within(self, scope: Scope) -> list[Words]:
        if scope is None:
            return list(self.lifelines.values())
        return [self.lifelines[scope]] if scope in self.lifelines else []

    def kinds(self, variable: Name) -> set[str]:
        scope = self.within(variable.scope)
        return {one for words in scope for one in words.kinds.get(variable.text, ())}

    def found(self, comparison: Comparison) -> set[str]:
        """The kinds that its variable has had, or else the variable's members."""
        if not comparison.of_members:
            return self.kinds(comparison.variable)
        _, path, scope = comparison.variable
        return {one for words in self.within(scope) for one in words.members.get(path, ())}

    def wanted(self, comparison: Comparison) -> set[str]:
        wanted = comparison.wanted
        return self.kinds(wanted) - {"null"} if isinstance(wanted, Name) else set(wanted)

    def is_met(self, mention: Name | Comparison) -> bool:
        """Whether a variable has had a value, or a comparison one of its kind."""
        if isinstance(mention, Name):
            return bool(self.kinds(mention))
        return not self.found(mention).isdisjoint(self.wanted(mention))

    def keep(self, words: Words, values: dict[str, Any], event: int) -> dict[str, Any]:
        """Note what an event sets, and return the part that the guards need."""
        if not words.variables.issuperset(values):
            words.variables.update(values)
            for name in values:
                self.first_set.setdefault(name, event)
        for name in self._tools:
            if isinstance(tool := values.get(name), str):
                words.tools.add(tool)
        if (through := self._through) and not through.keys().isdisjoint(values):
            for name, value in values.items():
                for path, keys in list(through.get(name, {}).items()):
                    self._follow(words, path, name, keys, value)
        if self._read_whole.issuperset(values):
            return {**values}
        needed, kept = self._needed, {}
        for name in values:
            if name in needed:
                value = values[name]
                # A tool's result may be large, and each step would copy all of it.
                if (read := needed[name]) is None:
                    kept[name] = value
                elif type(value) is not dict:
                    kept[name] = [] if type(value) is list else value
                elif value.keys().isdisjoint(read):
                    kept[name] = _NO_KEY_READ
                else:
                    kept[name] = {key: value[key] for key in read if key in value}
        return kept

    def _follow(self, words: Words, path: str, reached: str, keys: list[str], value: Any) -> None:
        for depth, key in enumerate(keys, 1):
            value = _plain(value)
            if key == EACH and type(value) in (list, dict):
                for item in value if type(value) is list else value.values():
                    self._follow(words, path, f"{reached}.{key}", keys[depth:], item)
                return
            if type(value) is not dict:
                return
            if key not in value:
                room = max(_MOST_FIELDS - len(words.fields), 0)
                words.fields.update([reached], [f"{reached}.{k}" for k in islice(value, room)])
                return
            reached, value = f"{reached}.{key}", value[key]
        found, kinds = kind(value := _plain(value)), words.kinds.setdefault(path, set())
        is_news = found not in kinds
        if path in self._searched:
            members, known = _kinds_within(value), words.members.setdefault(path, set())
            is_news |= not members <= known
            known |= members
        if is_news:
            kinds.add(found)
            self._awaited[path] = [one for one in self._awaited[path] if not self.is_met(one)]
            if not self._awaited[path]:
                self._stop_following(path)

    def _stop_following(self, path: str) -> None:
        for variable, _ in prefixes(path):
            if variable in self._through:
                self._through[variable].pop(path, None)
                if not self._through[variable]:
                    del self._through[variable]


def _kinds_within(value: Any) -> set[str]:
    """Those that `in` can find in it. An empty list might be a list of any."""
    if type(value) is list:
        return {kind(_plain(member)) for member in value} or set(KINDS.values())
    return {"string"} if type(value) in (str, dict) else set()


def _plain(value: Any) -> Any:
    try:
        return value if type(value) in KINDS else copy_value(value, json_form)
    except BadValue:  # the step refuses it, at its place
        return None
