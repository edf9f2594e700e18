"""The rules that a generated question turns on, as far as its shape tells."""

from collections.abc import Iterable
from typing import Any

from hitherto_checker.conformance import answers
from hitherto_checker.conformance.questions import nodes
from hitherto_checker.conformance.wire import Message
from hitherto_spec.guards.data import operator_in

_EVERYWHERE = ("const", "lit", "var")  # so citing them would say nothing
_BY_ACTION = {
    "reject": "S2",
    "open": "S5",
    "refuse": "S8",
    "late": "S9",
    "run": "S10",
    "answer": "S11",
    "stale": "S12",
    "ask": "S15",
    "lookup": "S19",
    "undo": "S21",
    "settle": "S22",
    "stick": "S23",
    "rolledback": "S24",
    "duplicate": "S25",
    "record": "S28",
    "crashed": "S30",
}


def rules(question: Message, expected: Any, given: Iterable[Any]) -> list[str]:
    """Those of a formula's operators, or of the actions on which the answers first differ."""
    cited: set[str] = set()
    if question["op"] == "verdicts":
        operators = map(operator_in, nodes(question["formula"]))
        cited = {operator.rule for operator in operators if operator.word not in _EVERYWHERE}
    words: set[object] = set()
    for answer in given if question["op"] == "settle" else ():
        if (place := answers.first_difference(question, expected, answer)) is not None:
            right, found = expected[place], answer[place]
            odd = [a for a in right + found if a not in right or a not in found]
            words.update(action.get(key) for action in odd for key in ("do", "reason", "why"))
    cited |= {rule for word, rule in _BY_ACTION.items() if word in words}
    return sorted(cited, key=lambda rule: int(rule[1:]))
