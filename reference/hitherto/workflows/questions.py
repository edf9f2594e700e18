"""Asking a person. No transaction stays open for that: the action is undone, and run again."""

import hashlib
import json
from collections import Counter
from collections.abc import Generator
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, TypeVar, get_args

from hitherto.guards.stamps import message_id
from hitherto.settlement.embedding import (
    refuse_inside_tool,
)
from hitherto.values import forms, shapes
from hitherto.values.annotations import shape_of
from hitherto.workflows.errors import WorkflowError
from hitherto_spec import exact_json

T = TypeVar("T")

_MOST_WASTED = 10  # answers to questions that the action then did not ask


class Question(NamedTuple):
    id: str
    text: str
    shape: shapes.Shape

    def read(self, answer: str) -> Any:
        """The value of an answer's JSON. Raises BadValue."""
        return forms.from_json(self.shape, exact_json.loads(answer), "the answer")

    def again(self, text: str) -> "Question":
        """What is asked when the class refuses this one's answer, which cannot be changed."""
        return Question(_digest(self.id), text, self.shape)


def _digest(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


class Unanswered(BaseException):
    """Unwinds an action. Even if that catches it, its transaction aborts."""


class AttemptQuestions:
    """The questions of one attempt at one action."""

    open: Question | None = None
    _asked: Counter[str] | None = None

    def __init__(self, lifeline: str, index: int, answers: dict[str, str]) -> None:
        self._lifeline, self._index, self._answers = lifeline, index, answers

    def answer(self, text: str, shape: shapes.Shape) -> Any:
        # An answer is bound to the very question: it serves no other text, type or event.
        self._asked = self._asked or Counter()
        self._asked[text] += 1
        event = message_id(self._lifeline, self._index)
        identity = json.dumps([event, text, forms.form_of(shape), self._asked[text]])
        question = Question(_digest(identity), text, shape)
        if question.id not in self._answers:
            self.open = self.open or question
            raise Unanswered
        return question.read(self._answers[question.id])

    def check_progress(self) -> None:
        used = self._asked.total() - 1 if self._asked else 0
        if len(self._answers) - used >= _MOST_WASTED:
            raise WorkflowError(
                f"it has asked something else after each of {_MOST_WASTED} answers",
                hint="each answer runs it again, so make what it asks about in an earlier action",
            )


current_questions: ContextVar[AttemptQuestions | None] = ContextVar(
    "hitherto_interview", default=None
)


class ask(Generic[T]):
    """`await ask[T](question)`, in a workflow or an async action, is a person's answer."""

    def __init__(self, question: str) -> None:
        if not isinstance(question, str):
            raise WorkflowError(f"a question is text, not a {type(question).__name__}")
        self._text = str.__str__(question)

    def __await__(self) -> Generator[Any, None, T]:
        return self._answer().__await__()

    async def _answer(self) -> T:
        refuse_inside_tool("a question was asked")
        if (current := current_questions.get()) is None:
            raise WorkflowError("`ask` works only in a workflow's action")
        if not (wanted := get_args(getattr(self, "__orig_class__", None))):
            raise WorkflowError("a question needs a type", hint="write `await ask[bool](question)`")
        answer: T = current.answer(self._text, shape_of(wanted[0]))
        return answer
