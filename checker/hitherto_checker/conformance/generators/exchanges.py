"""Exchanges of stamps: mostly honest, with some forged, wrongly keyed or from another run."""

from typing import Any

from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_spec.exchanges import MOST_RESTORES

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
        steps = [self._step() for _ in range(rng.between(3, 16))]
        return {"op": "exchange", "guards": "\n".join(lines) + "\n", "steps": steps}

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
        key = rng.pick(_KEYS) if rng.chance(0.15) else self._key
        return step | ({} if key is None else {"key": key})
