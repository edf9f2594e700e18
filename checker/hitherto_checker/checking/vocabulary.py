"""The names that a trace uses, and the kinds of value that the guards find in it."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from hitherto.guards.admission import json_form
from hitherto.guards.plan import Plan
from hitherto_checker.checking.mentions import TOOLS, Comparison, Name, Scope, mentions
from hitherto_spec.errors import BadValue
from hitherto_spec.values import KINDS, copy_value, kind, prefixes

_MOST_FIELDS = 10_000  # on one lifeline. More than that are data, not names


@dataclass(slots=True)
class Words:
    """What one lifeline has used, in any run."""

    lifeline: str
    labels: dict[str, str] = field(default_factory=dict)
    tools: set[str] = field(default_factory=set)  # only if the guards name one
    variables: set[str] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)  # the paths found in place of an awaited one
    kinds: dict[str, set[str]] = field(default_factory=dict)  # by path, while it is awaited


class Vocabulary:
    def __init__(self, plan: Plan) -> None:
        self._kept = frozenset(plan.variables)
        self.lifelines: dict[str, Words] = {}
        self.first_set: dict[str, int] = {}
        # By path, what is still hoped of it: to have a value, and one of the right kind.
        self._awaited: dict[str, list[Name | Comparison]] = {}
        self._tools: tuple[str, ...] = ()
        for mention in mentions(plan):
            if isinstance(mention, Comparison):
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

    def wanted(self, comparison: Comparison) -> set[str]:
        wanted = comparison.wanted
        return self.kinds(wanted) - {"null"} if isinstance(wanted, Name) else set(wanted)

    def is_met(self, mention: Name | Comparison) -> bool:
        """Whether a variable has had a value, or a comparison one of its kind."""
        if isinstance(mention, Name):
            return bool(self.kinds(mention))
        return not self.kinds(mention.variable).isdisjoint(self.wanted(mention))

    def keep(self, words: Words, values: dict[str, Any], event: int) -> dict[str, Any]:
        """Note what an event sets, and return the part that the guards need."""
        if not words.variables.issuperset(values):
            words.variables.update(values)
            for name in values:
                self.first_set.setdefault(name, event)
        for name in self._tools:
            if isinstance(tool := values.get(name), str):
                words.tools.add(tool)
        if self._through:
            for name in self._through.keys() & values.keys():
                for path, keys in list(self._through.get(name, {}).items()):
                    self._follow(words, path, name, keys, values[name])
        if self._kept.issuperset(values):
            return values
        return {name: value for name, value in values.items() if name in self._kept}

    def _follow(self, words: Words, path: str, reached: str, keys: list[str], value: Any) -> None:
        for key in keys:
            if type(value := _plain(value)) is not dict:
                return
            if key not in value:
                room = max(_MOST_FIELDS - len(words.fields), 0)
                words.fields.update([reached], [f"{reached}.{k}" for k in islice(value, room)])
                return
            reached, value = f"{reached}.{key}", value[key]
        found, kinds = kind(_plain(value)), words.kinds.setdefault(path, set())
        if found not in kinds:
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


def _plain(value: Any) -> Any:
    try:
        return value if type(value) in KINDS else copy_value(value, json_form)
    except BadValue:  # the step refuses it, at its place
        return None
