"""A witness as steps, which the conversation's oracle makes into events (Q18).

A move has what it does under `do`, and its values under `set`. Any of those may be missing, and
then has a plain default. So most of shrinking is to leave keys out.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hitherto_checker.solver import shrinking
from hitherto_checker.solver.shapes import ANY, Shape
from hitherto_checker.solver.witness import Lines
from hitherto_spec import chat, conversations
from hitherto_spec.values import UNDEFINED, spell


class _Dated(conversations.Definition):
    """With no guards, so that it denies nothing. Each event takes the next of `times`, if any."""

    def __init__(self) -> None:
        super().__init__("", {}, observe=False)
        self.times: list[Any] = []

    def event(self, lifeline: str, label: str, sets: Mapping[str, Any]) -> conversations.Line:
        dated = {"time": self.times.pop(0)} if self.times else {}
        return super().event(lifeline, label, sets) | dated


def lines_of(moves: Lines, tools: Mapping[str, Shape], is_timed: bool) -> Lines:
    """Empty if they are no conversation whose calls can be made to fit."""
    oracle, now = _Dated(), 0
    for move in moves:
        given = move["set"]
        if "context" in given:
            oracle.step(conversations.Context(given["context"]))
        sent = given.get("time", now)
        now = given.get("received", sent)
        oracle.times = [sent, now] * is_timed
        if (step := _step(move, tools)) is None or oracle.step(step).refused:
            return []
    places = {line.pop("send"): place for place, line in enumerate(oracle.trace) if "send" in line}
    lines = [one | {"recv": [places[one["recv"]]] if "recv" in one else []} for one in oracle.trace]
    return lines[:-1] if moves[-1].get("unreceived") else lines


def _moves_of(lines: Lines) -> Lines:
    """The reverse, with each value left out that would be the default."""
    moves: Lines = []
    context = spell(None)
    for place, line in enumerate(lines):
        given = dict(line["set"])
        if not line["event"]:
            moves[-1]["unreceived"] = False
            if line.get("time") != lines[place - 1].get("time"):
                moves[-1]["set"]["received"] = line["time"]
        elif line["lifeline"] == chat.TOOL:
            del given["tool"], given["args"]
            if given["result"] == spell(given["result_json"]):
                del given["result"]
            moves.append(
                {"do": "answer", "id": str(line["recv"][0]), "set": given, "unreceived": True}
            )
        elif "tool" in given:
            moves.append({"do": "call", "id": str(place), "tool": given.pop("tool"), "set": given})
        else:
            moves.append({"do": line["event"], "set": given, "unreceived": True})
        given |= {"time": line["time"]} if "time" in line else {}
        if "context" in given and context != (context := spell(given.pop("context"))):
            moves[-1]["set"]["context"] = line["set"]["context"]
    return moves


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


def simplest(lines: Lines, tools: Mapping[str, Shape], holds: Callable[[Lines], bool]) -> Lines:
    """Without any step or value that can go, and with round numbers."""
    is_timed = "time" in lines[0]

    def still_holds(moves: Lines) -> bool:
        return bool(made := lines_of(moves, tools, is_timed)) and holds(made)

    moves, before = _moves_of(lines), None
    while moves is not before:
        before = moves
        for place in reversed(range(len(moves))):
            while place < len(moves) and (
                less := next(filter(still_holds, _less(moves, place)), None)
            ):
                moves = less
    moves = shrinking.with_small_numbers(shrinking.rounded(moves, still_holds), still_holds)
    return lines_of(moves, tools, is_timed)


def _less(moves: Lines, place: int) -> Iterator[Lines]:
    move = moves[place]
    is_its_answer = [move["do"] == "call" and one.get("id") == move["id"] for one in moves]
    if place < len(moves) - 1 and not is_its_answer[-1]:
        yield [
            one
            for one, goes in zip(moves, is_its_answer, strict=True)
            if one is not move and not goes
        ]
    for given in shrinking.with_a_part_less(move["set"]):
        yield [*moves[:place], move | {"set": given}, *moves[place + 1 :]]
