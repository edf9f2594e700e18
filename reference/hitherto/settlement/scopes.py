"""Scopes as users write them, and the templates that make them from a call's arguments."""

import inspect
import json
import re
import string
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, get_origin

from hitherto.settlement import spelling
from hitherto.settlement.arguments import Copied
from hitherto.settlement.errors import Misuse
from hitherto.settlement.spelling import segment
from hitherto_spec import limits
from hitherto_spec.settlement.messages import Scope
from hitherto_spec.text import clip, did_you_mean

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
            scope = tuple([fill(args) for fill in self._fillers])
        except spelling.Several as error:
            many = next(f[0] for f in self._fields if spelling.is_several(_value(f, args)))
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
                spelling.holds_several(kind)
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

    def __call__(self, args: Mapping[str, Any]) -> tuple[Scope, ...]:
        own = args.fresh() if type(args) is Copied else args
        given = {name: own[name] for name in self.names}
        if self.by_name:
            found = parse_all(self.function(**given))
        else:
            bound = inspect.BoundArguments(self._signature, given)
            found = parse_all(self.function(*bound.args, **bound.kwargs))
        for name in self.names:
            if type(args[name]) not in (str, int):
                return spelling.with_common_spellings(found, [args[n] for n in self.names])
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


def _filler(pieces: list[_Piece]) -> Callable[[Mapping[str, Any]], str]:
    if not (fields := _fields(pieces)):
        text = "".join(map(str, pieces))
        return lambda args: text
    if pieces == [(name := _parameter(fields[0]), "", None)]:
        return lambda args: segment(args[name])
    return lambda args: _fill(pieces, args)


def _fill(pieces: list[_Piece], args: Mapping[str, Any], *, in_utc: bool = False) -> str:
    return "".join(
        p if isinstance(p, str) else spelling.formatted(_value(p, args), *p[1:], in_utc=in_utc)
        for p in pieces
    )
