"""The trees that Lark gives, and the parts of them that mean the same in every file."""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from lark import Token

from hitherto_spec import limits
from hitherto_spec.errors import GuardError, HithertoError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Type
from hitherto_spec.guards.tokens import error_at, unquote
from hitherto_spec.regexes.matching import Regex
from hitherto_spec.values import ARITHMETIC, Number, Value, canonical_number, read_number

_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}


class ParseTree(Protocol):
    data: str  # the rule's name in grammar.lark
    children: list[Any]  # its tokens and subtrees


def too_deep(token: Token) -> GuardError:
    return error_at(token, f"nesting is deeper than the limit of {limits.NESTING}")


def first_token(node: ParseTree | Token) -> Token:
    while not isinstance(node, Token):
        node = node.children[0]
    return node


@contextmanager
def blaming(node: ParseTree | Token) -> Iterator[None]:
    try:
        yield
    except HithertoError as error:
        token = first_token(node)
        raise GuardError._from(error, None, token.line, token.column) from None


def read_value(tree: ParseTree) -> Value:
    if tree.data == "list":
        return [read_value(member) for member in tree.children[1:]]
    token = tree.children[-1]
    if token.type == "STRING":
        return unquote(token)
    if token.type == "CONSTANT":
        return _CONSTANTS[token.lower()]
    return read_seconds(tree)


def read_seconds(tree: ParseTree) -> Number:
    """A number, or a duration as its number of seconds."""
    text = "".join(tree.children)
    digits = text.rstrip("dhms")
    with blaming(tree):
        number = read_number(digits)
        if digits == text:
            return number
        seconds: Any = ARITHMETIC["*"](number, syntax.UNITS[text[len(digits) :]] / 1000)
        return canonical_number(seconds)


def is_literal(tree: ParseTree) -> bool:
    return tree.data == "scalar" or (
        tree.data == "list" and all(map(is_literal, tree.children[1:]))
    )


def read_path(segments: list[Token]) -> str:
    path = ".".join(map(unquote, segments))
    if path.count(".") > limits.NESTING:
        raise too_deep(segments[0])
    return path


def read_type(nodes: list[Any]) -> Type:
    if not isinstance(nodes[0], Token):
        return Type("choice", tuple(syntax.Literal(read_value(node)) for node in nodes))
    if nodes[0] not in syntax.TYPE_NAMES:
        hint = 'use bool, int, number, str, any, or literals such as "a" | "b"'
        raise error_at(nodes[0], f"unknown type `{nodes[0]}`", hint)
    return Type(str(nodes[0]))


def read_pattern(node: ParseTree) -> str:
    token = first_token(node)
    if node.data != "scalar" or token.type != "STRING":
        raise error_at(token, "`matches` needs a quoted regex on its right")
    pattern = unquote(token)
    if "\b" in pattern:
        hint = f"for a word boundary, use a raw string: r{token}"
        raise error_at(token, "in a plain string, `\\b` is a backspace", hint)
    try:
        compile_pattern(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise error_at(token, f"this regex is not valid: {error}") from None
    return pattern


@functools.lru_cache(maxsize=512)
def compile_pattern(pattern: str, flags: int = 0) -> Regex:
    return Regex(pattern, flags)
