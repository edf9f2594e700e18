"""Responses that were logged one by one, while their conversation stayed with the provider.

Each names the response before it, or a conversation. A run is the path from a first response to a
last one. So where two responses follow the same one, there are two runs with a common start.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from hitherto_checker.readers.chat.keys import fields_of
from hitherto_checker.readers.chat.layouts import Log, reply_in, response_time
from hitherto_checker.readers.source import Cut, Source
from hitherto_spec.text import clip, counted


def joined(source: Source, logs: Iterable[Log]) -> Iterator[Log]:
    held: list[Log] = []  # from the first that another could follow, since they keep their order
    for log in logs:
        if held or (log.is_exchange and (_own(log) or _previous(log) or _conversation(log))):
            held.append(log)
        else:
            yield log
    parents = _parents(source, held)
    followed, reached = set(parents.values()), set[int]()
    for last in range(len(held)):
        if last not in followed:
            path = {last: None}
            while (place := parents.get(next(reversed(path)))) is not None and place not in path:
                path[place] = None
            if place is not None:
                raise source.error(_CYCLE, held[place].line)
            reached.update(path)
            yield _whole([held[place] for place in reversed(path)])
    for place, log in enumerate(held):
        if place not in reached:
            raise source.error(_CYCLE, log.line)


_CYCLE = "following `previous_response_id` from this response leads back to it"


def _parents(source: Source, logs: list[Log]) -> dict[int, int]:
    exchanges = [(place, log) for place, log in enumerate(logs) if log.is_exchange]
    first = {_own(log): place for place, log in reversed(exchanges)}
    latest: dict[str, int] = {}
    conversations: dict[str, int] = {}
    parents, cut = {}, []
    for place, log in exchanges:
        if previous := _previous(log):
            if previous in first:
                parents[place] = latest.get(previous, first[previous])
            else:
                cut.append(log)
        elif conversation := _conversation(log):
            if conversation in conversations:
                parents[place] = conversations[conversation]
            conversations[conversation] = place
        latest[_own(log)] = place
    if cut:
        source.warn(
            f"the past of {counted(len(cut), 'run')} is unknown to the guards: this response "
            f"follows `{clip(_previous(cut[0]))}`, which is not in this file",
            cut[0].line,
            Cut,
        )
    return parents


def _whole(path: list[Log]) -> Log:
    name = _conversation(path[0]) or path[0].name or _own(path[0]) * path[0].is_exchange
    if len(path) == 1:
        return replace(path[0], name=name)
    whole = Log([], [], path[0].line, name)
    for number, log in enumerate(path, 1):
        key = "response" if "response" in log.beside else "output"
        records = [*log.records]
        if (reply := reply_in(key, log.beside.get(key))) and records[-len(reply) :] != reply:
            records += reply
        places = range(len(whole.records), len(whole.records) + len(records))
        whole.times |= dict.fromkeys(places, response_time(log.beside, key))
        whole.records += records
        whole.lines += log.lines + [log.line] * (len(records) - len(log.lines))
        whole.beside[f"response {number}"] = {k: v for k, v in log.beside.items() if k != "context"}
        if "context" in log.beside:
            whole.beside.setdefault("context", log.beside["context"])
    return whole


def _own(log: Log) -> str:
    return _text(fields_of(log.beside.get("response")).get("id") or log.beside.get("id"))


def _previous(log: Log) -> str:
    return _text(_asked(log, "previous_response_id"))


def _conversation(log: Log) -> str:
    given = _asked(log, "conversation") if log.is_exchange else None
    return _text(fields_of(given).get("id", given))


def _asked(log: Log, key: str) -> Any:
    return log.beside.get(key) or fields_of(log.beside.get("response")).get(key)


def _text(value: Any) -> str:
    return str(value) if type(value) in (str, int) else ""
