"""Seeded guard files, each with a formula that a live conversation has shown to hold.

The formula describes one event closely, so a solver that leaves out any behaviour of
`Conversation` will sooner or later call one `unsat`.
"""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from hitherto import Denied, Guards
from hitherto_spec import parse_guards
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments

LIFELINES = ("User", "Assistant", "Tool")
TOOLS = [
    {
        "name": "a",
        "parameters": {
            "type": "object",
            "properties": {"n": {"type": "integer", "minimum": 0}, "id": {"enum": [1, "k"]}},
            "required": ["n"],
        },
    },
    {
        "name": "b",
        "parameters": {
            "type": "object",
            "properties": {"xs": {"type": "array", "items": {"type": "number"}, "maxItems": 2}},
            "additionalProperties": False,
        },
    },
]
_FITTING: dict[str, list[Any]] = {
    "a": [{"n": 0}, {"n": 1, "id": 1}, {"n": 2, "id": "k", "xs": "text"}],
    "b": [{}, {"xs": []}, {"xs": [1, -0.5]}],
}
_ARGS = [*_FITTING["a"], *_FITTING["b"], {"n": -1, "id": 2}, {"n": "1"}, {"n": 0.5}, "text"]
_RESULTS = ["ok", "", '{"n": 1}', "1", {"n": 2}, None]
_KEEPS = (
    'keep total at Assistant += args.n when event == "a"',
    "keep last at Tool = args.n when not failed",
    "keep ids[@Tool.args.id] at Assistant = @Tool.result_json.n",
    'keep recent at Assistant within 5s += 1 when event == "b"',
)
_PLAIN = (
    *(f'event == "{label}"' for label in ("a", "a", "b", "reply", "user", "")),
    *(f"defined({path})" for path in ("text", "args", "args.id", "result", "context")),
    *('tool == "a"', "tool == event", "args.n > 0", "args.n == 1", "args.id == 1", "failed"),
    *('text == "yes"', 'text matches "^y"', "text == @User.text", "text == @Assistant.text"),
    *("args == @Tool.args", "args.n < @Assistant.args.n", "result_json.n == args.n"),
    *("result == result_json", "result_json == null", 'context.user == "ann"'),
    *("context == @Tool.context", "context == @Assistant.context", "on(Assistant)", "on(Tool)"),
)
_OF_POLICIES = (
    *("@Assistant.total <= 1", "@Tool.last == args.n", "args.id in @Assistant.ids"),
    *("@Assistant.recent > 1", "all(x > 0 for x in args.xs)", "len(args) > 1"),
    *('once within 5s event == "a"', "@Assistant.ids[1] == 2"),
)
_FORMS = ("not {}", "prev {}", "once {}", "historically {}", "seen {}", "{} since {}", "{} or {}")
_FORMS += ("{} and {}", "{} -> {}", *(f"@{name}({{}})" for name in LIFELINES * 2))


@dataclass(frozen=True)
class Case:
    text: str
    formula: str  # true at the last event of `trace`
    trace: list[dict[str, Any]]
    enforced: bool  # whether the invariants have held in it
    has_tools: bool  # whether its calls fit TOOLS


def case(seed: int, steps: int = 6) -> Case:
    rng = random.Random(seed)
    enforced, has_tools, is_policy = (bool(seed & bit) for bit in (1, 2, 4))
    atoms = _PLAIN + _OF_POLICIES * 2 * is_policy
    while True:
        facts = {f"f{n}": _formula(rng, atoms, rng.randint(0, 3)) for n in range(7)}
        lines = [*_KEEPS * is_policy, *(f"guard {name}: {body}" for name, body in facts.items())]
        for n, at in enumerate(["Assistant", rng.choice(LIFELINES)]):
            rule = f'event == "{rng.choice("ab")}" -> {_formula(rng, atoms, rng.randint(0, 2))}'
            lines.append(f"invariant i{n} at {at}: {rule}")
        source = parse_guards(text := "\n".join(lines))
        trace = _live(rng, text, rng.randint(steps // 2, steps), enforced, has_tools)
        oracle = Oracle(moments(trace), source)
        rules = [d for d in source.definitions.values() if d.keyword == "invariant" and enforced]
        sound = (
            all(e in oracle.named[d.name] for d in rules if d.at == line["lifeline"])
            for e, line in enumerate(trace)
        )
        if count := len(list(takewhile(bool, sound))):
            last = max(0, count - rng.randint(1, 2))
            told = [name if last in oracle.named[name] else f"not {name}" for name in facts]
            formula = " and ".join([f"on({trace[last]['lifeline']})", *told])
            return Case(text, formula, trace[: last + 1], enforced, has_tools)


def _formula(rng: random.Random, atoms: tuple[str, ...], depth: int) -> str:
    if not depth:
        return f"({rng.choice(atoms)})"
    operands = (_formula(rng, atoms, rng.randint(max(0, depth - 2), depth - 1)) for _ in range(2))
    return f"({rng.choice(_FORMS).format(*operands)})"


def _live(
    rng: random.Random, text: str, steps: int, enforced: bool, has_tools: bool
) -> list[dict[str, Any]]:
    trace: list[dict[str, Any]] = []
    now = 0

    def clock() -> float:
        nonlocal now
        now += rng.choice([0, 0, 1, 4, -2])
        return now

    talk = Guards.parse(text).conversation(
        mode="enforce" if enforced else "observe", record=trace.append, clock=clock
    )
    with _unlogged():
        for _ in range(steps):
            if rng.random() < 0.2:
                talk.context = rng.choice([{"user": "ann"}, {"user": "bob"}, None, 1])
            step = rng.choice(["user", "reply", *["call"] * 3, *["answer"] * 3 * len(talk.waiting)])
            if step == "answer":
                apart = rng.choice([{}, {}, {"result_json": rng.choice(_RESULTS)}])
                call, failed = rng.choice(talk.waiting), rng.random() < 0.3
                talk.answer(call, rng.choice(_RESULTS), failed=failed, **apart)
            elif step == "call":
                tool = rng.choice([*"aaabbc", "reply", "user"])
                with suppress(Denied):
                    talk.call(tool, rng.choice(_FITTING.get(tool, _ARGS) if has_tools else _ARGS))
            else:
                getattr(talk, step)(rng.choice(["yes", "no", ""]))
    return [line for line in trace if "denied" not in line]


@contextmanager
def _unlogged() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
