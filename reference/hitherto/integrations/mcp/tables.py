"""A TOML file's tables, converted to msgspec types, with errors that say where.

tomllib parses, and msgspec checks each value against its field's type. A type's `description` is
what an error says the value must be. Neither library knows places, so `_places` finds a key's line
and column from the text, and only when there is an error to report.
"""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta

from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, did_you_mean, encoding_of

S = TypeVar("S", bound=msgspec.Struct)
Path: TypeAlias = tuple[str, ...]

FILE_BYTES = 1 << 20

_TOKEN = re.compile(
    r'''\#[^\n]*|"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|[\w-]+|\n|\S''',
    re.DOTALL,
)

_Word = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
Text = Annotated[
    str, Meta(pattern=r"\A[^\x00]+\Z", description="a string that is not empty, and holds no NUL")
]
Setting = Annotated[_Word, Meta(description="a string that holds no NUL")]
Texts = Annotated[_Word | tuple[_Word, ...], Meta(description="a string, or a list of strings")]
Words = Annotated[tuple[_Word, ...], Meta(min_length=1, description="a list of words")]
Flag = Annotated[bool, Meta(description="true or false")]
Integer = Annotated[int, Meta(description="a whole number")]
Count = Annotated[int, Meta(ge=1, description="a whole number, 1 or more")]
Seconds = Annotated[
    float, Meta(gt=0, lt=1e8, description="a number of seconds, above 0 and below 1e8")
]
Subtable = Annotated[dict[str, Any] | None, Meta(description="a table")]


class Table:
    def __init__(self, data: dict[str, Any], path: Path, file: str, text: str) -> None:
        self.data = data
        self.path = path
        self.file = file
        self._text = text

    def error(self, key: str | None, message: str, hint: str = "") -> HithertoError:
        """At `key`, or else at the nearest table that is written out."""
        path, places = self.path if key is None else (*self.path, key), _places(self._text)
        start = next((places[path[:n]] for n in range(len(path), 0, -1) if path[:n] in places), 0)
        line = self._text.count("\n", 0, start) + 1
        column = start - self._text.rfind("\n", 0, start)
        return HithertoError(message, hint=hint, file=self.file, line=line, column=column)

    @contextmanager
    def locating(self, key: str) -> Iterator[None]:
        try:
            yield
        except HithertoError as error:
            if error.line is not None:
                raise
            message = f"{error.file}: {error.message}" if error.file else error.message
            raise self.error(key, message, error.hint) from None

    def convert(self, shape: type[S]) -> S:
        """The whole table. A field with no default needs an example, for the error's hint."""
        fields = {field.encode_name: field for field in msgspec.structs.fields(shape)}
        for key in self.data:
            if key not in fields:
                where = f" in [{clip('.'.join(self.path))}]" if self.path else ""
                hint = did_you_mean(key, fields, f"the keys here are {', '.join(fields)}")
                raise self.error(key, f"unknown key `{clip(key)}`{where}", hint)
        for key, field in fields.items():
            if field.required:
                self.need(key, _meta(field.type, "examples")[0])
        return shape(**{fields[key].name: self.get(key, fields[key].type) for key in self.data})

    def get(self, key: str, type_: Any, default: Any = None) -> Any:
        """One at a time, since msgspec's own errors give a key only within their text."""
        if key not in self.data:
            return default
        try:
            return msgspec.convert(self.data[key], type_)
        except msgspec.ValidationError:
            raise self._mistyped(key, type_) from None

    def _mistyped(self, key: str, type_: Any) -> HithertoError:
        bare = get_args(type_)[0] if get_origin(type_) is Annotated else type_
        if get_origin(bare) is Literal:
            given, choices = str(self.data[key]), get_args(bare)
            hint = did_you_mean(given, choices, f"it is one of {', '.join(choices)}")
            return self.error(key, f"`{key}` cannot be `{clip(given)}`", hint)
        hint = (_meta(type_, "extra") or {}).get("hint", "")
        return self.error(key, f"`{clip(key)}` must be {_meta(type_, 'description')}", hint)

    def forbid(self, why: str, *keys: str) -> None:
        for key in keys:
            if key in self.data:
                raise self.error(key, f"`{key}` {why}")

    def need(self, key: str, example: str) -> None:
        if key not in self.data:
            owner = f"[{clip('.'.join(self.path))}]" if self.path else "the file"
            raise self.error(None, f"{owner} has no `{key}`", f"add `{key} = {example}`")

    def path_at(self, key: str, given: str) -> str:
        """Clients start the proxy anywhere, so a path is relative to the file."""
        if re.match(r"\w[\w+]+://", given):
            raise self.error(key, f"`{key}` is a path, not an address")
        return os.path.join(os.path.dirname(self.file), os.path.expanduser(given))

    def table(self, key: str) -> "Table":
        return Table(self.get(key, Subtable, {}), (*self.path, key), self.file, self._text)


def listed(texts: Texts) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else texts


def _meta(type_: Any, name: str) -> Any:
    return next((found for meta in get_args(type_)[1:] if (found := getattr(meta, name))), None)


def read(file: str) -> Table:
    try:
        with open(file, "rb") as stream:
            data = stream.read(FILE_BYTES + 1)
    except OSError as error:
        hint = "`hitherto mcp --init` drafts one"
        raise HithertoError(f"cannot read it: {error.strerror}", hint=hint, file=file) from None
    if len(data) > FILE_BYTES:
        raise HithertoError(f"the file is larger than {FILE_BYTES >> 20} MiB", file=file)
    try:
        text = re.sub(r"\r\n?", "\n", data.decode(encoding_of(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise HithertoError(
            f"the text is not {error.encoding}", hint="save it as UTF-8", file=file, line=line
        ) from None
    try:
        return Table(tomllib.loads(text), (), file, text)
    except (ValueError, RecursionError) as error:
        why, *place = re.split(r" \(at line (\d+), column (\d+)\)$", str(error))
        line, column = map(int, place[:2] or (text.count("\n") + 1, 1))
        message = f"this is not TOML: {clip(why, 200)}"
        raise HithertoError(message, file=file, line=line, column=column) from None


def _places(text: str) -> dict[Path, int]:
    """Where each key of valid TOML is first written, which tomllib does not say."""
    places: dict[Path, int] = {}
    table: Path = ()
    key: Path = ()
    brackets: list[tuple[str, Path]] = []
    naming, heading = True, False
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token == "\n" and not brackets:
            key, naming, heading = table, True, False
        elif token[0] in "#\n.":
            pass
        elif token == "[" and naming:
            key, heading = (), True
        elif token == "]" and heading:
            table = key
        elif token in "[{":
            brackets.append((token, key))
            naming = token == "{"
        elif token in "]}":
            key, naming = brackets.pop()[1], False
        elif token == "," and brackets:
            key, naming = brackets[-1][1], brackets[-1][0] == "{"
        elif token == "=":
            naming = False
        elif naming:
            key = (*key, *(tomllib.loads(f"{token} = 0") if token[0] in "\"'" else [token]))
            places.setdefault(key, found.start())
    return places
