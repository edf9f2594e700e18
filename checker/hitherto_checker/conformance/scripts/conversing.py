"""The `converse` question (spec/conformance.md, C11)."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

import msgspec

from hitherto_checker.conformance.scripts import script
from hitherto_checker.conformance.scripts.script import Message, Script
from hitherto_spec import chat, conversations, values
from hitherto_spec.errors import BadValue
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.text import clip

_BY_STEP = {"user": "V2", "reply": "V3", "call": "V8", "answer": "V5", "context": "V7"}
_BY_STEP |= {"abandon": "V13", "resume": "V14"}


class Question(msgspec.Struct):
    guards: str
    guarded: dict[str, str]
    mode: Literal["enforce", "observe"]
    steps: list[conversations.Step]


class Conversing(Script[Question]):
    noun, feature, form, outcome = "conversation", "conversations", Question, conversations.Outcome
    defaults: ClassVar[Mapping[str, object]] = {"guarded": {}, "mode": "enforce"}

    def verify(self, asked: Question) -> None:
        guards, ids = _guards(asked.guards, asked.guarded), set()
        for number, step in enumerate(asked.steps, 1):
            if isinstance(step, conversations.Call):
                if step.id in ids:
                    raise BadValue(f"step {number}: an earlier call has the id `{clip(step.id)}`")
                ids.add(step.id)
            elif isinstance(step, conversations.Resume) and step.guards is not None:
                edited = _guards(step.guards, asked.guarded)
                if not conversations.only_limits_differ(guards, edited):
                    raise BadValue(f"step {number}: the guards may differ only in limits (V16)")

    def plainer(self, question: Message) -> Iterator[Message]:
        steps = question["steps"]
        for name in script.guards_in(question["guards"]).definitions:
            edited = [_without(step, name) if step.get("guards") else step for step in steps]
            yield {**_without(question, name), "steps": edited}
        yield from ({**question, "steps": less} for less in script.pruned(steps))

    def heading(self, question: Message) -> Iterator[str]:
        yield from question["guards"].strip().split("\n")
        yield f"mode: {question['mode']}; guarded: {values.spell(question['guarded'])}"

    def rules_of(self, question: Message) -> set[str]:
        steps = question["steps"]
        rules = {"V16" if step.get("guards") else _BY_STEP[step["do"]] for step in steps}
        return rules | ({"V12"} if question["mode"] == "observe" else set())


def _guards(text: str, guarded: Mapping[str, str]) -> GuardFile:
    guards = script.guards_in(text)
    asked = {
        name: one.keyword
        for name, one in guards.definitions.items()
        if one.keyword != "let" and one.at in (None, chat.ASSISTANT)
    }
    if not asked.keys() >= set(guarded.values()) or not (guarded or "invariant" in asked.values()):
        raise BadValue("an invariant, or else each guard in `guarded`, must be asked at Assistant")
    return guards


def _without(holder: Message, name: str) -> Message:
    return {**holder, "guards": script.without_definition(holder["guards"], name)}
