"""The `exchange` question (spec/conformance.md, C13 and C14)."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import msgspec

from hitherto_checker.conformance.scripts import script
from hitherto_checker.conformance.scripts.script import Message, Script
from hitherto_spec import exchanges as x
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import walking
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.text import clip

_BY_KEY = {"run": "M7", "key": "M8", "tag": "M8", "id": "M4", "back": "M11"}


class Question(msgspec.Struct):
    guards: str
    guards_at: dict[str, str]
    steps: list[x.Step]


class Exchanging(Script[Question]):
    noun, feature, form, outcome = "exchange", "stamps", Question, x.Outcome
    defaults: ClassVar[Mapping[str, object]] = {"guards_at": {}}

    def verify(self, asked: Question) -> None:
        usual = _guards_in(asked.guards)
        own = {lifeline: _guards_in(text) for lifeline, text in asked.guards_at.items()}
        messages: dict[str, x.Step] = {}
        restores: dict[tuple[str, str], list[bool]] = {}  # whether each goes back
        for number, step in enumerate(asked.steps, 1):
            guards = usual if isinstance(step, x.Forge) else own.get(step.lifeline, usual)
            problem = _problem(step, guards, messages)
            if isinstance(step, x.Restore):
                (backs := restores.setdefault((step.run, step.lifeline), [])).append(step.back)
                problem = problem or _problem_of_fork(backs, step.lifeline in x.watched(guards))
            if problem:
                raise BadValue(f"step {number}: {problem}")
            if isinstance(step, x.Send | x.Forge):
                messages[step.id] = step

    def plainer(self, question: Message) -> Iterator[Message]:
        for name in script.guards_in(question["guards"]).definitions:
            yield {**question, "guards": script.without_definition(question["guards"], name)}
        yield from ({**question, "steps": less} for less in script.pruned(question["steps"]))

    def heading(self, question: Message) -> Iterator[str]:
        yield from question["guards"].strip().split("\n")
        for lifeline, text in question["guards_at"].items():
            yield from ("", f"At {lifeline}:", *text.strip().split("\n"))

    def rules_of(self, question: Message) -> set[str]:
        steps = question["steps"]
        rules = {"M1", *(_BY_KEY[key] for step in steps for key in step if key in _BY_KEY)}
        rules |= {"M7"} if question["guards_at"] else set()
        return rules | {"M9" for step in steps if step["do"] == "restore"}


def _guards_in(text: str) -> GuardFile:
    guards = script.guards_in(text)
    if guards.lifelines or guards.variables or guards.macros or walking.file_features(guards):
        raise BadValue("the guards may have no declaration, and nothing of G38 to G57")
    if all(one.keyword == "let" for one in guards.definitions.values()):
        raise BadValue("the guards need a guard or an invariant")
    return guards


def _problem_of_fork(backs: list[bool], is_watched: bool) -> str | None:
    """Only forks that M11 is sure to show, whatever the clocks say, have one right outcome."""
    if not any(backs):
        return None
    if backs[0]:
        return "a monitor goes `back` to the save of an earlier restore, and this has had none"
    if len(backs) > x.MOST_RESTORES:
        return f"a monitor that goes `back` has {x.MOST_RESTORES} restores at most"
    return None if is_watched else "only a lifeline that is named after `@` may go `back`"


def _problem(step: x.Step, guards: GuardFile, messages: dict[str, x.Step]) -> str | None:
    if isinstance(step, x.Send | x.Forge) and step.id in messages:
        return f"an earlier message has the id `{clip(step.id)}`"
    if isinstance(step, x.Forge):
        sends = {id_ for id_ in (step.payload, step.tag) if isinstance(messages.get(id_), x.Send)}
        return None if len(sends) == 2 else "`payload` and `tag` name two earlier sends"
    key = step.key if isinstance(step, x.Send | x.Receive) else None
    names = [name for name in (step.lifeline, step.run, key) if name is not None]
    if not all(name and name.isprintable() for name in names):
        return "a lifeline, a run and a key are printable text, and not empty"
    if isinstance(step, x.Receive) and not (step.id and messages.keys() >= set(x.messages(step))):
        return "`id` names one or more earlier messages"
    if isinstance(step, x.Decide):
        asked = guards.definitions.get(step.guard)
        if asked is None or asked.keyword != "guard" or asked.at not in (None, step.lifeline):
            return f"`{clip(step.guard)}` is no guard that is asked at {clip(step.lifeline)}"
    return None
