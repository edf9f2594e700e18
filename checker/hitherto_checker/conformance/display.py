"""A question and its answers, for people: as text, and as a chart."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import hitherto_spec
from hitherto_checker.chart import text as chart
from hitherto_checker.conformance import answers, questions
from hitherto_checker.conformance.builtin import defined_answer
from hitherto_checker.conformance.questions import Message
from hitherto_checker.conformance.scripts import SCRIPTS
from hitherto_spec.guards.printer import show_formula, show_guards
from hitherto_spec.text import clip

Named: TypeAlias = Sequence[tuple[str, Any]]  # whose answer, and the answer

_WIDEST = 400
_MOST_ROWS = 60
_MOST_LANES = 12


def size(question: Message) -> int:
    return len(questions.encode(question))


def rule_lines(rule: str) -> list[str]:
    text = _rules().get(rule)
    return (
        textwrap.wrap(clip(f"{rule}. {text}", _WIDEST), 98, subsequent_indent="  ") if text else []
    )


@cache
def _rules() -> dict[str, str]:
    text = Path(hitherto_spec.__file__).with_name("rules.json").read_text("utf-8")
    return dict(json.loads(text))


def lines(question: Message, given: Named) -> list[str]:
    """The lines may hold any character."""
    kinds = {"verdicts": _verdicts, "settle": _schedule, **dict.fromkeys(SCRIPTS, _script)}
    show = kinds.get(question["op"], _parse)
    return [clip(line, _WIDEST) for line in show(question, given)]


def _place(question: Message, given: Named) -> int | None:
    """Where some two of the answers first differ."""
    places = (answers.first_difference(question, given[0][1], other) for _, other in given[1:])
    return min((place for place in places if place is not None), default=None)


def _aligned(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = max((len(name) for name, _ in rows), default=0) + 1
    for name, text in rows:
        yield f"{name + ':':<{width}} {text}"


def _script(question: Message, given: Named) -> Iterator[str]:
    return SCRIPTS[question["op"]].lines(question, given, _place(question, given))


def _parse(question: Message, given: Named) -> Iterator[str]:
    def said(tree: Any) -> str:
        return "an error" if tree is None else questions.encode(tree)

    text = questions.encode(clip(question["text"], _WIDEST))
    yield from _aligned([("text", text), *((name, said(tree)) for name, tree in given)])


def _verdicts(question: Message, given: Named) -> Iterator[str]:
    trace, place = question["trace"], _place(question, given)
    formula, within = questions.formula_of(question)
    yield from show_guards(within).splitlines()
    yield f"formula: {show_formula(formula, within)}"
    yield ""
    if drawn := chart.draw(trace):
        yield from [*drawn.split("\n"), ""]
    counts: Counter[str] = Counter()
    rows = [["", *(name for name, _ in given), ""]]
    for n, line in enumerate(trace):
        counts[line["lifeline"]] += 1
        event = (
            f"{'>' if n == place else ' '} {clip(line['lifeline'], 30)} #{counts[line['lifeline']]}"
        )
        rows.append(
            [
                event,
                *("refused" if said is None else questions.encode(said[n]) for _, said in given),
                questions.encode(line),
            ]
        )
    start = max(0, (place or 0) + 1 - _MOST_ROWS)
    rows = [rows[0], *rows[1 + start : 1 + start + _MOST_ROWS]]
    widths = [max(len(row[column]) for row in rows) for column in range(len(given) + 1)]
    for row in rows:
        yield "  ".join([*map(str.ljust, row[:-1], widths), row[-1]])
    if hidden := len(trace) + 1 - len(rows):
        yield f"({hidden:,} more lines are not shown)"


def _schedule(question: Message, given: Named) -> Iterator[str]:
    """A lane for each transaction: `o` where a command names it, `*` where it acts unbidden."""
    place, commands = _place(question, given), question["commands"]
    shown = commands if place is None else commands[: place + 1]
    defined = defined_answer({"op": "settle", "commands": shown})
    lanes = list(_lanes(shown, defined))
    count = min(max(map(len, lanes), default=0), _MOST_LANES)
    yield "     " + "".join(f"{f'T{epoch}':<4}" for epoch in range(1, count + 1))
    if (start := max(0, len(shown) - _MOST_ROWS)) > 0:
        yield f"({start:,} earlier commands are not shown)"
    for n in range(start, len(shown)):
        marks = "".join(f"{mark:<4}" for mark in lanes[n][:count]).ljust(4 * count)
        answer = "" if n == place or not given else f"  => {_actions(given[0][1][n])}"
        row = f"{'>' if n == place else ' '}{n + 1:>3} {marks} {_message(shown[n])}{answer}"
        yield from textwrap.wrap(row, 160, subsequent_indent=" " * (10 + 4 * count))
    if place is not None:
        yield ""
        yield from _aligned([(name, _actions(steps[place])) for name, steps in given])


def _lanes(commands: list[Message], steps: list[list[Message]]) -> Iterator[list[str]]:
    begun, alive, recorded = 0, set[int](), set[int]()
    for command, actions in zip(commands, steps, strict=True):
        named = {command["epoch"]} if "epoch" in command else set()
        if command["op"] in ("begin", "speculate") and actions != [{"do": "reject"}]:
            named = set(range(begun + 1, begun + 1 + command.get("branches", 1)))
            begun += len(named)
            alive |= named
        acting = {action.get("epoch") for action in actions}
        recorded |= {action["epoch"] for action in actions if action["do"] == "record"}
        rest = "x" if command["op"] == "crash" else "|"
        yield [
            "o" if e in named else "*" if e in acting else rest if e in alive else ""
            for e in range(1, min(begun, _MOST_LANES) + 1)
        ]
        alive -= {action["epoch"] for action in actions if action["do"] == "settle"}
        if command["op"] == "crash":
            alive &= recorded


def _actions(actions: list[Message]) -> str:
    return "; ".join(map(_message, actions)) or "nothing"


def _message(message: Message) -> str:
    words = [message.get("op") or message["do"]]
    for key, value in message.items():
        if key == "epoch":
            words.append(f"T{value}")
        elif key == "number":
            words.append(f"#{value}")
        elif key in ("kind", "outcome", "phase", "reply", "why", "answer"):
            words.append(value)
        elif key not in ("op", "do"):
            words.append(f"{key}={questions.encode(value)}")
    return " ".join(words)
