"""The `exchange` question (spec/conformance.md, C13 and C14)."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from hitherto_checker.conformance.scripts import script
from hitherto_checker.conformance.scripts.script import Message, Script
from hitherto_spec import exchanges as x
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import walking
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.text import clip

_BY_KEY = {"run": "M7", "key": "M8", "tag": "M8", "id": "M4"}


class Question(msgspec.Struct):
    guards: str
    steps: list[x.Step]


class Exchanging(Script[Question]):
    noun, feature, form, outcome = "exchange", "stamps", Question, x.Outcome

    def verify(self, asked: Question) -> None:
        guards = script.guards_in(asked.guards)
        if guards.lifelines or guards.variables or guards.macros or walking.file_features(guards):
            raise BadValue("the guards may have no declaration, and nothing of G38 to G57")
        if all(one.keyword == "let" for one in guards.definitions.values()):
            raise BadValue("the guards need a guard or an invariant")
        messages: dict[str, x.Step] = {}
        restores: Counter[tuple[str, str]] = Counter()
        for number, step in enumerate(asked.steps, 1):
            if isinstance(step, x.Restore):
                restores[step.run, step.lifeline] += 1
            if max(restores.values(), default=0) > x.MOST_RESTORES:
                raise BadValue(f"step {number}: a monitor has {x.MOST_RESTORES} restores at most")
            if problem := _problem(step, guards, messages):
                raise BadValue(f"step {number}: {problem}")
            if isinstance(step, x.Send | x.Forge):
                messages[step.id] = step

    def plainer(self, question: Message) -> Iterator[Message]:
        for name in script.guards_in(question["guards"]).definitions:
            yield {**question, "guards": script.without_definition(question["guards"], name)}
        yield from ({**question, "steps": less} for less in script.pruned(question["steps"]))

    def heading(self, question: Message) -> Iterator[str]:
        yield from question["guards"].strip().split("\n")

    def rules_of(self, question: Message) -> set[str]:
        steps = question["steps"]
        rules = {"M1", *(_BY_KEY[key] for step in steps for key in step if key in _BY_KEY)}
        return rules | {"M9" for step in steps if step["do"] == "restore"}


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
