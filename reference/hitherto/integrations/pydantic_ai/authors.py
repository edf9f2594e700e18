"""Text in the user's role that no person wrote: a tool's, a calling agent's, or a summary.

pydantic-ai makes a plain `UserPromptPart` of each. So it is marked while its author is known.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, TextContent, UserContent, UserPromptPart

from hitherto.integrations._agents.gatekeeper import inside_a_call
from hitherto.integrations._agents.monitor_store import KEY

_NOT_THE_USERS = {KEY: {"version": 1, "from": "tool"}}  # a stored format
Content = str | Sequence[UserContent]


def prompts_in(messages: Iterable[ModelMessage]) -> list[UserPromptPart]:
    return [part for one in messages for part in one.parts if isinstance(part, UserPromptPart)]


def texts_of(content: Content | None) -> list[str]:
    texts = (item for item in _items(content or ()) if isinstance(item, str | TextContent))
    return [text if isinstance(text, str) else text.content for text in texts]


def is_the_users(part: UserPromptPart) -> bool:
    return isinstance(part.content, str) or not any(map(_is_marked, part.content))


def marked(content: Content) -> list[UserContent]:
    """The model gets the same text. One mark serves for the whole part."""
    items = list(_items(content))
    for place, item in enumerate(items):
        if isinstance(item, str | TextContent):
            items[place] = TextContent(texts_of([item])[0], metadata=_NOT_THE_USERS)
            break
    return items


def disown(parts: Iterable[UserPromptPart]) -> None:
    for part in filter(is_the_users, parts):
        part.content = marked(part.content)


@contextlib.contextmanager
def watching_the_queue(
    ctx: RunContext[Any], see: Callable[[list[ModelMessage]], object]
) -> Iterator[None]:
    """The application and the tools share one queue. Its listener runs in the writer's context."""
    queue: Any = ctx.pending_messages
    known = {pending.enqueue_id for pending in queue}

    def note() -> None:
        new = [pending for pending in list(queue) if pending.enqueue_id not in known]
        known.update(pending.enqueue_id for pending in new)
        see(added := [message for pending in new for message in pending.messages])
        if inside_a_call() or len(new) > 1:  # of two at once, either may be a tool's
            disown(prompts_in(added))

    with queue.watch_append(note):
        yield


def _items(content: Content) -> Sequence[UserContent]:
    return [content] if isinstance(content, str) else content


def _is_marked(item: UserContent) -> bool:
    return isinstance(item, TextContent) and item.metadata == _NOT_THE_USERS
