"""Exchanges of stamps: mostly honest, with some of every kind that is refused."""

from collections.abc import Iterator
from typing import Any

from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_spec.exchanges import LISTED, MOST_RESTORES, watched
from hitherto_spec.guards.parser import parse_guards

_LIFELINES = ("A", "B", "C")
_KEYS = (None, "k", "l")
_ATOMS = ("x == 1", "x < 2", "@A.x == x", "@B.x > 0", 'event == "e"', '@A.event == "e"')


class Exchanger:
    def __init__(self, rng: RandomSource) -> None:
        self._rng = rng
        self._key = rng.pick(_KEYS)
        self._messages: list[str] = []
        self._sent: list[str] = []
        self._restores = 0

    def question(self) -> dict[str, Any]:
        rng = self._rng
        lines = [f"guard g: {self._formula(rng.between(1, 3))}"]
        lines += [f"guard h at B: {self._formula(1)}"] * rng.chance(0.5)
        at = rng.pick(["", " at A"])
        lines += [f"invariant {name}{at}: {self._formula(1)}" for name in "ji"[: rng.below(3)]]
        text = "\n".join(lines) + "\n"
        question: dict[str, Any] = {"op": "exchange", "guards": text, "guards_at": {}}
        if rng.chance(0.15):  # the same shape of stamp, and the same tree or another
            other = rng.pick([f"# the same\n{text}", f"{text}guard more: true\n"])
            question["guards_at"] = {rng.pick(_LIFELINES): other}
        steps = self._steps(3, 16)
        if (names := sorted(watched(parse_guards(text)))) and rng.chance(0.4):
            has_room = self._restores <= MOST_RESTORES - 2
            steps += (self._fork if has_room and rng.chance(0.7) else self._delay)(rng.pick(names))
        return question | {"steps": steps}

    def _steps(self, least: int, most: int) -> list[dict[str, Any]]:
        return [self._step() for _ in range(self._rng.between(least, most))]

    def _fork(self, lifeline: str) -> Iterator[dict[str, Any]]:
        """It sends on each of two histories, and those messages are delivered."""
        first = len(self._messages)
        self._restores += 2
        for back in ({}, {"back": True}):
            yield {"do": "restore", "lifeline": lifeline, **back}
            yield from (self._send(lifeline) for _ in range(self._rng.between(1, 2)))
            yield from self._steps(0, 2)
        for _ in range(self._rng.between(2, 6)):
            yield self._receive(self._rng.pick(_LIFELINES), self._rng.pick(self._messages[first:]))
            yield from self._steps(0, 1)

    def _delay(self, lifeline: str) -> Iterator[dict[str, Any]]:
        """Its messages come newest first, after about as many restores as an identity lists."""
        first, receiver = len(self._messages), self._rng.pick(_LIFELINES)
        for _ in range(LISTED + self._rng.below(3)):
            yield from ({"do": "restore", "lifeline": lifeline}, self._send(lifeline))
        for id_ in (self._messages[-1], *self._messages[max(first - 1, 0) : first + 2]):
            yield self._receive(receiver, id_)

    def _send(self, lifeline: str) -> dict[str, Any]:
        self._messages.append(id_ := f"m{len(self._messages) + 1}")
        step = {"do": "send", "lifeline": lifeline, "id": id_, "set": {"x": self._rng.below(3)}}
        return step | _keyed(self._key)

    def _receive(self, lifeline: str, id_: str) -> dict[str, Any]:
        return {"do": "receive", "lifeline": lifeline, "id": id_} | _keyed(self._key)

    def _formula(self, depth: int) -> str:
        rng = self._rng
        if not depth:
            return rng.pick(_ATOMS)
        word = rng.pick(["@A", "@B", "@C", "not ", "prev ", "once ", "seen ", "or ", "since "])
        left = f"({self._formula(depth - 1)}) " if word in ("or ", "since ") else ""
        return f"{left}{word}({self._formula(depth - 1)})"

    def _step(self) -> dict[str, Any]:
        rng = self._rng
        shares = {"send": 4, "act": 1, "decide": 2, "receive": 5 * bool(self._messages)}
        shares |= {"restore": 2 * (self._restores < MOST_RESTORES), "forge": len(self._sent) > 1}
        kind, id_ = rng.weighted(list(shares.items())), f"m{len(self._messages) + 1}"
        if kind == "forge":
            self._messages.append(id_)
            payload = rng.pick(self._sent)
            tag = rng.pick([other for other in self._sent if other != payload])
            return {"do": kind, "id": id_, "payload": payload, "tag": tag}
        step: dict[str, Any] = {"do": kind, "lifeline": rng.pick(_LIFELINES)}
        step |= {"run": "other"} if rng.chance(0.08) else {}
        if kind == "decide":
            return step | {"guard": "g"}
        if kind == "restore":
            self._restores += 1
            return step
        step |= {"set": {"x": rng.below(3)}} if rng.chance(0.6) else {}
        step |= {"event": "e"} if rng.chance(0.3) else {}
        if kind == "act":
            return step
        if kind == "send":
            self._messages.append(id_)
            self._sent.append(id_)
            step["id"] = id_
        else:
            several = rng.chance(0.2)
            step["id"] = rng.picks(self._messages, 2) if several else rng.pick(self._messages)
        return step | _keyed(rng.pick(_KEYS) if rng.chance(0.15) else self._key)


def _keyed(key: str | None) -> dict[str, Any]:
    return {} if key is None else {"key": key}
