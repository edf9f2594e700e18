"""Scopes as users write them, and the templates that make them from a call's arguments.

A scope is a tuple of segments, and two conflict when one is a prefix of the other. So equal values
must give one segment, or their conflicts would go unseen: `segment` spells each value one way.
"""

import dataclasses
import datetime
import decimal
import enum
import inspect
import json
import math
import numbers
import operator
import re
import string
from collections import UserString
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias, get_origin

from hitherto.settlement.errors import Misuse
from hitherto.values import data
from hitherto_spec import limits
from hitherto_spec.settlement.messages import Scope
from hitherto_spec.text import clip, did_you_mean

_BITS = 4096  # of a numerator or a denominator, so no exact decimal has more digits than this
_ORDINARY = 1 << 64
_BYTES = (bytes, bytearray, memoryview)
_MAY_VARY = re.compile(r"True|False|\d[.:]\d|\d[eE][+-]\d|-0|bytearray")
_FRACTIONAL_FORMAT = re.compile(r"\.\d|[eEfFgG%]$")


class Several(Misuse):
    """A collection was given where one resource is named."""


def segment(value: Any) -> str:
    kind: Any = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is int and -_ORDINARY < value < _ORDINARY:
        return str(value)
    if isinstance(value, enum.Enum):
        return _within(value.value) if is_several(value.value) else segment(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if is_several(value):
        raise Several(
            f"a {kind.__name__} cannot be one segment of a scope",
            hint='give a scope for each item, as in `lambda ids: [("item", id) for id in ids]`',
        )
    if (text := _common_text(value)) is not None:
        return text
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        # Its text is its address, so two calls on one resource would never be seen to conflict.
        raise Misuse(
            f"a {kind.__name__} cannot be part of a scope", hint="use a field that names it"
        )
    return _respelt(str(value), _spellings([value]))


def formatted(value: Any, form: str, conversion: str | None, *, in_utc: bool) -> str:
    """As a template's `{value!conversion:form}`."""
    if not (form or conversion) or is_several(value):
        return segment(value)
    if conversion is not None:
        text = segment(value)
        if _common_text(value) is None:
            text = {"s": str, "r": repr, "a": ascii}[conversion](value)
        return format(text, form)
    if (number := _number(value)) is not None:
        if isinstance(number, Fraction):
            whole = number.denominator == 1 and not _FRACTIONAL_FORMAT.search(form)
            return format(number.numerator if whole else _float(number) or _decimal(number), form)
        return format(number, form)
    return format(_in_utc(value) if in_utc else value, form)


def with_common_spellings(scopes: tuple[Scope, ...], args: Iterable[Any]) -> tuple[Scope, ...]:
    """A function that gave `f"item/{7.0}"` claims `item/7` too, as a template would."""
    if not any(_MAY_VARY.search(part) for scope in scopes for part in scope):
        return scopes
    spellings = _spellings(args)
    others = (tuple(_respelt(part, spellings) for part in scope) for scope in scopes)
    return tuple(dict.fromkeys((*scopes, *others)))


def is_several(value: object) -> bool:
    return holds_several(type(value))


def holds_several(kind: type) -> bool:
    texts = (str, UserString, enum.Enum, *_BYTES)
    return issubclass(kind, Collection | Iterator) and not issubclass(kind, texts)


def _common_text(value: Any) -> str | None:
    """For the kinds of value whose own text differs between equal ones."""
    if (number := _number(value)) is not None:
        return _number_text(number)
    if isinstance(value, _BYTES):
        return repr(bytes(value))
    if isinstance(value, datetime.datetime | datetime.time):
        return str(_in_utc(value))
    if (fields := _shown_fields(value)) is not None:
        inside = ", ".join(f"{name}={_within(part)}" for name, part in fields)
        return f"{type(value).__qualname__}({inside})"
    return None


def _number(value: Any) -> Fraction | float | complex | None:
    """Exact. A float is infinite or undefined, and a complex is not real."""
    if isinstance(value, Decimal):
        if not value.is_finite():
            return math.nan if value.is_nan() else float(value)
        try:  # its ratio could take any time and room, so its digits and exponent go first
            value = _exactly().normalize(value)
        except decimal.DecimalException:
            raise _too_long() from None
        exact = Fraction(value)
    elif isinstance(value, numbers.Rational):
        exact = Fraction(int(value.numerator), int(value.denominator))
    elif isinstance(value, numbers.Real):
        if not math.isfinite(value):
            return float(value)
        exact = Fraction(*getattr(value, "as_integer_ratio", float(value).as_integer_ratio)())
    elif isinstance(value, numbers.Complex):
        return complex(value) + 0j if value.imag else _number(value.real)  # the sum has no -0.0
    elif hasattr(type(value), "__index__"):
        exact = Fraction(operator.index(value))
    elif getattr(getattr(value, "dtype", None), "kind", None) == "b":  # NumPy's bool
        exact = Fraction(bool(value))
    else:
        return None
    if max(exact.numerator.bit_length(), exact.denominator.bit_length()) > _BITS:
        raise _too_long()
    return exact


def _number_text(number: Fraction | float | complex) -> str:
    if not isinstance(number, Fraction) or number.denominator == 1:
        return str(number)
    if (near := _float(number)) is not None:
        return format(Decimal(repr(near)), "f")
    written = _decimal(number)
    return format(written, "f") if written == number else str(number)


def _float(number: Fraction) -> float | None:
    return near if abs(number) < 1e308 and (near := float(number)) == number else None


def _decimal(number: Fraction) -> Decimal:
    """Exact if it can be."""
    return decimal.Context(prec=_BITS, traps=[]).divide(number.numerator, number.denominator)


def _exactly() -> decimal.Context:
    return decimal.Context(prec=_BITS, Emin=-_BITS, Emax=_BITS, traps=[decimal.Inexact])


def _too_long() -> Misuse:
    return Misuse("a number of over 1,200 digits cannot be part of a scope")


def _in_utc(value: Any) -> Any:
    if not isinstance(value, datetime.datetime | datetime.time) or value.utcoffset() is None:
        return value
    if isinstance(value, datetime.time):
        return _in_utc(datetime.datetime.combine(datetime.date(2000, 1, 2), value)).timetz()
    try:
        return value.astimezone(datetime.UTC)
    except OverflowError:
        raise Misuse(f"{value} has no date in UTC, so it cannot be part of a scope") from None


def _shown_fields(value: Any) -> list[tuple[str, Any]] | None:
    """Those of a record, unless its class has chosen its own text."""
    kind = type(value)
    if (fields := data.fields_of(value)) is None:
        return None
    if _is_written_by_hand(kind.__str__) or _is_written_by_hand(kind.__repr__):
        return None
    if dataclasses.is_dataclass(value):
        hidden = {f.name for f in dataclasses.fields(value) if not (f.repr and f.compare)}
    else:
        hidden = {n for n, f in getattr(kind, "model_fields", {}).items() if not f.repr}
    return [(name, part) for name, part in fields.items() if name not in hidden]


def _is_written_by_hand(method: Any) -> bool:
    """One that `dataclass` generates is compiled outside any class."""
    if (code := getattr(inspect.unwrap(method), "__code__", None)) is None:
        return False
    generated = code.co_qualname in ("__repr__", "__create_fn__.<locals>.__repr__")
    return not generated and not method.__module__.startswith("pydantic.")


def _within(value: Any) -> str:
    """Inside a record, a collection is part of one name."""
    if isinstance(value, Mapping):
        parts = sorted(f"{_within(key)}: {_within(item)}" for key, item in value.items())
    elif isinstance(value, Set):
        parts = sorted(map(_within, value))
    elif isinstance(value, Collection) and is_several(value):
        parts = list(map(_within, value))
    else:
        return repr(segment(value)) if isinstance(value, str) else segment(value)
    return f"[{', '.join(parts)}]"


def _spellings(values: Iterable[Any]) -> dict[str, str]:
    """What Python prints for the numbers, times and bytes in these, where a segment differs."""
    found: dict[str, str] = {}
    for part in data.within(values):
        if isinstance(part, numbers.Number | datetime.datetime | datetime.time | bytearray):
            try:
                common = segment(part)
            except Misuse:  # it may be no part of the scope
                continue
            found |= {text: common for text in (str(part), repr(part)) if text != common}
    return found


def _respelt(text: str, spellings: dict[str, str]) -> str:
    if text in spellings:
        return spellings[text]
    present = sorted((own for own in spellings if own in text), key=len, reverse=True)
    if not present:
        return text
    whole = rf"(?<![\d.])(?:{'|'.join(map(re.escape, present))})(?!\d)"
    return re.sub(whole, lambda match: spellings[match[0]], text)


ScopeLike: TypeAlias = str | tuple[object, ...]
Scopes: TypeAlias = ScopeLike | Iterable[ScopeLike]
_Field: TypeAlias = tuple[str, str, str | None]  # its name, format and conversion
_Piece: TypeAlias = str | _Field

_FORMATTER = string.Formatter()


def parse(scope: ScopeLike) -> Scope:
    if isinstance(scope, str):
        segments = tuple(filter(None, scope.split("/")))
        _refuse_wildcards(scope, segments)
    elif isinstance(scope, tuple):
        segments = tuple(map(segment, scope))
    else:
        raise Misuse(f"a scope is a string or a tuple of segments, not a {type(scope).__name__}")
    if len(segments) > limits.SCOPE_SEGMENTS:
        raise Misuse(f"a scope has more than {limits.SCOPE_SEGMENTS} segments")
    return segments


def parse_all(scopes: Scopes) -> tuple[Scope, ...]:
    """One scope, or several. A tuple is one, unless it starts with a whole scope."""
    if isinstance(scopes, tuple) and scopes:
        first = scopes[0]
        if not (isinstance(first, tuple) or (isinstance(first, str) and "/" in first)):
            return (parse(scopes),)
    elif isinstance(scopes, str) or not isinstance(scopes, Iterable):
        return (parse(scopes),)
    return tuple(map(parse, scopes))  # type: ignore[arg-type]


def show(scope: Scope) -> str:
    plain = all(part and "/" not in part for part in scope)
    return clip("/".join(scope) or "/" if plain else repr(scope))


def _refuse_wildcards(text: str, segments: Iterable[object]) -> None:
    if "*" in text and any(part in ("*", "**") for part in segments):
        raise Misuse(
            f"the scope `{clip(text)}` has a wildcard, and would match only a literal star",
            hint="a scope already covers all below it; for a real star, give a tuple of segments",
        )


def maker(
    spec: ScopeLike | Callable[..., Scopes], signature: inspect.Signature
) -> "Template | Computed":
    """A function from a tool's arguments, by name, to the scopes that `spec` gives."""
    if callable(spec):
        return Computed(spec, signature)
    if isinstance(spec, str):
        segments = _split(spec)
        _refuse_wildcards(spec, (pieces[0] for pieces in segments if len(pieces) == 1))
    elif isinstance(spec, tuple):
        segments = [_pieces(segment(part)) for part in spec]
    else:
        raise Misuse(
            f"a tool's scope is a string, a tuple or a function, not a {type(spec).__name__}",
            hint="give several scopes as separate arguments",
        )
    return Template(segments, signature)


class Template:
    by_name = True

    def __init__(self, segments: list[list[_Piece]], signature: inspect.Signature) -> None:
        self._segments = segments
        self._fields = [field for pieces in segments for field in _fields(pieces)]
        self.names = list(dict.fromkeys(map(_parameter, self._fields)))
        for name in self.names:
            if name not in signature.parameters:
                raise Misuse(
                    f"the scope names `{{{name}}}`, which is not a parameter of the tool",
                    hint=did_you_mean(name, signature.parameters),
                )
        self._fillers = list(map(_filler, segments))
        self._formats = any(form for _, form, _ in self._fields)

    def __call__(self, args: Mapping[str, Any]) -> tuple[Scope, ...]:
        try:
            scope = tuple([f if isinstance(f, str) else f(args) for f in self._fillers])
        except Several as error:
            many = next(f[0] for f in self._fields if is_several(_value(f, args)))
            raise Misuse(error.message, hint=self._function_for(many)) from None
        if not self._formats:
            return (scope,)
        # `{when:%d}` may mean the day where it is, or an instant, so it claims both.
        in_utc = tuple(_fill(pieces, args, in_utc=True) for pieces in self._segments)
        return (scope,) if in_utc == scope else (scope, in_utc)

    def gave_in_version_1(self, scope: Scope, args: Mapping[str, Any]) -> bool:
        """There, a segment was whatever Python printed. Only strings and integers are the same."""

        def pattern(piece: _Piece) -> str:
            same = isinstance(piece, str) or (
                type(_value(piece, args)) in (str, int) and piece[1:] == ("", None)
            )
            return re.escape(_fill([piece], args)) if same else ".*"

        return len(scope) == len(self._segments) and all(
            re.fullmatch("".join(map(pattern, pieces)), part, re.DOTALL)
            for pieces, part in zip(self._segments, scope, strict=True)
        )

    def refuse_collections(self, annotation_of: Callable[[str], Any]) -> None:
        """A tool that is declared to take several is wrong, whatever one call gives it."""
        for name in {field[0] for field in self._fields}.intersection(self.names):
            try:
                annotation = annotation_of(name)
            except (NameError, TypeError, SyntaxError, AttributeError):
                continue  # it is for type checkers only
            if isinstance(kind := get_origin(annotation) or annotation, type) and (
                holds_several(kind)
            ):
                message = f"`{name}` is a {kind.__name__}, which cannot be one segment of a scope"
                raise Misuse(message, hint=self._function_for(name))

    def _function_for(self, many: str) -> str:
        def code(pieces: list[_Piece]) -> str:
            named = [
                p if isinstance(p, str) else ["each" if p[0] == many else p[0]] for p in pieces
            ]
            if len(named) == 1 and not isinstance(named[0], str):
                return named[0][0]
            text = "".join(p if isinstance(p, str) else f"{{{p[0]}}}" for p in named)
            return "f" * bool(_fields(pieces)) + json.dumps(text, ensure_ascii=False)

        one = ", ".join(map(code, self._segments)) + "," * (len(self._segments) == 1)
        function = f"lambda {', '.join(self.names)}: [({one}) for each in {many}]"
        return f"give a scope for each item, with the function `{function}`"


class Computed:
    def __init__(self, function: Callable[..., Scopes], signature: inspect.Signature) -> None:
        self.function, self._signature = function, signature
        own = inspect.signature(function).parameters.values()
        named = [p.name for p in own if p.name in signature.parameters]
        self.by_name = all(
            p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
            and (p.name in named or p.default is not p.empty)
            for p in own
        )
        self.names = named if self.by_name else list(signature.parameters)

    def __call__(self, args: dict[str, Any]) -> tuple[Scope, ...]:
        own = args.copy()  # for a call's own arguments, a deep one
        given = {name: own[name] for name in self.names}
        if self.by_name:
            found = parse_all(self.function(**given))
        else:
            bound = inspect.BoundArguments(self._signature, given)
            found = parse_all(self.function(*bound.args, **bound.kwargs))
        for name in self.names:
            if type(args[name]) not in (str, int):
                return with_common_spellings(found, [args[n] for n in self.names])
        return found


def _pieces(template: str) -> list[_Piece]:
    pieces: list[_Piece] = []
    try:
        for text, field, form, conversion in _FORMATTER.parse(template):
            _FORMATTER.convert_field("", conversion)
            pieces += [text] if text else []
            pieces += [] if field is None else [(field, form or "", conversion)]
    except ValueError as error:
        raise Misuse(f"the scope `{clip(template)}` is no template: {error}") from None
    return pieces


def _split(template: str) -> list[list[_Piece]]:
    """Only the template's own slashes part segments."""
    segments: list[list[_Piece]] = [[]]
    for piece in _pieces(template):
        first, *rest = piece.split("/") if isinstance(piece, str) else [piece]
        segments[-1] += [first] if first else []
        segments += [[text] if text else [] for text in rest]
    return [pieces for pieces in segments if pieces]


def _fields(pieces: list[_Piece]) -> list[_Field]:
    return [piece for piece in pieces if not isinstance(piece, str)]


def _parameter(field: _Field) -> str:
    return re.split(r"[.\[]", field[0])[0]


def _value(field: _Field, args: Mapping[str, Any]) -> Any:
    return _FORMATTER.get_field(field[0], (), args)[0]


def _filler(pieces: list[_Piece]) -> str | Callable[[Mapping[str, Any]], str]:
    if not (fields := _fields(pieces)):
        return "".join(map(str, pieces))
    if pieces == [(name := _parameter(fields[0]), "", None)]:
        return lambda args: segment(args[name])
    return lambda args: _fill(pieces, args)


def _fill(pieces: list[_Piece], args: Mapping[str, Any], *, in_utc: bool = False) -> str:
    return "".join(
        p if isinstance(p, str) else formatted(_value(p, args), *p[1:], in_utc=in_utc)
        for p in pieces
    )
