"""Guard text: most of it right, in all its spellings, and some of it slightly wrong."""

from dataclasses import replace

from hitherto_checker.conformance.generators.policies import Policy
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.questions import formula_of
from hitherto_spec.guards.printer import show_formula, show_guards
from hitherto_spec.guards.syntax import (
    CONNECTIVES,
    OPERATORS,
    SPELT,
    Arithmetic,
    Compare,
    Definition,
)
from hitherto_spec.guards.tokens import tokens as read_tokens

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
_SECONDS = ("1s", "2s", "3s")
_DURATIONS = ["2", "1s", "1.5m", "500ms", "2h", "1d", "1e1s"]
# Each gives another meaning, or an error that only a check can find.
_SWAPS = {
    "=": ["+="],
    "+=": ["="],
    "keep": ["drop"],
    "all": ["sum"],
    "sum": ["any", "len"],
    "not": ["prev", "once within 1s"],
    "once": ["prev"],
    "when": ["if", "when once"],
    "if": ["if prev", "if once within 1m"],
    "old": ["len", ""],
    "within": ["within within"],
    "k": ["t", "t", "when", "len", "prev k", "f0", "f0.k"],
    "n": ["u", "keep", "n if p else 1", "a", "all"],
    "p": ["within", "for", "sum", "if"],
    "b": ["a", "c"],
    "(": ["( prev", "( once within 1h"],
}


def _unbracketed(words: list[str]) -> list[str]:
    """Without the parentheses that only group, so that binding decides."""
    kept, groups = [], []
    for previous, word in zip(["(", *words], words, strict=False):
        if word == "(":
            groups.append(previous in SPELT.keys() - {"defined", "on"} or previous in ("(", "5s"))
        if not ((word == "(" and groups[-1]) or (word == ")" and groups and groups.pop())):
            kept.append(word)
    return kept


class Writer:
    def __init__(self, rng: RandomSource, features: frozenset[str]) -> None:
        self.rng = rng
        self.regex = "regex" in features
        self.names = _NAMES
        self.features = features

    def policy_text(self, *, whole: bool) -> str:
        """A random policy, or only a formula, with some brackets gone or words changed."""
        rng = self.rng
        features = self.features | {"core", "values", "structures", "text", "arithmetic"}
        if not whole and features.isdisjoint(["collections", "time"]):
            return self.formula_text()
        if not whole and "collections" in features and rng.chance(0.4):
            return self._text([*self._selection(2), *rng.pick([[], ["==", "1"]])])
        if whole and "macros" in features and rng.chance(0.25):
            return self._text(self._lets())
        policy = Policy(rng, features if whole else features - {"kept", "macros"})
        formula, within = formula_of(policy.question())
        source = replace(within, definitions={"g": Definition("guard", "g", formula)})
        lines = show_guards(source).splitlines() if whole else [show_formula(formula)]
        if within.kept and rng.chance(0.15):
            lines.append(f"guard h: {rng.pick(['t', 'old(t)', 't[1]', 'len([t]) > 0', 'k in t'])}")
        if rng.chance(0.15):
            lines.insert(rng.below(len(lines)), lines.pop(rng.below(len(lines))))
        words = [str(token) for token in read_tokens("\n".join(lines))][:-1]
        for _ in range(rng.below(3)):
            place = rng.below(len(words))
            words[place] = rng.pick(_SWAPS.get(words[place], [words[place]]))
        if rng.chance(0.3):
            words = _unbracketed(words)
        words = [rng.pick(_DURATIONS) if word in _SECONDS else word for word in words]
        joined = " ".join(words).replace(" .", ".").replace("@ ", "@")
        return self._text(joined.split(" "))

    def _selection(self, depth: int) -> list[str]:
        """A term of keys, fields, lists and conditionals, seldom bracketed."""
        rng = self.rng
        if not depth:
            return [rng.pick(["x", "x.a", "@A.x", "y", "1", "event", "(1)", "if", "len"])]
        one, other = self._selection(depth - 1), self._selection(rng.below(depth))
        return rng.pick(
            [
                [*one, "[", *other, "]", *rng.pick([[], [".a"], [".`b.c`"]])],
                [*one, "[", *other, ",", "k", "]"],
                ["[", *one, ",", *other, *rng.pick([[], [","]]), "]"],
                [*one, "if", *rng.pick([["p"], ["p", "or", "q"], ["prev", "p"]]), "else", *other],
                [*one, rng.pick(_ARITHMETIC), *other],
                [rng.pick(["len", ""]), "(", *one, ")"],
            ]
        )

    def _lets(self) -> list[str]:
        """Two `let`s of terms, and uses that decide what each is (G39)."""
        rng = self.rng
        uses = rng.picks(["d", "d.a", "d.a", "d == 1", "e", "e.a", "e == 1", "`d`.a"], 2)
        declared = "var x: any var d.a: any" * rng.chance(0.15)
        bodies = rng.pick(["x", "@A.x", "d.a", "1"]), rng.pick(["d", "x"])
        text = f"{declared} let d = {bodies[0]} let e = {bodies[1]} guard g: {' and '.join(uses)}"
        return text.split()

    def formula_text(self) -> str:
        rng = self.rng
        match rng.weighted([("any", 6), ("chain", 3), ("near", 1.5)]):
            case "chain":
                return " ".join(self._chain())
            case "near":
                return f"x == {rng.pick(_NEAR_TERMS)}"
        return self._text(self._formula(rng.between(0, 3)))

    def _chain(self) -> list[str]:
        """Plain operands, so that only binding is in question."""
        rng = self.rng
        infixes, tokens = rng.picks(_INFIXES, 2), []
        for name in "xyz":
            tokens += [rng.pick(_PREFIXES), name] if rng.chance(0.25) else [name]
            tokens.append(rng.pick(infixes))
        return tokens[:-1]

    def file_text(self) -> str:
        rng, tokens = self.rng, []
        self.names = ["x", "y", "x.a"]
        if rng.chance(0.4):
            tokens += ["lifelines", "A", ",", rng.pick(_LIFELINES)]
        for name in ("x", rng.pick(["y", "y", "y", "x.a", "x"])) if rng.chance(0.4) else ():
            tokens += ["var", name, ":", rng.pick(_TYPES)]
        for n in range(rng.between(0, 3)):
            keyword, name = (
                rng.pick(["guard", "let", "invariant"]),
                rng.pick([f"d{n}"] * 9 + ["x"]),
            )
            place = ["at", rng.pick(_LIFELINES)] if rng.chance(0.3) else []
            tokens += [keyword, name, *(["="] if keyword == "let" else [*place, ":"])]
            tokens += self._formula(rng.between(0, 1))
            self.names = [*self.names, f"d{n}", f"d{rng.below(3)}"]
        return self._text(tokens)

    def _text(self, tokens: list[str]) -> str:
        rng = self.rng
        if tokens and rng.chance(0.2):
            place = rng.below(len(tokens))
            tokens[place : place + rng.below(2)] = rng.picks(_SLIPS, rng.below(2))
        gaps = _GAPS if rng.chance(0.3) else [" "]
        return "".join(token + rng.pick(gaps) for token in tokens).removesuffix(" ")

    def _formula(self, depth: int) -> list[str]:
        """Operands are seldom bracketed, so that binding decides."""
        rng = self.rng
        if not depth:
            return self._atom()
        inner = self._formula(depth - 1)
        match rng.pick(["prefix", "infix", "infix", "infix", "at", "brackets"]):
            case "prefix":
                return [rng.pick(_PREFIXES), *inner]
            case "at":
                return [f"@{rng.pick(_LIFELINES)}", "(", *inner, ")"]
            case "brackets":
                return ["(", *inner, ")"]
        return [*inner, rng.pick(_INFIXES), *self._formula(rng.below(depth))]

    def _atom(self) -> list[str]:
        rng = self.rng
        match rng.pick(["bare"] * 4 + ["compare"] * 4 + ["on", "defined"] + ["regex"] * self.regex):
            case "compare":
                return [*self._term(), rng.pick(_COMPARISONS), *self._term()]
            case "on":
                return ["on", "(", rng.pick(_LIFELINES), ")"]
            case "defined":
                return ["defined", "(", *self._term(), ")"]
            case "regex":
                return [*self._term(), "matches", rng.pick(['"a+"', r'r"\bx"', '"("', r'"\b"'])]
        return self._term()

    def _term(self) -> list[str]:
        rng = self.rng
        match rng.pick(["name"] * 6 + ["scalar"] * 3 + ["remote", "arith", "arith", "rare"]):
            case "name":
                return [rng.pick(self.names)]
            case "scalar":
                return [rng.pick(_SCALARS)]
            case "remote":
                return [f"@{rng.pick(_LIFELINES)}.{rng.pick([*self.names, 'event'])}"]
            case "arith":
                return [*self._term(), rng.pick(_ARITHMETIC), *self._term()]
        items = [token for item in rng.picks(_SCALARS, rng.below(3)) for token in (item, ",")]
        return rng.pick([["event"], [rng.pick(_STRINGS)], ["[", *items[: rng.below(5)], "]"]])
