"""Which runs a command is about: all of them, or those of a conversation (Q16, Q19)."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from hitherto.guards.conversation.names import LIFELINES, VARIABLES
from hitherto_checker.readers.tool_lists import read_tools
from hitherto_checker.solver import spelling
from hitherto_checker.solver.problem import Chat, World
from hitherto_checker.solver.shapes import shape_of
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax, walking
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.text import clip, did_you_mean

Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Scope:
    chat: Chat | None = None
    warnings: tuple[str, ...] = ()

    def world(self, world: World) -> World:
        return replace(world, chat=self.chat)

    @property
    def noun(self) -> str:
        """One of the runs in question, as in "in every run"."""
        return self.noun_where()

    def noun_where(self, *conditions: str) -> str:
        if self.chat is not None and self.chat.tools:
            conditions = ("calls fit the tool list", *conditions)
        noun = "run" if self.chat is None else "conversation of one agent"
        return f"{noun} in which {' and '.join(conditions)}" if conditions else noun


def scope_of(
    sources: Sequence[GuardFile],
    *,
    chat: bool | None = None,
    tools: Path | None = None,
    at: str | None = None,
    files: Sequence[str | None] = (),
) -> Scope:
    """`files` has the name of each source, for messages."""
    if chat is False and tools is not None:
        raise GuardError("a tool list is for conversations", hint="leave out --no-chat or --tools")
    if chat is False or (chat is None and tools is None and not _are_of_a_chat(sources, at)):
        return Scope()
    schemas = {} if tools is None else read_tools(os.fspath(tools))
    scope = Scope(Chat({name: shape_of(schema) for name, schema in schemas.items()}))
    warnings: dict[str, str] = {}  # each cause once, at its first place
    for source, file in zip(sources, files or [None] * len(sources), strict=True):
        _require_chat_lifelines(source, at, file)
        for doubt in _doubts(source, scope, file):
            warnings.setdefault(doubt.message, str(doubt))
    return replace(scope, warnings=tuple(warnings.values()))


def _are_of_a_chat(sources: Sequence[GuardFile], at: str | None) -> bool:
    """A file that reads another variable, or leaves a lifeline out, is for some other system."""
    named = {name for source in sources for name in _lifelines(source, at)}
    read = {name for source in sources for name in _variables(source)}
    is_whole = all(len(source.lifelines) in (0, len(LIFELINES)) for source in sources)
    return bool(named) and named <= {*LIFELINES} and read <= {*VARIABLES} and is_whole


def _lifelines(source: GuardFile, at: str | None) -> list[str]:
    owners = [d.at for d in source.definitions.values()] + [k.at for k in source.kept.values()]
    viewed = [getattr(node, "lifeline", None) for node in walking.walk(*walking.roots(source))]
    return list(dict.fromkeys(filter(None, [at, *source.lifelines, *owners, *viewed])))


def _variables(source: GuardFile) -> list[str]:
    nodes = walking.walk(*walking.roots(source))
    terms = (node.term if isinstance(node, syntax.Remote) else node for node in nodes)
    paths = [*source.variables, *(t.path for t in terms if isinstance(t, syntax.Variable))]
    return list(dict.fromkeys(path.partition(".")[0] for path in paths))


def _require_chat_lifelines(source: GuardFile, at: str | None, file: str | None) -> None:
    for name in _lifelines(source, at):
        if name not in LIFELINES:
            raise GuardError(
                f"a conversation of one agent has no lifeline `{clip(name)}`",
                hint=did_you_mean(
                    name, LIFELINES, "leave out --chat and --tools, to ask of all runs"
                ),
                file=file,
                line=spelling.line_of(name, source),
            )
    for name in LIFELINES if source.lifelines else ():
        if name not in source.lifelines:
            message = f"a conversation has the lifeline `{name}`, which is not declared"
            raise GuardError(message, hint="add it to `lifelines`", file=file)


def _doubts(source: GuardFile, scope: Scope, file: str | None) -> Iterator[GuardError]:
    """Raises one that is surely a mistake."""
    for name in _variables(source):
        if name not in VARIABLES:
            message = f"the guards read `{clip(name)}`, which no conversation sets"
            yield GuardError(message, file=file, line=spelling.line_of(name, source))
    if scope.chat is not None and scope.chat.tools:
        for message, line, meant in spelling.strangers(source, scope.chat.tools):
            if meant is not None:
                hint = f"did you mean `{meant}`? If not, add it to the tool list"
                raise GuardError(message, hint=hint, file=file, line=line)
            yield GuardError(message, file=file, line=line)
