"""What a thread's earlier checkpoints and the ledger know, and its latest checkpoint does not."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from hitherto.guards.conversation.messages import Account, Answer, Call
from hitherto.integrations._agents.executor import CallExecutor, key_of
from hitherto.integrations.langchain import pregel
from hitherto.integrations.langchain.messages import id_of, stands_in
from hitherto.integrations.langchain.notes import Note
from hitherto.settlement.embedding import IODriver

ALTERED = "-altered"  # ends a key which says that the call went under another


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
) -> dict[str, dict[int, Answer]]:
    """By message, what became of calls whose step stopped, and was never taken up again."""
    wanted = {message.id or "": len(message.tool_calls) for message in unanswered(unread)}
    found: dict[str, dict[int, Answer]] = {}
    if not wanted or not loops:
        return found
    ancestors = pregel.Ancestors(loops[0], key, driver)
    while wanted and (past := await ancestors.next()) is not None:
        asked = [one.id or "" for one in past.value or () if isinstance(one, AIMessage)]
        wanted = {name: count for name, count in wanted.items() if name in asked}
        if (past.waited or past.notes) and asked and (name := asked[-1]) in wanted:
            found[name] = noted(name, wanted.pop(name), past)
    return found


def noted(name: str, count: int, past: pregel.Past) -> dict[int, Answer]:
    """What a step that stopped knew of the calls of its message."""
    answers = {}
    for slot in range(count):
        note = Note(past.notes.get(f"{name}/{slot}", {}))
        if pregel.RUNNING in past.notes and not note.done:
            continue
        if note.account is not None:
            time = note.began if note.time is None else note.time
            answers[slot] = lost(note.account)._replace(time=time, began=note.began)
        elif past.waited and not note.task:
            answers[slot] = lost(Account(stands=False))
    return answers


def lost(account: Account) -> Answer:
    """Of a call that was cut short, unless the history has its answer."""
    return Answer(None, None, failed=True, account=account)


def unanswered(messages: Sequence[Any]) -> Iterator[AIMessage]:
    answered: set[str] = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and not stands_in(message):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            if message.id and any(call["id"] not in answered for call in message.tool_calls):
                yield message
            answered = set()


def key_for(thread: str | None, message: AIMessage, slot: int) -> str:
    """That of a call which is made as the model asked, in a run that has a thread."""
    calls = [Call(call["id"], call["name"], call["args"]) for call in message.tool_calls]
    return key_of("langchain", (thread, message.id), calls[slot], calls[:slot].count(calls[slot]))


def from_ledger(
    executor: CallExecutor, thread: str, message: AIMessage, slot: int, *, was_there: bool
) -> Answer | None:
    """None if it cannot tell. With `was_there`, any such call was made through this ledger."""
    key, tool = key_for(thread, message, slot), message.tool_calls[slot]["name"]
    if executor.peek(key + ALTERED) is not None:
        return None
    if (answer := executor.outcome(key)) is not None:
        return answer
    writes = tool in executor.engine.tools and not executor.only_reads(tool)
    return lost(Account(stands=False)) if was_there and writes else None
