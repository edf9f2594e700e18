"""An agent that a tool runs with no middleware of its own, and that stops in mid-run.

Its calls are made in the tool's transaction. But LangGraph resumes it from its own checkpoint,
which says that its finished steps are done. So if it pauses, the calls of those steps must be
committed. Any other write would be made again, and must be undone. No transaction can do both.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langgraph.errors import GraphInterrupt

from hitherto.integrations._agents.executor import Finished
from hitherto.integrations.langchain.notes import Note
from hitherto.settlement.embedding import Block
from hitherto.settlement.errors import Misuse


class _Span(NamedTuple):
    """A task of an inner graph, and how many writes the transaction had as it began and ended."""

    namespace: str
    first: int
    end: int = 0


class _Tasks(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self, block: Block) -> None:
        self._block = block
        self._begun: dict[UUID, _Span] = {}
        self.finished: list[_Span] = []
        self.stopped: list[_Span] = []

    def writes(self) -> int:
        return sum(call.kind != "read" for call in self._block.calls())

    def on_chain_start(self, *_: Any, run_id: UUID, **given: Any) -> None:
        if any(tag.startswith("graph:step:") for tag in given.get("tags") or ()):
            namespace = (given.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
            self._begun[run_id] = _Span(namespace, self.writes())

    def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if (span := self._begun.pop(run_id, None)) is not None:
            self.finished.append(span._replace(end=self.writes()))

    def on_chain_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if (span := self._begun.pop(run_id, None)) is not None:
            self.stopped.append(span._replace(end=self.writes()))

    def skipped(self) -> set[int]:
        """The writes that a resumption may skip."""
        return {number for span in self.finished for number in range(span.first, span.end)}

    def repeated(self) -> set[int]:
        """Those that it may make again. Tasks that overlap cannot be told apart."""
        names = [span.namespace for span in (*self.finished, *self.stopped)]
        leaves = [
            s for s in self.stopped if not any(n.startswith(f"{s.namespace}|") for n in names)
        ]
        inside = {number for span in leaves for number in range(span.first, span.end)}
        return inside | set(range(self.writes())) - self.skipped()


@contextlib.contextmanager
def followed(config: Any, tool: str, note: Note) -> Iterator[None]:
    """Round a run of a tool, in its transaction, in a graph that has a checkpointer."""
    block, given = Block.enclosing(), config.get("callbacks")
    assert block is not None
    tasks = _Tasks(block)
    if isinstance(given, BaseCallbackManager):
        config["callbacks"] = given.copy()
        config["callbacks"].add_handler(tasks)
    else:
        config["callbacks"] = [*(given or ()), tasks]
    try:
        yield
    except GraphInterrupt as pause:
        if not tasks.skipped():
            raise
        if not tasks.repeated():
            raise Finished(pause) from None
        note.spent = note.graphs
        raise Misuse(
            f"`{tool}` paused after some writes that its resumption would skip, and some that it "
            "would repeat; all have been rolled back",
            hint="give the agent that it runs a HithertoMiddleware with the same engine",
        ) from pause
    except Exception:
        if tasks.skipped():
            note.spent = note.graphs
        raise
    finally:
        config["callbacks"] = given
