"""What a thread's earlier checkpoints know, and its latest does not."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from hitherto.guards.conversation.messages import Account
from hitherto.integrations.langchain import pregel
from hitherto.integrations.langchain.messages import id_of, stands_in
from hitherto.integrations.langchain.notes import Note
from hitherto.settlement.embedding import IODriver


async def with_removed(
    loops: Sequence[pregel.Loop],
    key: str,
    messages: Sequence[Any],
    end: int,
    enough: Callable[[Sequence[Any]], bool],
    driver: IODriver,
) -> Sequence[Any]:
    """`messages`, with those that were removed before `messages[end]`, until that is `enough`.

    It goes on into each graph round this one that gave it all its messages.
    """
    head, tail = list(messages[:end]), messages[end:]
    present, later = set(map(id_of, messages)), set(map(id_of, tail))
    if None in present:
        return messages
    for loop in loops:
        if loop is not loops[0]:
            given = set(map(id_of, pregel.value_of(loop, key) or ()))
            if not given or not given <= {*map(id_of, head), *later}:
                break
        ancestors = pregel.Ancestors(loop, key, driver)
        while not enough([*head, *tail]) and (past := await ancestors.next()) is not None:
            older = {id_of(one): one for one in past.value or () if id_of(one) not in later}
            head = list((older | {id_of(one): one for one in head}).values())
    whole = [*head, *tail]
    # A prompt that was removed before anything answered it was withdrawn.
    return [
        one
        for one, following in zip(whole, [*whole[1:], None], strict=True)
        if one.id in present or not (type(one) is HumanMessage and type(following) is HumanMessage)
    ]


async def of_unanswered(
    loops: Sequence[pregel.Loop], key: str, unread: Sequence[Any], driver: IODriver
) -> dict[str, dict[int, Account]]:
    """By message, what became of calls whose step stopped, and was never taken up again."""
    wanted: dict[str, int] = {}
    answered: set[str] = set()
    for message in reversed(unread):
        if isinstance(message, ToolMessage) and not stands_in(message):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            if message.id and any(call["id"] not in answered for call in message.tool_calls):
                wanted[message.id] = len(message.tool_calls)
            answered = set()
    found: dict[str, dict[int, Account]] = {}
    if not wanted or not loops:
        return found
    ancestors = pregel.Ancestors(loops[0], key, driver)
    while wanted and (past := await ancestors.next()) is not None:
        asked = [one.id for one in past.value or () if isinstance(one, AIMessage)]
        wanted = {name: count for name, count in wanted.items() if name in asked}
        if (past.waited or past.notes) and asked and (name := asked[-1]) in wanted:
            accounts = found[name] = {}
            for slot in range(wanted.pop(name)):
                note = Note(past.notes.get(f"{name}/{slot}", {}))
                if note.account is not None:
                    accounts[slot] = note.account
                elif past.waited and not note.task:
                    accounts[slot] = Account(stands=False)
    return found
