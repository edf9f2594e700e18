"""Where the guards and a trace do not fit: warnings, some of which leave a check undecided.

A name that never occurs makes a comparison false, and so can make an invariant pass. That is
right for a tool that was not called, and wrong for a typo. What the trace has instead tells which.
Since that decides an exit status, the test for a typo is narrow.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice

from hitherto.guards.plan import Plan
from hitherto.guards.typos import is_swap, is_typo
from hitherto_checker.checking.mentions import Comparison, Name, Scope, mentions
from hitherto_checker.checking.vocabulary import Vocabulary, Words
from hitherto_spec import chat
from hitherto_spec.text import clip, closest, did_you_mean
from hitherto_spec.values import prefixes

_MOST_WARNINGS = 50
_NOUNS = {"label": "event label", "tool": "tool"}
_NAMESPACE = re.compile(r"mcp__.+?__|functions\.")  # what a log puts before a tool's own name
_SOURCES = {
    "context": "a transcript has it as `context`, beside its `messages`",
    "failed": "a tool's answer sets it, and there is none",
}


class Mismatches:
    def __init__(self, plan: Plan, vocabulary: Vocabulary) -> None:
        self._plan, self._vocabulary = plan, vocabulary
        self._mentions = mentions(plan)
        source = plan.source
        self._defined = [*source.definitions, *source.macros, *source.kept]
        names = self._names = {one for one in self._mentions if isinstance(one, Name)}
        actions = {name.text for name in names if name.sort in _NOUNS}
        lifelines = {name.text for name in names if name.sort == "lifeline"}
        paths = (name.text for name in names if name.sort == "variable")
        self._named: dict[str, Collection[str]] = {
            "lifeline": lifelines | plan.lifelines.keys(),
            "label": actions,
            "tool": actions,
            "variable": {*plan.variables, *(one for path in paths for one, _ in prefixes(path))},
        }
        # The kinds that each path is compared with, and those that its members are.
        self._tested: dict[tuple[str, bool], set[str]] = {}
        for one in self._mentions:
            if isinstance(one, Comparison) and not isinstance(one.wanted, Name):
                tested = one.variable.text, one.of_members
                self._tested.setdefault(tested, set()).update(one.wanted)

    def reasons(self) -> list[str]:
        """Why a check that finds no violation is undecided. Each is also a warning."""
        bearing = mentions(self._plan, lambda name: name.text in self._used(name, None))
        found = (self._complaint(one) for one in bearing if self._seems_mistaken(one))
        return list(islice(dict.fromkeys(filter(None, found)), _MOST_WARNINGS))

    def warnings(self, place_of: Callable[[int], str]) -> list[str]:
        found: dict[str, None] = {}
        unmet = filter(None, map(self._complaint, self._mentions))
        for warning in chain(unmet, self._strangers(place_of)):
            if len(found) >= _MOST_WARNINGS:
                return [*found, "further warnings about names are left out"]
            found[warning] = None
        return list(found)

    def _strangers(self, place_of: Callable[[int], str]) -> Iterator[str]:
        lifelines, first_set = self._vocabulary.lifelines, self._vocabulary.first_set
        for lifeline in lifelines:
            if (meant := self._plan.mistaken_for(lifeline)) in lifelines:
                yield f"lifeline `{clip(lifeline)}` is not `{meant}`, so its events count apart"
        declared = self._plan.source.variables
        others = (name for name in first_set if declared and name not in self._plan.variables)
        for name in islice(others, 1000):
            if "." not in name and (near := closest(name, declared, cutoff=0.78)):
                yield (
                    f"{place_of(first_set[name])}: `{clip(name)}` is set, but is not "
                    f"declared; did you mean `{near}`?"
                )

    def _used(self, name: Name, scope: Scope) -> set[str]:
        """The trace's names of this sort."""
        return {text for words in self._vocabulary.within(scope) for text in _of_sort(words, name)}

    def _is_absent(self, name: Name) -> bool:
        if name.scope is not None and name.scope not in self._vocabulary.lifelines:
            return False  # that lifeline has its own complaint
        if name.sort == "variable":
            return not self._vocabulary.is_met(name)
        return name.text not in self._used(name, name.scope)

    def _is_in_an_absent_one(self, name: Name) -> bool:
        """As a field of a loop's item is, if the list never occurs. That has the complaint."""
        if name.sort != "variable" or name.text in self._plan.variables:
            return False
        wholes = (name._replace(text=path) for path, keys in prefixes(name.text) if keys)
        return any(whole in self._names and self._is_absent(whole) for whole in wholes)

    def _seems_mistaken(self, mention: Name | Comparison) -> bool:
        if isinstance(mention, Comparison):
            return bool(self._mismatch(mention))
        return self._is_absent(mention) and self._meant(mention) is not None

    def _meant(self, name: Name) -> str | None:
        """The trace's name of which an absent one seems to be a typo."""
        is_variable = name.sort == "variable"
        here, anywhere = self._used(name, name.scope), self._used(name, None)
        for text in [path for path, _ in prefixes(name.text)] if is_variable else [name.text]:
            if text in here:
                break
            others = here if text in anywhere else anywhere
            for other in sorted(others.union(self._defined if is_variable else ())):
                # Guards that name both mean two things, as with `get_user` and `get_users`.
                if (is_swap if other in self._named[name.sort] else is_typo)(text, other):
                    return other + name.text[len(text) :]
                is_unnamed_tool = name.sort in _NOUNS and other not in self._named[name.sort]
                if (
                    is_unnamed_tool
                    and (found := _NAMESPACE.match(other))
                    and found[0] + text == other
                ):
                    return other
        return None

    def _complaint(self, mention: Name | Comparison) -> str:
        if isinstance(mention, Comparison):
            return self._mismatch(mention)
        if not self._is_absent(mention) or self._is_in_an_absent_one(mention):
            return ""
        complaint, advice = self._absence(mention)
        if (meant := self._meant(mention)) is not None:
            advice = f"did you mean `{clip(meant)}`?"
        return f"{complaint}; {advice}" if advice else complaint

    def _absence(self, name: Name) -> tuple[str, str]:
        """What is missing, and a guess at what was meant."""
        (sort, text, scope), shown = name, clip(name.text)
        everyone, used = self._vocabulary.within(None), self._used(name, scope)
        if sort == "lifeline":
            return f"lifeline `{shown}` has no event", did_you_mean(text, used)
        if sort != "variable":
            complaint = f"{_NOUNS[sort]} `{shown}` never occurs"
            if having := [words.lifeline for words in everyone if text in _of_sort(words, name)]:
                return f"{complaint} on {scope}, but on {having[0]}", ""
            return complaint, did_you_mean(text, used)
        roots = {variable for variable, _ in prefixes(text)}
        having = [words.lifeline for words in everyone if roots & words.variables]
        if not having:
            lets = [let for let in self._defined if "." not in text]
            known = [*self._vocabulary.first_set, *lets]
            is_chat = {chat.USER, chat.ASSISTANT} <= self._vocabulary.lifelines.keys()
            source = _SOURCES.get(text.partition(".")[0]) if is_chat else None
            return f"variable `{shown}` is never set", source or did_you_mean(text, known)
        if scope is not None and scope not in having:
            advice = f"did you mean `@{having[0]}.{shown}`?"
            return f"variable `{shown}` is never set on {scope}", advice
        parent = text.rpartition(".")[0]
        siblings = (other for other in used if other.rpartition(".")[0] == parent)
        return f"`{shown}` never has a value", did_you_mean(text, siblings)

    def _mismatch(self, comparison: Comparison) -> str:
        """Null stands for no value, as an unset variable does, so it is of no wrong kind."""
        vocabulary, path = self._vocabulary, comparison.variable.text
        met, wanted = vocabulary.found(comparison), vocabulary.wanted(comparison)
        # `x == true or x == "yes"` is written for both kinds, and so is `var x: 1 | "one"`.
        allowed = self._tested[path, comparison.of_members] if comparison.is_equality else wanted
        declared = self._plan.source.variables.get(path)
        is_choice = declared is not None and declared.name == "choice"
        if met <= {"null"} or not wanted or met & allowed or is_choice:
            return ""
        other = f"a {' or '.join(sorted(wanted))}"
        if isinstance(comparison.wanted, Name):
            other = f"`{clip(comparison.wanted.text)}`, {other}"
        kinds = " or ".join(sorted(met))
        if comparison.of_members:
            return f"`{clip(path)}` is searched for {other}, but its members are of kind {kinds}"
        return f"`{clip(path)}` is compared with {other}, but its values are of kind {kinds}"


def _of_sort(words: Words, name: Name) -> Iterable[str]:
    match name.sort:
        case "lifeline":
            return [words.lifeline]
        case "label":
            return chain(words.labels, [""])
        case "tool":
            return words.tools
    return chain(words.variables, words.fields)
