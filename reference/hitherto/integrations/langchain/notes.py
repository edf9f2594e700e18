"""What a step knows of each of its calls, which outlasts a pause; and each call's own questions.

LangGraph runs a paused task again from its start, and hands out people's answers in the order in
which `interrupt` is called. It numbers the graphs that the task runs in the same way. A call that
is not run again asks for neither, so it must still use up its own, or they would go to the next.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND, RESUME
from langgraph.errors import GraphBubbleUp

from hitherto.guards.conversation.messages import Account, Answer
from hitherto.integrations._agents.monitor_store import account_in, mark_of


class Note:
    """Its `dump` is a stored format."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.task: str = stored.get("task", "")
        self.done: bool = stored.get("done", False)
        self.account: Account | None = account_in(stored.get("account"))
        self.reported: str = stored.get("reported", "")  # the key under which it was denied
        self.questions: int = stored.get("questions", 0)
        self.graphs: int = stored.get("graphs", 0)
        self.spent: int = stored.get("spent", 0)  # graphs whose calls were rolled back
        self.waiting: bool = stored.get("waiting", False)
        self.time: float | None = stored.get("time")  # of its first answer
        self.began: float | None = stored.get("began")  # when it was last judged
        # With no ledger to keep it: its key, and what gives its answer's form and text.
        self.key: str = stored.get("key", "")
        self.store: Callable[[], Any] | None = None
        self._stored = stored.get("answer")
        # In this process only:
        self.attempt: object = None
        self.answer: Answer | None = None
        self.indices: list[int] = []  # of its questions, in that attempt

    def stored_answer(self) -> Any:
        with contextlib.suppress(Exception):  # then it is lost, as a ledger would lose it
            return self._stored if self.store is None else list(self.store())
        return None

    def dump(self) -> dict[str, Any]:
        names = ("task", "done", "reported", "questions", "graphs", "spent", "waiting", "key")
        dumped = {name: getattr(self, name) for name in names}
        account = None if self.account is None else mark_of(self.account)
        dumped |= {"time": self.time, "began": self.began}
        return dumped | {"account": account, "answer": self.stored_answer()}


class TooEarly(GraphBubbleUp):
    """A call has a question while earlier ones of its task still run, and may have theirs."""


@dataclasses.dataclass(frozen=True)
class Counter:
    """One call's way to the counter that its task's calls share."""

    shared: Callable[[], int]
    count: Callable[[], int]

    def __call__(self) -> int:
        return self.count()


def attempt_of(config: Mapping[str, Any]) -> object:
    """One object for each attempt of a task."""
    return config.get("configurable", {}).get(CONFIG_KEY_SCRATCHPAD)


class Questions:
    """Counts what one call asks of its task."""

    def __init__(self, config: Any, note: Note, *, may_ask: bool) -> None:
        self._config, self._note, self._may_ask = config, note, may_ask
        self._given = config["configurable"]
        self._pad = self._given[CONFIG_KEY_SCRATCHPAD]
        self._first = self._asked = len(note.indices)
        self._graphs = 0
        self.ran = False

    @contextlib.contextmanager
    def counted(self) -> Iterator[None]:
        """Round each run of the tool. The engine may run it twice, for the same answers."""
        pad, note = self._pad, self._note
        self._asked, self.ran = self._first, True
        while self._graphs < note.spent:  # their checkpoints say that undone calls were made
            self._next_graph()
        own = dataclasses.replace(
            pad,
            interrupt_counter=Counter(pad.interrupt_counter, self._next_question),
            subgraph_counter=Counter(pad.subgraph_counter, self._next_graph),
        )
        self._config["configurable"] = {**self._given, CONFIG_KEY_SCRATCHPAD: own}
        try:
            yield
        finally:
            self._config["configurable"] = self._given

    def use_up(self) -> None:
        """It has its answer. What it was given before, or was about to be, goes to no other."""
        pad, note = self._pad, self._note
        while self._asked < note.questions:
            if (index := self._next_question()) >= len(pad.resume):
                pad.resume.append(pad.get_null_resume(True))
            self._given[CONFIG_KEY_SEND]([(RESUME, pad.resume[: index + 1])])
        while self._graphs < note.graphs:
            self._next_graph()
        if note.waiting and not self.ran:
            pad.get_null_resume(True)
        note.waiting = False

    def _next_question(self) -> int:
        note = self._note
        if not self._may_ask:
            raise TooEarly
        if self._asked == len(note.indices):
            note.indices.append(self._pad.interrupt_counter())
        self._asked += 1
        note.questions = max(note.questions, self._asked)
        return note.indices[self._asked - 1]

    def _next_graph(self) -> int:
        self._graphs += 1
        self._note.graphs = max(self._note.graphs, self._graphs)
        return int(self._pad.subgraph_counter())
