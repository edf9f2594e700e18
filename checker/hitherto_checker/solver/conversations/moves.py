"""A witness as steps, which the conversation's oracle makes into events (Q18).

A move has what it does under `do`, and its values under `set`. Any of those may be missing, and
then has a plain default. So most of shrinking is to leave keys out.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hitherto_checker.solver import witness
from hitherto_checker.solver.shapes import ANY, Shape
from hitherto_checker.solver.witness import Lines
from hitherto_spec import chat, conversations
from hitherto_spec.values import UNDEFINED, spell

_RECEIVERS = {"user": chat.ASSISTANT, "reply": chat.USER, "call": chat.TOOL, "answer": chat.ASSISTANT}


class _Dated(conversations.Definition):
    """With no guards, so that it denies nothing. Each event takes the next of `times`, if any."""

    def __init__(self) -> None:
        super().__init__("", {}, observe=False)
        self.times: list[Any] = []

    def event(self, lifeline: str, label: str, sets: Mapping[str, Any]) -> conversations.Line:
        dated = {"time": self.times.pop(0)} if self.times else {}
        return super().event(lifeline, label, sets) | dated


def trace_of(moves: Lines, tools: Mapping[str, Shape], is_timed: bool) -> Lines | None:
    """None if they are no conversation whose calls can be made to fit."""
    oracle, now = _Dated(), 0
    for move in moves:
        given = move["set"]
        if "context" in given:
            oracle.step(conversations.Context(given["context"]))
        sent = given.get("time", now)
        now = given.get("received", sent)
        oracle.times, first = [sent, now] * is_timed, len(oracle.trace)
        if (step := _step(move, tools)) is None or oracle.step(step).refused:
            return None
        oracle.trace[first]["to"] = _RECEIVERS[move["do"]]
    trace = oracle.trace[:-1] if moves[-1].get("unreceived") else oracle.trace
    return [{k: v for k, v in line.items() if v not in ("", {})} for line in trace]


def _step(move: Mapping[str, Any], tools: Mapping[str, Shape]) -> conversations.Step | None:
    given = move["set"]
    if move["do"] == "call":
        args: Any = tools.get(move["tool"], ANY).completed(given.get("args", {}))
        return None if args is UNDEFINED else conversations.Call(move["id"], move["tool"], args)
    if move["do"] == "answer":
        text = spell(given["result_json"]) if "result_json" in given else "ok"
        apart = {key: given[key] for key in ("failed", "result_json") if key in given}
        return conversations.Answer(move["id"], given.get("result", text), **apart)
    said = conversations.User if move["do"] == "user" else conversations.Reply
    return said(given.get("text", "..."))


def simplest(moves: Lines, holds: Callable[[Lines], bool]) -> Lines:
    while smaller := next(filter(holds, _smaller(moves)), None):
        moves = smaller
    return witness.rounded(moves, holds)


def _smaller(moves: Lines) -> Iterator[Lines]:
    for place, move in enumerate(moves[:-1]):
        if move["do"] != "call" or move["id"] != moves[-1].get("id"):
            rest = (one for one in moves if one is not move)
            yield [one for one in rest if move["do"] != "call" or one.get("id") != move["id"]]
    for place, move in enumerate(moves):
        for given in witness.with_a_key_less(move["set"]):
            yield [*moves[:place], move | {"set": given}, *moves[place + 1 :]]
