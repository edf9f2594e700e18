"""Which of the messages in the user's role a person wrote."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from hitherto.guards.conversation.policy import Policy
from hitherto.integrations._agents.gatekeeper import inside_a_call
from hitherto.integrations._agents.monitor_store import KEY, checksum
from hitherto.integrations.langchain import dates, pregel
from hitherto.integrations.langchain.messages import as_message, in_users_role, text_of, words_of
from hitherto.settlement.embedding import Utterance


class People:
    """For one agent. If a tool runs it, a model wrote its prompt: the person is its caller's."""

    def __init__(self, loops: Sequence[pregel.Loop], key: str, policy: Policy | None) -> None:
        self._loops, self._key, self._policy = loops, key, policy
        self.in_tool = inside_a_call() or bool(loops and pregel.is_in_tool(loops[0]))
        # By id, what the person wrote to the agent whose tool runs this one.
        self.callers = self._of_caller() if self.in_tool else {}

    def wrote(self, message: BaseMessage) -> bool:
        if not self.in_tool:
            return self._may_have_written(message)
        own = self.callers.get(message.id or "")
        return own is not None and text_of(own) == text_of(message)

    def _of_caller(self) -> dict[str, BaseMessage]:
        loop = next((loop for loop in self._loops[1:] if not pregel.is_in_tool(loop)), None)
        history = map(as_message, (loop and pregel.value_of(loop, self._key)) or ())
        named = ((dates.name_of(one, place), one) for place, one in enumerate(history))
        return {  # deepagents may leave a message without an id
            name: one if one.id else one.model_copy(update={"id": name})
            for name, one in named
            if self._may_have_written(one)
        }

    def said(self, messages: Sequence[Any], known: dates.Dates | None) -> Iterator[Utterance]:
        """Latest first, for an engine's guards. An edit makes it another utterance.

        With no `known` dates, those guards do not read the time.
        """
        history = list(self.callers.values()) if self.in_tool else messages
        for place in reversed(range(len(history))):
            message = as_message(history[place])
            by_user = self._may_have_written(message)
            text = text_of(message) if isinstance(message, AIMessage) else ""
            text = (words_of(message) or "") if by_user else text
            if by_user or text:
                name = dates.name_of(message, place)
                time = None if known is None else known.get(name)
                yield Utterance(f"{name}:{checksum(text)}", by_user, text, time)
                if known is not None and time is None:  # the run reads on, so has not heard it
                    raise dates.undated()

    def _may_have_written(self, message: BaseMessage) -> bool:
        """LangChain gives a source to what it writes. A graph may sign one with a node's name."""
        if not in_users_role(message) or KEY in message.response_metadata:
            return False
        if isinstance(message.additional_kwargs.get("lc_source"), str) or words_of(message) is None:
            return False
        if (name := message.name) is None:
            return True
        is_agent = self._policy is not None and self._policy.is_agent(name)
        is_node = any(name in loop.nodes for loop in self._loops)
        return name.lower() in ("user", "human") or not (is_agent or is_node)
