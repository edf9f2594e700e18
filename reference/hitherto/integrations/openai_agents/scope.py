"""Where an agent's calls count: in a stored conversation, or inside another agent's call."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from agents import RunContextWrapper

from hitherto.integrations._agents.gatekeeper import Gatekeeper
from hitherto.integrations.openai_agents.calls import AgentCall, Outcome
from hitherto.integrations.openai_agents.items import Item
from hitherto.settlement.errors import Misuse

Context = RunContextWrapper[Any]
_current: ContextVar["Scope | None"] = ContextVar("hitherto_openai_scope", default=None)


class Speaker(Protocol):
    name: str
    lifeline: str | None
    guarded: Mapping[str, str] | None


class Scope(ABC):
    def __init__(self, errors: list[Exception]) -> None:
        self._errors = errors  # shared by all the scopes of a run

    @abstractmethod
    def gate(self, agent: Speaker) -> Gatekeeper: ...

    @abstractmethod
    async def catch_up(self, agent: Speaker, ctx: Context, *, ends: bool = False) -> None:
        """The last response has all the answers that it will get. Perhaps the run `ends`."""

    @abstractmethod
    async def respond(self, agent: Speaker, ctx: Context, output: list[Item]) -> None:
        """The model has answered, and none of its calls has been made."""

    @abstractmethod
    async def call(self, agent: Speaker, call: AgentCall) -> Outcome:
        """Raises the tool's own error, or Paused."""

    @abstractmethod
    async def hand_off(self, agent: Speaker, ctx: Context, tools: Mapping[str, Any]) -> None:
        """Judges the response's first call of one of `tools`, which have schemas. Raises Denied."""

    def check_names(self, agent: Speaker, tools: list[str]) -> None:
        if (store := self.gate(agent).store) is not None:
            store.check_names(tools)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextlib.contextmanager
    def stopping(self, call: AgentCall | None = None) -> Iterator[None]:
        """The SDK makes text of an error in a tool, so ours is raised again at each hook."""
        if self._errors:
            raise self._errors[0]
        try:
            yield
        except Exception as error:
            if call is None or error is not call.error:
                self._errors.append(error)
            raise


def current() -> Scope | None:
    return _current.get()


def required(agent: Speaker) -> Scope:
    if (scope := _current.get()) is None:
        raise Misuse(
            f"`{agent.name}` is a HithertoAgent, and its calls would not be judged or settled",
            hint="run it with a HithertoRunner, in place of the SDK's Runner",
        )
    return scope
