"""A small, correct parser of formulas, with each decision where a fault can replace it."""

import json
import re
from decimal import Decimal
from types import MappingProxyType

CONSTANTS = {"true": True, "false": False, "null": None}
PREFIXES = ("not", "prev", "once", "historically", "seen")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in", "matches")
TERMS = ("lit", "var", "event", "remote", "remote_event", "arith")
LEVELS = (*PREFIXES, "and", "or", "implies", "iff", "since", "at", "arith")
RESERVED = {*CONSTANTS, *PREFIXES, "and", "or", "since", "on", "defined", "in", "matches", "event"}
RESERVED |= {"lifelines", "var", "let", "guard", "invariant", "at"}
SPELLINGS = {"!": "not", "¬": "not", "&&": "and", "∧": "and", "||": "or", "∨": "or"}
SPELLINGS |= {"→": "->", "↔": "<->", "Y": "prev", "S": "since", "P": "seen"}
SPELLINGS |= {"True": "true", "False": "false", "None": "null"}
DEEPEST = 200


class Rejected(Exception):
    pass


def require(condition):
    if not condition:
        raise Rejected


def depth(node):
    parts = [] if node[0] == "lit" else [part for part in node if isinstance(part, list)]
    return (node[0] in LEVELS) + max(map(depth, parts), default=0)


class PlainParser:
    """Precedence climbing, over terms and formulas alike."""

    features = ("syntax", "regex")
    binding = MappingProxyType(
        {"<->": 1, "->": 2, "or": 3, "and": 4, "since": 5, "prefix": 6, "+": 8, "-": 8, "*": 9}
        | dict.fromkeys(COMPARISONS, 7)
    )
    terms = TERMS
    to_the_right = ("->",)
    blank = r"\s+|#[^\r\n]*"
    name = r"(?!\d)\w+"
    number = r"(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?(?![\w.])"

    @classmethod
    def reply(cls, request):
        if request["op"] == "hello":
            return {"name": cls.__name__, "features": list(cls.features)}
        try:
            return {"id": request["id"], "formula": cls().parse(request["text"])}
        except Rejected:
            return {"id": request["id"], "formula": None}

    def parse(self, text):
        require(len(text.encode()) <= 1_048_576)
        self.tokens = [("end", ""), *reversed(list(self.scan(text.removeprefix("\ufeff"))))]
        tree = self.formula(self.expression(0))
        self.finish()
        require(depth(tree) <= DEEPEST)
        return tree

    def finish(self):
        self.take("end")

    def scan(self, text):
        """Pairs of a kind and a spelling. An operator or a reserved word is its own kind."""
        quoted = r"{0}(?:\\.|[^\\\r\n{0}])*{0}".format
        token = re.compile(
            rf"(?P<BLANK>{self.blank})|(?P<STRING>r?(?:{quoted(chr(34))}|{quoted(chr(39))}))"
            rf"|(?P<BACKTICKED>{quoted('`')})|(?P<NUMBER>{self.number})|(?P<NAME>{self.name})"
            r"|<->|->|[=!<>]=|&&|\|\||\.[\s#]|."  # a dot with a gap after it is no token
        )
        brackets = 0
        for found in token.finditer(text):
            word = SPELLINGS.get(found[0], found[0])
            brackets += (word in ("(", "[")) - (word in (")", "]"))
            require(brackets <= DEEPEST)
            if found.lastgroup != "BLANK":
                yield word if self.is_reserved(word) else found.lastgroup or word, found[0]

    def is_reserved(self, word):
        return word in RESERVED

    def sees(self, *kinds):
        return self.tokens[-1][0] in kinds

    def take(self, *kinds):
        require(self.sees(*kinds))
        return self.tokens.pop()[1]

    def skip(self, kind):
        return self.sees(kind) and bool(self.take(kind))

    def expression(self, above):
        left, last = self.operand(), None
        while True:
            op = "not in" if self.sees("not") else self.tokens[-1][0]
            if (level := self.binding.get(op, 0)) <= above:
                return left
            require(self.may_follow(op, last))
            for kind in op.split():
                self.take(kind)
            if op == "matches":
                left = ["matches", self.term(left), self.pattern(self.string(self.take("STRING")))]
            else:
                left = self.join(op, left, self.expression(level - (op in self.to_the_right)))
            last = op

    def may_follow(self, op, last):
        return not op == last == "since"

    def join(self, op, left, right):
        if op in COMPARISONS or op in ("+", "-", "*"):
            return ["cmp" if op in COMPARISONS else "arith", op, self.term(left), self.term(right)]
        if op in ("and", "or") and left[0] == op:
            return [*left, self.formula(right)]
        return [{"->": "implies", "<->": "iff"}.get(op, op), *map(self.formula, (left, right))]

    def formula(self, node):
        if node[0] == "lit" and isinstance(node[1], bool):
            return ["const", node[1]]
        return ["cmp", "==", node, ["lit", True]] if node[0] in self.terms else node

    def term(self, node):
        require(node[0] in self.terms)
        return node

    def operand(self):
        if self.sees(*PREFIXES):
            return [self.tokens.pop()[0], self.formula(self.expression(self.binding["prefix"]))]
        if self.skip("("):
            return self.closed(self.expression(0))
        if self.skip("on"):
            self.take("(")
            return ["on", self.closed(self.lifeline())]
        if self.skip("defined"):
            self.take("(")
            return ["defined", self.closed(self.term(self.expression(0)))]
        if self.skip("@"):
            where = self.lifeline()
            if self.take("(", ".") == "(":
                return ["at", where, self.closed(self.formula(self.expression(0)))]
            return ["remote_event", where] if self.skip("event") else ["remote", where, self.path()]
        if self.skip("event"):
            return ["event"]
        return ["var", self.path()] if self.sees("NAME", "BACKTICKED") else ["lit", self.literal()]

    def closed(self, inner):
        self.take(")")
        return inner

    def lifeline(self):
        name = self.string(self.take("STRING")) if self.sees("STRING") else self.take("NAME")
        require(name)
        return name

    def path(self):
        segments = [self.take("NAME", "BACKTICKED")]
        while self.skip("."):
            segments.append(self.field())
        path = ".".join(self.string(one) if one[0] == "`" else one for one in segments)
        require(path.count(".") <= DEEPEST)
        return path

    def field(self):
        spelling = self.take("NAME", "BACKTICKED", *RESERVED)
        require(spelling[0] == "`" or re.fullmatch(self.name, spelling))
        return spelling

    def literal(self):
        if self.skip("["):
            members = []
            while not self.skip("]"):
                members.append(self.literal())
                require(self.skip(",") or self.sees("]"))
            return members
        if self.sees(*CONSTANTS):
            return CONSTANTS[self.tokens.pop()[0]]
        if self.sees("STRING"):
            return self.string(self.take("STRING"))
        is_negative, number = self.skip("-"), self.amount(self.take("NUMBER"))
        _, digits, exponent = number.as_tuple()
        lowest = exponent + len(digits) - len("".join(map(str, digits)).rstrip("0"))
        require(not number or (number.adjusted() < 1000 and lowest >= -1000))
        return number.copy_negate() if is_negative else number

    def amount(self, spelling):
        return Decimal(spelling)

    def string(self, spelling):
        if spelling[0] == "r":
            return spelling[2:-1]
        return re.sub(r"(?:\\u[0-9a-fA-F]{4})+|\\.", lambda m: self.escape(m[0]), spelling[1:-1])

    def escape(self, spelling):
        if spelling[1] in "'`":
            return spelling[1]
        try:
            return json.loads(f'"{spelling}"')
        except ValueError:
            raise Rejected from None

    def pattern(self, text):
        require("\b" not in text)
        try:
            return re.compile(text).pattern
        except re.error:
            raise Rejected from None
