"""Conversations, and guards over their variables.

There are few tools, texts and numbers, so that guards are often false and often true. A guard file
is first a template, with a mark for each limit that V16 lets an edit change.
"""

from typing import Any

from hitherto_checker.conformance.generators.random_source import RandomSource

_LIMIT = "?"
_TOOLS = ("pay", "look")
_TEXTS = ("yes", "no")
_LIFELINES = ("Tool", "User", "Assistant")
_ATOMS = {
    "User": ('text == "yes"', 'event == "user"', 'text matches "^n"', "defined(context)"),
    "Assistant": (
        *("args.n < ?", "args.m < ?", 'event == "pay"', 'event == "look"', 'event == "reply"'),
        *('event == ""', 'tool == "pay"', 'text == "yes"', "context.n < ?", "defined(context)"),
    ),
    "Tool": (
        *("result_json < ?", "failed", "args.n < ?", "args.m < ?", 'event == "look"'),
        *('tool == "pay"', 'result == "1"', "result_json == null", "context.n < ?"),
    ),
}
_REMOTE = (
    *('@User.text == "yes"', "@Tool.result_json < ?", "@Tool.args.n == args.n", "@Tool.failed"),
    *("@Assistant.args.n < ?", "@Tool.context.n < ?", '@Assistant.text == "no"'),
)
_ANY = ("text", "tool", "args", "result", "result_json", "failed", "context")


class Talker:
    def __init__(self, rng: RandomSource) -> None:
        self._rng = rng
        self._ids: list[str] = []
        self._unanswered: list[str] = []

    def question(self) -> dict[str, Any]:
        rng, template = self._rng, self.declarations() + self.template()
        steps = [
            {"do": "resume", "guards": self.filled(template)} if rng.chance(0.08) else self.step()
            for _ in range(rng.between(3, 14))
        ]
        return {
            "op": "converse",
            "guards": self.filled(template),
            "guarded": {"pay": "g"} if rng.chance(0.3) else {},
            "mode": "observe" if rng.chance(0.25) else "enforce",
            "steps": steps,
        }

    def declarations(self) -> str:
        if not self._rng.chance(0.2):
            return ""
        narrow = self._rng.pick(["args.n", "context.n", "result_json"])
        wide = [f"var {name}: any\n" for name in _ANY if name != narrow]
        type_ = "0 | 1 | 2 | null" if narrow == "result_json" else "int"
        return "".join(wide) + f"var {narrow}: {type_}\n"

    def template(self) -> str:
        """It has the guard `g`, and an invariant that is asked at Assistant."""
        rng = self._rng
        lines = [f"guard g at Assistant: {self.formula('Assistant', 1)}"]
        lines.append(self.invariant("a", rng.pick(["Assistant", None])))
        lines += [self.invariant(n, rng.pick([None, *_LIFELINES])) for n in "bc"[: rng.below(3)]]
        return "\n".join(lines) + "\n"

    def invariant(self, name: str, at: str | None) -> str:
        body = self.formula(at or self._rng.pick(_LIFELINES), self._rng.between(0, 3))
        if at in (None, "Assistant") and self._rng.chance(0.7):
            body = f'event == "pay" -> ({body})'
        return f"invariant {name}{f' at {at}' if at else ''}: {body}"

    def filled(self, template: str) -> str:
        first, *rest = template.split(_LIMIT)
        return first + "".join(f"{self._rng.between(1, 3)}{piece}" for piece in rest)

    def formula(self, lifeline: str, depth: int, places: int = 1) -> str:
        """`places` is how many more `@` may stand around a limit that is edited."""
        rng = self._rng
        if not depth:
            atom = rng.pick(_REMOTE if rng.chance(0.25) else _ATOMS[lifeline])
            return atom if places >= 0 else self.filled(atom)
        word = rng.pick(["@", "@", "@", "not", "and", "or", "once", "prev", "since", "seen"])
        if word == "@":
            other = rng.pick(_LIFELINES)
            return f"@{other}({self.formula(other, depth - 1, places - 1)})"
        inside = places if word in ("not", "and", "or") else -1
        last = f"{word} ({self.formula(lifeline, depth - 1, inside)})"
        if word in ("and", "or", "since"):
            return f"({self.formula(lifeline, depth - 1, inside)}) {last}"
        return last

    def step(self) -> dict[str, Any]:
        rng = self._rng
        shares = {"call": 5, "user": 2, "reply": 1.5, "context": 1, "resume": 0.5}
        if self._ids:
            shares |= {"answer": 6 if self._unanswered else 0.5, "abandon": 0.4}
        match kind := rng.weighted(list(shares.items())):
            case "call":
                self._ids.append(id_ := f"c{len(self._ids) + 1}")
                self._unanswered.append(id_)
                args = {key: self._number() for key in "nm" if rng.chance(0.85)}
                return {"do": kind, "id": id_, "tool": rng.pick(_TOOLS), "args": args}
            case "user" | "reply":
                return {"do": kind, "text": rng.pick(_TEXTS)}
            case "context":
                return {"do": kind, "value": None if rng.chance(0.15) else {"n": self._number()}}
            case "abandon":
                return {"do": kind, "id": rng.pick(self._ids)}
            case "answer":
                return self._answer()
        return {"do": kind}

    def _answer(self) -> dict[str, Any]:
        rng, left = self._rng, self._unanswered
        is_due = left and rng.chance(0.9)
        id_ = left.pop(rng.below(len(left))) if is_due else rng.pick(self._ids)
        step = {"do": "answer", "id": id_, "result": rng.pick(["0", "1", "2", "3", 1, "ok"])}
        step |= {"failed": True} if rng.chance(0.3) else {}
        return step | ({"result_json": rng.below(4)} if rng.chance(0.2) else {})

    def _number(self) -> int | str:
        return "many" if self._rng.chance(0.1) else self._rng.below(4)
