"""The `transact` question (spec/conformance.md, C15 to C17)."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from hitherto_checker.conformance.scripts import script
from hitherto_checker.conformance.scripts.script import Message, Script
from hitherto_spec import values
from hitherto_spec.errors import BadValue
from hitherto_spec.settlement import scripts as s
from hitherto_spec.text import clip, did_you_mean

_MOST_CRASHES = 50
_BY_PART = {s.Gate: "S15", s.Savepoint: "S24", s.Raise: "S20", s.Resolve: "S23", s.Restart: "S30"}


class Question(msgspec.Struct):
    tools: dict[str, s.Tool]
    steps: list[s.Step]


class Transacting(Script[Question]):
    noun, feature, form, outcome = "script", "engine", Question, s.Outcome

    def verify(self, asked: Question) -> None:
        for name, tool in asked.tools.items():
            if not name.isidentifier():
                raise BadValue(f"a tool's name is one word, which `{clip(name)}` is not")
            if (tool.kind == "read" and tool != s.Tool("read")) or (
                tool.before and tool.kind != "reversible"
            ):
                raise BadValue(f"`{clip(name)}` has an option that no {tool.kind} tool has")
        parts = _parts(asked)
        named = Counter(p.id for p in parts if isinstance(p, s.Transaction | s.Call | s.Gate))
        for name in (name for name, count in named.items() if count > 1):
            raise BadValue(f"two transactions, calls or gates have the id `{clip(name)}`")
        transactions = {part.id for part in parts if isinstance(part, s.Transaction)}
        for part in parts:
            if isinstance(part, s.Call) and part.tool not in asked.tools:
                hint = did_you_mean(part.tool, asked.tools)
                raise BadValue(f"there is no tool `{clip(part.tool)}`", hint=hint)
            if isinstance(part, s.Resolve) and part.id not in transactions:
                hint = did_you_mean(part.id, transactions)
                raise BadValue(f"there is no transaction `{clip(part.id)}`", hint=hint)
        if sum(map(_crashes, parts)) > _MOST_CRASHES:
            raise BadValue(f"a script has {_MOST_CRASHES} crashes at most")

    def plainer(self, question: Message) -> Iterator[Message]:
        for key in self.keys:
            yield from ({**question, key: less} for less in script.pruned(question[key]))

    def heading(self, question: Message) -> Iterator[str]:
        return (f"tool {name}: {values.spell(tool)}" for name, tool in question["tools"].items())

    def rules_of(self, question: Message) -> set[str]:
        rules = {"S32"}
        for part in _parts(self.parsed(question)):
            rules.update([_BY_PART[type(part)]] if type(part) in _BY_PART else [])
            rules.update(["S29", "S30"] if _crashes(part) else [])
            rules.update(["S25"] if isinstance(part, s.Transaction) and part.key else [])
            if isinstance(part, s.Call):
                jobs = {"S18": part.run, "S19": part.lookup, "S21": part.undo}
                rules.update(rule for rule, endings in jobs.items() if endings)
        return rules


def _parts(asked: Question) -> list[s.Step | s.Act]:
    blocks = (step.block for step in asked.steps if isinstance(step, s.Transaction))
    return [*asked.steps, *(act for block in blocks for act in s.acts(block))]


def _crashes(part: s.Step | s.Act) -> int:
    if isinstance(part, s.Call):
        return [*part.run, *part.lookup, *part.undo].count("crash")
    return isinstance(part, s.Crash) or (isinstance(part, s.Gate) and part.says == "crash")
