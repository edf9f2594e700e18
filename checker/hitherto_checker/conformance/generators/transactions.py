"""Scripts for an engine. The oracle follows along, so that people answer what is really stuck."""

import itertools
from typing import Any, get_args

import msgspec

from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement import scripts as s
from hitherto_spec.settlement.engine import Definition

_KINDS = {"look": "read", "hold": "reversible", "save": "buffered", "pay": "irreversible"}
_ITEMS = ("x", "y", "z", "x/y")
_ENDINGS = (("done", 1), ("not done", 3), ("unknown", 4), ("crash", 2))
_SAYINGS = (("yes", 6), ("no", 3), ("nonsense", 1), ("error", 1), ("crash", 1))
_ACTS = (("call", 10), ("gate", 2), ("savepoint", 1.5), ("raise", 1.5), ("crash", 0.5))


class Scripter:
    def __init__(self, rng: RandomSource) -> None:
        self._rng = rng
        self._numbers = itertools.count(1)
        self._tools = {name: self._tool(kind) for name, kind in _KINDS.items()}

    def question(self) -> dict[str, Any]:
        oracle = Definition(msgspec.convert(self._tools, dict[str, s.Tool]))
        steps: list[dict[str, Any]] = []
        stuck: list[str] = []
        for _ in range(self._rng.between(1, 6)):
            steps.append(self._step(stuck, list(oracle.epochs)))
            stuck = oracle.step(msgspec.convert(steps[-1], s.Step)).stuck
        return {"op": "transact", "tools": self._tools, "steps": steps}

    def _tool(self, kind: str) -> dict[str, Any]:
        rng = self._rng
        if kind == "read":
            return {"kind": kind}
        tool: dict[str, Any] = {"kind": kind, "tries": rng.between(1, 3)}
        options = {"idempotent": (True, 0.3), "lookup": (True, 0.5), "voids": (False, 0.35)}
        options |= {"before": (True, 0.5)} if kind == "reversible" else {}
        return tool | {name: value for name, (value, rate) in options.items() if rng.chance(rate)}

    def _step(self, stuck: list[str], begun: list[str]) -> dict[str, Any]:
        rng = self._rng
        if begun and rng.chance(0.12):
            return {"do": "restart"}
        if begun and rng.chance(0.55 if stuck else 0.03):
            answer = rng.pick(get_args(m.Resolution))
            return {"do": "resolve", "id": rng.pick(stuck or begun), "answer": answer}
        step = {"do": "transaction", "id": f"t{next(self._numbers)}", "block": self._block(2)}
        return step | ({"key": rng.pick("kkl")} if rng.chance(0.4) else {})

    def _block(self, depth: int) -> list[dict[str, Any]]:
        rng = self._rng
        block: list[dict[str, Any]] = []
        for _ in range(rng.between(1, 4)):
            match kind := rng.weighted(_ACTS):
                case "call":
                    block.append(self._call())
                case "gate":
                    says = rng.weighted(_SAYINGS)
                    block.append({"do": kind, "id": f"g{next(self._numbers)}", "says": says})
                case "savepoint" if depth:
                    inner = self._block(depth - 1) + [{"do": "raise"}] * rng.chance(0.4)
                    block.append({"do": kind, "block": inner})
                case "raise" | "crash":
                    return [*block, {"do": kind}]
        return block

    def _call(self) -> dict[str, Any]:
        rng = self._rng
        name = rng.pick(["pay", "pay", "hold", "hold", "hold", "save", "look"])
        call: dict[str, Any] = {"do": "call", "id": f"c{next(self._numbers)}", "tool": name}
        call["item"] = rng.pick(_ITEMS)
        rates = {"run": 0.45, "lookup": 0.7 * ("lookup" in self._tools[name])}
        for job, rate in (rates | {"undo": 0.45 * (name == "hold")}).items():
            endings = [*_ENDINGS, *[("nonsense", 1)] * (job == "lookup")]
            if rng.chance(rate):
                call[job] = [rng.weighted(endings) for _ in range(rng.between(1, 3))]
        return call
