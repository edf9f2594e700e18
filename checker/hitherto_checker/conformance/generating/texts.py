"""Guard text: most of it right, in all its spellings, and some of it slightly wrong."""

from hitherto_checker.conformance.generating.dice import Dice
from hitherto_spec.guards.syntax import CONNECTIVES, OPERATORS, Arithmetic, Compare

_NAMES = ["x", "y", "p", "x.a", "_1", "Yes", "x.on", "`a b`", "`not`.y", "é"]
_LIFELINES = ["A", "B", '"kv-1"', "'A'"]
_SCALARS = ["1", "0", "-2", "1.50", "1e2", '"a"', "'b'", "true", "False", "null", "None"]
_STRINGS = [r'"\n\u00e9"', r'r"\d"', r"'it\'s'", '"#"']
_SLIPS = ["01", "1.", r'"\q"', "=", "(", ")", "not", "and", "==", "@", "at", "''", ",", "-", "x"]
# Each is one fault away from a term.
_NEAR_TERMS = ["01", "1.", ".5", "+1", r'"\q"', "at", "S", "@''.x", "@A.not", "-x", "[x]", "[,]"]
_PREFIXES = [text for one in CONNECTIVES.values() if one.arity == 1 for text in one.spellings]
_INFIXES = [text for one in CONNECTIVES.values() if one.arity != 1 for text in one.spellings]
_COMPARISONS = [word for word, one in OPERATORS.items() if one.node is Compare]
_ARITHMETIC = [word for word, one in OPERATORS.items() if one.node is Arithmetic]
_TYPES = ["bool", "int", "number", "str", "any", '"a" | "b"', "1 | null"]
_GAPS = [" "] * 12 + ["", "\n", "\t", " # note\n", "\r\n"]


class Writer:
    def __init__(self, dice: Dice, features: frozenset[str]) -> None:
        self.dice = dice
        self.regex = "regex" in features
        self.names = _NAMES

    def formula_text(self) -> str:
        dice = self.dice
        match dice.weighted([("any", 6), ("chain", 3), ("near", 1.5)]):
            case "chain":
                return " ".join(self._chain())
            case "near":
                return f"x == {dice.pick(_NEAR_TERMS)}"
        return self._text(self._formula(dice.between(0, 3)))

    def _chain(self) -> list[str]:
        """Plain operands, so that only binding is in question."""
        dice = self.dice
        infixes, tokens = dice.picks(_INFIXES, 2), []
        for name in "xyz":
            tokens += [dice.pick(_PREFIXES), name] if dice.chance(0.25) else [name]
            tokens.append(dice.pick(infixes))
        return tokens[:-1]

    def file_text(self) -> str:
        dice, tokens = self.dice, []
        self.names = ["x", "y", "x.a"]
        if dice.chance(0.4):
            tokens += ["lifelines", "A", ",", dice.pick(_LIFELINES)]
        for name in ("x", dice.pick(["y", "y", "y", "x.a", "x"])) if dice.chance(0.4) else ():
            tokens += ["var", name, ":", dice.pick(_TYPES)]
        for n in range(dice.between(0, 3)):
            keyword, name = (
                dice.pick(["guard", "let", "invariant"]),
                dice.pick([f"d{n}"] * 9 + ["x"]),
            )
            place = ["at", dice.pick(_LIFELINES)] if dice.chance(0.3) else []
            tokens += [keyword, name, *(["="] if keyword == "let" else [*place, ":"])]
            tokens += self._formula(dice.between(0, 1))
            self.names = [*self.names, f"d{n}", f"d{dice.below(3)}"]
        return self._text(tokens)

    def _text(self, tokens: list[str]) -> str:
        dice = self.dice
        if tokens and dice.chance(0.2):
            place = dice.below(len(tokens))
            tokens[place : place + dice.below(2)] = dice.picks(_SLIPS, dice.below(2))
        gaps = _GAPS if dice.chance(0.3) else [" "]
        return "".join(token + dice.pick(gaps) for token in tokens).removesuffix(" ")

    def _formula(self, depth: int) -> list[str]:
        """Operands are seldom bracketed, so that binding decides."""
        dice = self.dice
        if not depth:
            return self._atom()
        inner = self._formula(depth - 1)
        match dice.pick(["prefix", "infix", "infix", "infix", "at", "brackets"]):
            case "prefix":
                return [dice.pick(_PREFIXES), *inner]
            case "at":
                return [f"@{dice.pick(_LIFELINES)}", "(", *inner, ")"]
            case "brackets":
                return ["(", *inner, ")"]
        return [*inner, dice.pick(_INFIXES), *self._formula(dice.below(depth))]

    def _atom(self) -> list[str]:
        dice = self.dice
        match dice.pick(
            ["bare"] * 4 + ["compare"] * 4 + ["on", "defined"] + ["regex"] * self.regex
        ):
            case "compare":
                return [*self._term(), dice.pick(_COMPARISONS), *self._term()]
            case "on":
                return ["on", "(", dice.pick(_LIFELINES), ")"]
            case "defined":
                return ["defined", "(", *self._term(), ")"]
            case "regex":
                return [*self._term(), "matches", dice.pick(['"a+"', r'r"\bx"', '"("', r'"\b"'])]
        return self._term()

    def _term(self) -> list[str]:
        dice = self.dice
        match dice.pick(["name"] * 6 + ["scalar"] * 3 + ["remote", "arith", "arith", "rare"]):
            case "name":
                return [dice.pick(self.names)]
            case "scalar":
                return [dice.pick(_SCALARS)]
            case "remote":
                return [f"@{dice.pick(_LIFELINES)}.{dice.pick([*self.names, 'event'])}"]
            case "arith":
                return [*self._term(), dice.pick(_ARITHMETIC), *self._term()]
        items = [token for item in dice.picks(_SCALARS, dice.below(3)) for token in (item, ",")]
        return dice.pick([["event"], [dice.pick(_STRINGS)], ["[", *items[: dice.below(5)], "]"]])
