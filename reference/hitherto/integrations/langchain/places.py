"""Where in a run a call is, and the keys that follow from that."""

import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from hitherto.conversation.messages import Call
from hitherto.integrations._agents.settling import key_of
from hitherto.integrations.langchain.state import field
from hitherto_spec.errors import HithertoError


class Place:
    """The message that holds a call."""

    def __init__(self, request: ToolCallRequest, messages_key: str) -> None:
        state, config = request.state, request.runtime.config
        messages = state if isinstance(state, list) else field(state, messages_key) or []
        self.messages: Sequence[Any] = messages
        self.call = _request(request.tool_call)
        self.index = len(messages) - 1
        while self.index >= 0 and not isinstance(messages[self.index], AIMessage):
            self.index -= 1
        given = messages[self.index].tool_calls if self.index >= 0 else []
        self.calls = list(map(_request, given))
        self.slots = self._slots(given, request.tool_call)
        if not self.slots:
            raise HithertoError(
                f"the last AI message under `{messages_key}` has no call of `{self.call.tool}`",
                hint="give the middleware the same `messages_key` as the ToolNode",
            )
        self.message: AIMessage = messages[self.index]
        configurable, metadata = config.get("configurable", {}), config.get("metadata", {})
        thread = configurable.get("thread_id")
        self._thread = None if thread is None else str(thread)
        self._task: str = metadata.get("langgraph_checkpoint_ns", "")
        self._step = metadata.get("langgraph_step")
        self.name = self._name()

    def answered(self) -> set[str]:
        later = self.messages[self.index + 1 :]
        return {message.tool_call_id for message in later if isinstance(message, ToolMessage)}

    def key(self, slot: int, call: Call) -> str:
        return key_of("langchain", self.name, call, self._twins(slot))

    def point(self, slot: int) -> object:
        """The same when a graph is run again, and the model says it all again.

        The call's id is left out, since most models make up a new one each time.
        """
        alike = sum(call[1:] == self.calls[slot][1:] for call in self.calls[:slot])
        return self._step, self.index, self.call[1:], alike

    def _name(self) -> tuple[object, ...]:
        """A message's id is its position: its index changes when the history is trimmed."""
        if self.message.id is None:
            return self._thread, self._task or uuid.uuid4().hex, self.index
        if self._thread is None and self.index:  # a cache may give other runs the same message
            return None, getattr(self.messages[self.index - 1], "id", None), self.message.id
        return self._thread, self.message.id

    def _twins(self, slot: int) -> int:
        return self.calls[:slot].count(self.calls[slot])

    def _slots(self, given: Sequence[object], call: object) -> list[int]:
        """Ids repeat, even in one message, and other middleware may have edited the call."""
        named = [slot for slot, one in enumerate(self.calls) if one.id == self.call.id]
        if len(named) < 2:
            return named
        same = [slot for slot in named if given[slot] is call]
        return same or [slot for slot in named if self.calls[slot] == self.call] or named


def _request(call: Any) -> Call:
    return Call(call["id"], call["name"], call["args"])
