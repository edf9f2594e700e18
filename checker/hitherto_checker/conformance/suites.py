"""Cases, and the files that hold them (spec/conformance.md, C10)."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

import hitherto_spec
from hitherto_checker.conformance import answers, features, questions
from hitherto_checker.conformance.questions import Message
from hitherto_checker.conformance.scripts import SCRIPTS
from hitherto_checker.readers import json_text
from hitherto_checker.readers.source import open_source
from hitherto_spec import exact_json, limits
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.guards.parser import parse_formula
from hitherto_spec.guards.printer import show_formula
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip, did_you_mean

VERSION = 1
BUILT_IN = Path(hitherto_spec.__file__).with_name("suites")

_LONGEST_TEXT = 2 * limits.GUARD_FILE_BYTES
_HEADING = ("name", "description", "rules", "op")
_BODY = {
    "verdicts": ("text", *questions.DECLARED, "formula", "trace", "verdicts"),
    "parse": ("text", "formula"),
    "parse_file": ("text", "file"),
    "settle": ("steps",),
    **{op: (*script.keys, "outcomes") for op, script in SCRIPTS.items()},
}


@dataclass(frozen=True)
class Case:
    """`question` is a request without its `id`, and `expected` the right answer."""

    name: str  # topic/name
    description: str
    rules: list[str]
    question: dict[str, Any] = field(repr=False)
    expected: Any = field(repr=False)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def features(self) -> frozenset[str]:
        return features.needed(self.question)


def cases(*suites: str | os.PathLike[str], only: Iterable[str] | str = ()) -> list[Case]:
    """The cases of these files or folders, or else of the built-in suites.

    `only` picks by rule, by topic or by name.
    """
    found = [case for suite in suites or [BUILT_IN] for case in _load_all(os.fspath(suite))]
    wanted = [only] if isinstance(only, str) else list(only)
    known = {label for case in found for label in _labels(case)}
    for label in wanted:
        if label.casefold() not in map(str.casefold, known):
            message = f"no case has the rule, topic or name `{clip(label)}`"
            raise HithertoError(message, hint=did_you_mean(label, known))
    folded = set(map(str.casefold, wanted))
    return [c for c in found if not wanted or not folded.isdisjoint(map(str.casefold, _labels(c)))]


def _labels(case: Case) -> list[str]:
    return [case.name, *case.name.split("/", 1), *case.rules]


def _load_all(path: str) -> list[Case]:
    if not os.path.isdir(path):
        return _load(path)
    files = sorted(p for p in Path(path).iterdir() if p.suffix.lower() == ".json")
    if not files:
        raise HithertoError("this folder has no .json file", file=path)
    return [case for file in files for case in _load(str(file))]


def _load(path: str) -> list[Case]:
    with open_source(path, lambda _: None, "suite") as source:
        match list(json_text.document_values(source)):
            case [{"version": int(version)}] if version > VERSION:
                message = f"the suite has version {version}, and this Hitherto knows {VERSION}"
                raise HithertoError(message, hint="upgrade Hitherto", file=source.name)
            case [{"version": 1, "cases": [_, *_] as listed}]:
                pass
            case _:
                message = 'a suite is one object, with `"version": 1` and one or more `cases`'
                raise HithertoError(message, file=source.name, line=1)
    loaded: dict[str, Case] = {}
    for data in listed:
        try:
            case = _case(Path(path).stem, data)
            if loaded.setdefault(case.name, case) is not case:
                raise BadValue(f"two cases are named `{clip(data['name'])}`")
        except HithertoError as error:
            line = getattr(data, "line", None)
            raise HithertoError(error.message, hint=error.hint, file=path, line=line) from None
    return list(loaded.values())


def _case(topic: str, placed: object) -> Case:
    try:
        data = exact_json.loads(questions.encode(placed))  # plain dicts, as the value rules need
    except RecursionError:
        raise BadValue("the case is nested too deeply") from None
    match data:
        case {
            "name": str(name),
            "description": str(about),
            "rules": list(rules),
            "op": str(op),
        } if all(isinstance(rule, str) for rule in rules):
            pass
        case _:
            raise BadValue(
                "a case is an object with a `name`, a `description`, `rules` and an `op`"
            )
    if op not in _BODY:
        raise BadValue(f"there is no op `{clip(op)}`", hint=did_you_mean(op, _BODY))
    questions.refuse_unknown(data, _HEADING + _BODY[op])
    body = _from_steps(data.get("steps")) if op == "settle" else dict(data)
    if op in SCRIPTS:
        body = {**SCRIPTS[op].defaults, **body}
    if op in ("parse", "parse_file") and isinstance(body.get("text"), list):
        body["text"] = _joined(body["text"])
    keys = (*questions.DECLARED, *questions.OPS[op][0])
    question = {"op": op, **{key: body[key] for key in keys if key in body}}
    questions.check(question, strict=True)
    try:
        expected = answers.read(question, body)
    except BadValue as error:
        raise BadValue(f"the case's answer is wrong: {error.message}") from None
    if op == "settle":
        _refuse_unknown_fields(body["actions"])
    for outcome in body["outcomes"] if op in SCRIPTS else ():
        questions.refuse_unknown(outcome, SCRIPTS[op].outcome.__struct_fields__)
    if op == "verdicts" and "text" in body:
        _check_text(body["text"], question)
    return Case(f"{topic}/{name}", about, rules, question, expected)


def _from_steps(steps: Any) -> Message:
    keys = {"command", "actions"}
    if not isinstance(steps, list) or not all(
        isinstance(s, dict) and set(s) == keys for s in steps
    ):
        raise BadValue("`steps` is a list of objects, each with a `command` and its `actions`")
    return {"commands": [s["command"] for s in steps], "actions": [s["actions"] for s in steps]}


def _refuse_unknown_fields(steps: list[list[Message]]) -> None:
    for data in (action for step in steps for action in step):
        action = msgspec.convert(data, m.Action)
        questions.refuse_unknown(data, ("do", *action.__struct_fields__))


def _check_text(text: object, question: Message) -> None:
    formula, within = questions.formula_of(question)
    if not isinstance(text, str) or parse_formula(text, within=within) != formula:
        shown = clip(show_formula(formula, within), 200)
        raise BadValue("`text` is not the `formula`", hint=f"that is `{shown}`")


def _joined(pieces: list[Any]) -> str:
    texts, size = [], 0
    for piece in pieces:
        match [piece, 1] if isinstance(piece, str) else piece:
            case [str(text), int(times)] if times >= 0:
                if (size := size + max(len(text), 1) * times) > _LONGEST_TEXT:
                    raise BadValue(f"`text` is longer than {_LONGEST_TEXT:,} characters")
                texts.append(text * times)
            case _:
                raise BadValue("a piece of `text` is a string, or [string, times]")
    return "".join(texts)


def as_suite(saved: Iterable[Case]) -> str:
    """The text of a file that `cases` reads back, with an event or a step a line."""
    listed = ",\n".join(_case_text(case) for case in saved)
    return f'{{\n  "version": {VERSION},\n  "cases": [\n{listed}\n  ]\n}}\n'


def _case_text(case: Case) -> str:
    question, op = case.question, case.question["op"]
    heading = (case.name.split("/", 1)[-1], case.description, case.rules, op)
    data: Message = dict(zip(_HEADING, heading, strict=True))
    if op == "settle":
        steps = zip(question["commands"], case.expected, strict=True)
        data["steps"] = [{"command": command, "actions": actions} for command, actions in steps]
    else:
        if op == "verdicts":
            data["text"] = show_formula(*questions.formula_of(question))
        data |= {**question, questions.OPS[op][1]: case.expected}
    members = []
    for key, value in data.items():
        text = questions.encode(value)
        if key in ("trace", "steps", "outcomes", *questions.DECLARED):
            text = (
                "["
                + ",".join(f"\n        {questions.encode(item)}" for item in value)
                + "\n      ]"
            )
        members.append(f'      "{key}": {text}')
    return "    {\n" + ",\n".join(members) + "\n    }"
