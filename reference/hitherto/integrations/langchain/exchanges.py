"""An exchange as its messages show it, put right by what else is known of its calls."""

from collections.abc import Mapping

from hitherto.guards.conversation.history import paired
from hitherto.guards.conversation.messages import Answer, Call, Doubt, Message, Response
from hitherto.integrations.langchain import dates


def accounted(
    exchange: list[Message], known: Mapping[int, Answer], valid: int, *, judged: bool, watched: bool
) -> list[Message]:
    """`known` goes by the calls' places. Only the first `valid` calls could be parsed, and run.

    With `judged`, any of them that ran was allowed by these guards. With `watched`, the middleware
    also saw the step to its end, so an error that it has not marked is a refusal.
    """
    response, found = exchange[0], list(exchange)
    assert isinstance(response, Response)
    calls, lost = response.calls, list[Message]()
    places = {slot: place for place, slot in paired(calls, exchange).items()} if calls else {}
    for slot, call in enumerate(calls):
        shown = found[places[slot]] if slot in places else None
        assert shown is None or isinstance(shown, Answer)
        answer = _answer(call, shown, known.get(slot))
        if answer.doubt is Doubt.WHETHER:
            if slot >= valid or (watched and answer.withheld):
                answer = answer._replace(withheld=True, doubt=None)
            elif judged and (answer.withheld or answer.result is None):
                answer = answer._replace(doubt=Doubt.IF_ALLOWED)
        if shown is not None:
            found[places[slot]] = answer
        elif answer.account is None:  # last, so that it takes the place of no twin with its id
            found.append(answer)
        else:
            lost.append(answer._replace(account=answer.account._replace(slot=slot)))
    return [response, *lost, *found[1:]]


def _answer(call: Call, shown: Answer | None, known: Answer | None) -> Answer:
    if known is None:
        return shown or Answer(call.id, None, doubt=Doubt.WHETHER)
    if shown is None or (shown.result is None and shown.doubt is not None):
        return known._replace(id=call.id)
    time = shown.time if known.time is None else known.time
    return shown._replace(
        account=known.account, withheld=False, doubt=None, time=time, began=known.began
    )


def dated(exchange: list[Message], name: str, known: dates.Dates, latest: float) -> list[Message]:
    """For guards that read the time. Nothing in it came after `latest`. Raises StampError."""
    found, first = list(exchange), exchange[0]
    slots = paired(first.calls, exchange) if isinstance(first, Response) else {}
    latest = next((m.time for m in exchange[1:] if not isinstance(m, Answer) and m.time), latest)
    for place, message in enumerate(exchange):
        if not isinstance(message, Answer):
            if message.time is None:
                raise dates.undated()
        elif message.doubt is Doubt.WHEN and message.began is not None:  # the ledger has dated it
            found[place] = message._replace(doubt=None)
        elif message.doubt is not None:
            found[place] = message._replace(began=first.time, time=latest)
        elif place in slots:
            began, time = (known.get(f"{name}/{slots[place]}{end}") for end in ("", "/"))
            if time is not None:
                found[place] = message._replace(began=began, time=time)
            elif message.time is None:
                if not message.withheld and (message.account is None or message.account.stands):
                    raise dates.undated()
                found[place] = message._replace(time=first.time)
    return found
