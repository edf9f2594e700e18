"""The plain parser of formulas, with collections and time. It is correct, as that one is."""

import re
from decimal import Decimal
from types import MappingProxyType

from tests.conformance.plain_parser import TERMS, PlainParser, require

NEW_TERMS = ("index", "list", "if", "len", "instant", "now", "sum", "bound")
WINDOWS = {"once": "once_within", "historically": "historically_within", "since": "since_within"}
ELSEWHERE = ("prev", "seen", "at", *WINDOWS, *WINDOWS.values())
ABOVE_CONDITIONALS = 0.5


class Path(list):
    """A variable whose first segment is not in backticks, so that a loop may bind it."""


def fields(term, keys):
    for key in keys:
        term = ["index", term, ["lit", key]]
    return term


class PlainPolicyParser(PlainParser):
    features = (*PlainParser.features, "collections", "time")
    terms = (*TERMS, *NEW_TERMS)
    units = MappingProxyType({"ms": Decimal("0.001"), "s": 1, "m": 60, "h": 3600, "d": 86400})
    number = PlainParser.number.replace("(?!", "(?:ms|[smhd])?(?!")
    elsewhere = ELSEWHERE

    def __init__(self):
        self.windows = []  # of each `since` whose right side is being read

    def skips_word(self, word):
        return self.tokens[-1] == ("NAME", word) and bool(self.tokens.pop())

    def window(self):
        is_there = len(self.tokens) > 1 and self.tokens[-2][0] == "NUMBER"
        return [self.amount(self.take("NUMBER"))] if is_there and self.skips_word("within") else []

    def amount(self, spelling):
        digits, unit = re.fullmatch(r"(.*\d)([a-z]*)", spelling).groups()
        return Decimal(digits) * self.units[unit] if unit else Decimal(digits)

    def take(self, *kinds):
        spelling = super().take(*kinds)
        if kinds == ("since",):
            self.windows.append(self.window())
        return spelling

    def join(self, op, left, right):
        node = super().join(op, left, right)
        window = self.windows.pop() if op == "since" else []
        return [WINDOWS[op], *window, *node[1:]] if window else node

    def expression(self, above):
        left = super().expression(above)
        if above or not self.skips_word("if"):
            return left
        condition = self.formula(self.expression(ABOVE_CONDITIONALS))
        require(self.skips_word("else"))
        return self.conditional(condition, self.term(left), self.term(self.expression(0)))

    def conditional(self, condition, then, otherwise):
        return ["if", condition, then, otherwise]

    def operand(self):
        if self.sees("once", "historically"):
            word, window = self.tokens.pop()[0], self.window()
            body = self.formula(self.expression(self.binding["prefix"]))
            return [WINDOWS[word], *window, body] if window else [word, body]
        kind = self.tokens[-1][0]
        if kind == "NAME" and self.tokens[-2][0] == "(":
            return self.indexed(self.call(self.take("NAME")))
        if self.skip("["):
            return self.indexed(self.listed(self.items(may_trail=True)))
        node = super().operand()
        if kind in ("(", "NAME", "BACKTICKED") or node[0] in ("remote", "remote_event"):
            return self.indexed(Path(node) if kind == "NAME" else node)
        return node

    def items(self, *, may_trail):
        items = []
        while not (may_trail and self.skip("]")):
            items.append(self.term(self.expression(0)))
            if self.take(",", "]") == "]":
                break
        return items

    def listed(self, items):
        is_literal = all(item[0] == "lit" for item in items)
        return ["lit", [item[1] for item in items]] if is_literal else ["list", *items]

    def indexed(self, node):
        while self.sees("[", "."):
            if self.take("[", ".") == "[":
                node = self.index(self.term(node), self.items(may_trail=False))
            else:
                name = self.field()
                node = fields(
                    self.term(node), (self.string(name) if "`" in name else name).split(".")
                )
        return node

    def index(self, whole, keys):
        return ["index", whole, keys[0] if len(keys) == 1 else self.listed(keys)]

    def call(self, name):
        self.take("(")
        if name == "now":
            return self.closed(["now"])
        body = self.expression(0)
        if name in ("len", "instant"):
            return self.closed([name, self.term(body)])
        require(name in ("all", "any", "sum") and self.skips_word("for"))
        return self.closed(self.loops(name, (self.term if name == "sum" else self.formula)(body)))

    def loops(self, word, body):
        names = [self.take("NAME")]
        if self.skip(","):
            names.append(self.take("NAME"))
        require(len(set(names)) == len(names) and self.skip("in"))
        over, condition = self.term(self.expression(self.binding["=="])), ["const", True]
        if self.skips_word("if"):
            condition = self.formula(self.expression(ABOVE_CONDITIONALS))
        return self.loop(
            word, names, over, condition, self.loops(word, body) if self.skips_word("for") else body
        )

    def loop(self, word, names, over, condition, body):
        return [word, names, over, self.bind(condition, names), self.bind(body, names)]

    def bind(self, node, names, is_here=True):
        if isinstance(node, Path):
            first, *keys = node[1].split(".")
            require(is_here or first not in names)
            return fields(["bound", first], keys) if first in names else node
        start = 2 if node[0] in ("lit", "all", "any", "sum") else 1
        is_here &= node[0] not in self.elsewhere
        inner = [self.bind(p, names, is_here) if isinstance(p, list) else p for p in node[start:]]
        return [*node[:start], *inner]
