"""What the client, and so its model, is told of a call that was not simply made."""

from hitherto.integrations.mcp import messages, results
from hitherto.integrations.mcp.batches import Batch
from hitherto.integrations.mcp.config import Grouping
from hitherto.integrations.mcp.effects import Ticket
from hitherto.integrations.mcp.messages import Json
from hitherto.settlement.errors import Aborted, Declined, Stuck

_STATES = {
    "done": "was made",
    "queued": "is not made yet, and will be",
    "started": "is stuck",
    "abandoned": "was given up by a person",
}


def queued(name: str, batch: Batch, grouping: Grouping) -> Json:
    committers = "` or `".join(grouping.committers)
    text = (
        f"Queued: `{name}` has not happened yet. It is made when `{committers}` commits the "
        "transaction, and dropped if that aborts."
    )
    return results.own("queued", text, epoch=batch.epoch, failed=False)


def failed(fate: Aborted | Stuck, batch: Batch, grouping: Grouping, leaving: str = "") -> Json:
    """A stuck commit is over for the client. Any other failure waits for its `abort`, unless the
    session is ending, for the reason `leaving`."""
    text = _fate(fate, batch)
    if leaving:
        text += f" This session is over, since {leaving}."
    elif grouping.abort and not batch.committed:
        text += f" No call is made until you call `{grouping.abort}`."
    status = "aborted" if isinstance(fate, Aborted) else "stuck"
    reply = results.own(status, text, epoch=batch.epoch)
    return results.extended(reply, *_releases(batch)) if batch.committed else reply


def _sentence(fate: Aborted | Stuck) -> str:
    return fate.message[0].upper() + fate.message[1:].rstrip(".") + "."


def _fate(fate: Aborted | Stuck, batch: Batch) -> str:
    if isinstance(fate, Aborted):
        return f"{_sentence(fate)} Nothing of it stands: its calls were undone or dropped."
    if batch.committed:
        stands = "It cannot be aborted, and the calls that were made stand."
    else:
        stands = "Not all of it is undone."
    task = "find out what happened" if batch.in_doubt else "mend the cause, and settle it"
    return f"{_sentence(fate)} {stands} Do not repeat it. Tell the user: a person must {task}."


def declined(fate: Declined, batch: Batch, grouping: Grouping) -> Json:
    """The server's own error, if its last word was one."""
    ticket = batch.declined
    reply = (ticket and ticket.refusal) or results.own("failed", _sentence(fate))
    if not grouping.committers:
        return reply
    text = f"`{fate.tool}` did not happen. Transaction {batch.epoch} is over, and changed nothing."
    return results.extended(reply, text)


def committed(batch: Batch, last: Ticket | None, grouping: Grouping) -> Json:
    """`last` is the call that committed it, whose own result comes first."""
    text = f"Transaction {batch.epoch} committed."
    others = _releases(batch, last)
    if last is None:
        reply = results.own("committed", text, epoch=batch.epoch, failed=False)
        return results.extended(reply, *others)
    if last.reply is None:
        # With no result to give, only an error gets past a client that checks output schemas.
        lost = f"`{last.rule.name}` was found to have happened, but its result is lost."
        reply = results.own("result lost", f"{lost} Do not repeat it.", epoch=batch.epoch)
    else:
        meta = {messages.STATUS: "committed", messages.EPOCH: batch.epoch}
        reply = results.extended(last.reply, meta=meta)
    return results.extended(reply, text, *others) if grouping.committers else reply


def repeated(batch: Batch, ticket: Ticket, grouping: Grouping) -> Json:
    """The answer to a call that is the same as `ticket`'s, whose own answer was never heard."""
    text = f"`{ticket.rule.name}` was not called again. The same call was cancelled too late, and "
    blocks: list[str | Json] = []
    if batch.under_way:
        text += "is still under way. Call again later, to learn what became of it."
    elif (fate := batch.fate()) is not None:
        text += "is stuck."
        blocks = [_fate(fate, batch), *_releases(batch, ticket)]
    else:
        text += "did happen. Call again only if it is to happen twice. Its answer was:"
        blocks += results.content_of(committed(batch, ticket, grouping))
    return results.extended(results.own("refused", text, epoch=batch.epoch), *blocks)


def _releases(batch: Batch, but: Ticket | None = None) -> list[str | Json]:
    blocks: list[str | Json] = []
    tickets = [ticket for ticket in batch.tickets if ticket.rule.queues and ticket is not but]
    states = batch.states() if tickets else {}
    for number, ticket in enumerate(tickets, 1):
        state = states.get(ticket.id, "dropped")
        blocks.append(f"Queued call {number}, `{ticket.rule.name}`, {_STATES.get(state, state)}.")
        if state == "done" and ticket.reply is not None:
            blocks += results.content_of(ticket.reply)
    return blocks


def nothing_open(last: Batch | None, *, committing: bool) -> Json:
    """This may be the retry of a request whose answer was never heard, so it tells all again."""
    text = "No transaction is open, so nothing was done."
    if last is None:
        return results.own("idle", text, failed=False)
    if isinstance(fate := last.fate(), Declined):
        text += f" The last one changed nothing. {_sentence(fate)}"
        return results.own("idle", text, failed=committing)
    if isinstance(fate, Stuck):
        reply = results.own("stuck", f"{text} {_fate(fate, last)}", epoch=last.epoch)
    else:
        text += f" The last one, {last.epoch}, {'committed' if last.committed else 'aborted'}."
        reply = results.own("idle", text, failed=False)
    return results.extended(reply, *_releases(last)) if last.committed else reply


def aborted(fate: Aborted | Stuck, batch: Batch) -> Json:
    """The answer to `abort`."""
    if isinstance(fate, Aborted):
        text = f"Transaction {batch.epoch} aborted. Its calls were undone or dropped."
        return results.own("aborted", text, epoch=batch.epoch, failed=False)
    return results.own("stuck", _fate(fate, batch), epoch=batch.epoch)
