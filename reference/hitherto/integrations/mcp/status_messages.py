"""What the client, and so its model, is told of a call that was not simply made."""

from hitherto.guards.conversation.messages import DENIED
from hitherto.integrations.mcp import messages, results
from hitherto.integrations.mcp.config import TransactionConfig
from hitherto.integrations.mcp.effects import ProxiedCall
from hitherto.integrations.mcp.messages import Json
from hitherto.integrations.mcp.transactions import ProxyTransaction
from hitherto.settlement.errors import Aborted, Declined, Stuck

_NOT_MADE = "This call was not made, for this reason:"
_STATES = {
    "done": "was made",
    "queued": "is not made yet, and will be",
    "started": "is stuck",
    "abandoned": "was given up by a person",
}


def not_made(status: str, why: str) -> Json:
    """By these first words, `hitherto check` knows in a transcript that the call is no event."""
    start = DENIED if status == "denied" else _NOT_MADE
    return results.own(status, f"{start} {why}")


def queued(name: str, tx: ProxyTransaction, tx_config: TransactionConfig) -> Json:
    committers = "` or `".join(tx_config.committers)
    text = (
        f"Queued: `{name}` has not happened yet. It is made when `{committers}` commits the "
        "transaction, and dropped if that aborts."
    )
    return results.own("queued", text, epoch=tx.epoch, failed=False)


def failed(
    outcome: Aborted | Stuck, tx: ProxyTransaction, tx_config: TransactionConfig, leaving: str = ""
) -> Json:
    """A stuck commit is over for the client. Any other failure waits for its `abort`, unless the
    session is ending, for the reason `leaving`."""
    text = _describe(outcome, tx)
    if leaving:
        text += f" This session is over, since {leaving}."
    elif tx_config.abort and not tx.committed:
        text += f" No call is made until you call `{tx_config.abort}`."
    status = "aborted" if isinstance(outcome, Aborted) else "stuck"
    reply = results.own(status, text, epoch=tx.epoch)
    return results.extended(reply, *_releases(tx)) if tx.committed else reply


def _sentence(outcome: Aborted | Stuck) -> str:
    return outcome.message[0].upper() + outcome.message[1:].rstrip(".") + "."


def _describe(outcome: Aborted | Stuck, tx: ProxyTransaction) -> str:
    if isinstance(outcome, Aborted):
        return f"{_sentence(outcome)} Nothing of it stands: its calls were undone or dropped."
    if tx.committed:
        stands = "It cannot be aborted, and the calls that were made stand."
    else:
        stands = "Not all of it is undone."
    task = "find out what happened" if tx.in_doubt else "mend the cause, and settle it"
    return f"{_sentence(outcome)} {stands} Do not repeat it. Tell the user: a person must {task}."


def declined(outcome: Declined, tx: ProxyTransaction, tx_config: TransactionConfig) -> Json:
    """The server's own error, if its last word was one."""
    proxied = tx.declined
    reply = (proxied and proxied.refusal) or results.own("failed", _sentence(outcome))
    if not tx_config.committers:
        return reply
    text = f"`{outcome.tool}` did not happen. Transaction {tx.epoch} is over, and changed nothing."
    return results.extended(reply, text)


def committed_text(tx: ProxyTransaction) -> str:
    return f"Transaction {tx.epoch} committed."


def committed(tx: ProxyTransaction, last: ProxiedCall | None, tx_config: TransactionConfig) -> Json:
    """`last` is the call that committed it, whose own result comes first."""
    text = committed_text(tx)
    others = _releases(tx, last)
    if last is None:
        reply = results.own("committed", text, epoch=tx.epoch, failed=False)
        return results.extended(reply, *others)
    if last.reply is None:
        # With no result to give, only an error gets past a client that checks output schemas.
        lost = f"`{last.rule.name}` was found to have happened, but its result is lost."
        reply = results.own("result lost", f"{lost} Do not repeat it.", epoch=tx.epoch)
    else:
        meta = {messages.STATUS: "committed", messages.EPOCH: tx.epoch}
        reply = results.extended(last.reply, meta=meta)
    return results.extended(reply, text, *others) if tx_config.committers else reply


def repeated(tx: ProxyTransaction, proxied: ProxiedCall, tx_config: TransactionConfig) -> Json:
    """The answer to a call that is the same as `proxied`'s, whose own answer was never heard."""
    text = "This call was not made. The same call was cancelled too late, and "
    blocks: list[str | Json] = []
    if tx.under_way:
        text += "is still under way. Call again later, to learn what became of it."
    elif (outcome := tx.outcome()) is not None:
        text += "is stuck."
        blocks = [_describe(outcome, tx), *_releases(tx, proxied)]
    else:
        text += "did happen. Call again only if it is to happen twice. Its answer was:"
        blocks += results.content_of(committed(tx, proxied, tx_config))
    return results.extended(results.own("refused", text, epoch=tx.epoch), *blocks)


def _releases(tx: ProxyTransaction, but: ProxiedCall | None = None) -> list[str | Json]:
    blocks: list[str | Json] = []
    proxied_calls = [
        proxied for proxied in tx.proxied_calls if proxied.rule.queues and proxied is not but
    ]
    states = tx.states() if proxied_calls else {}
    for number, proxied in enumerate(proxied_calls, 1):
        state = states.get(proxied.id, "dropped")
        blocks.append(f"Queued call {number}, `{proxied.rule.name}`, {_STATES.get(state, state)}.")
        if state == "done" and proxied.reply is not None:
            blocks += results.content_of(proxied.reply)
    return blocks


def nothing_open(last: ProxyTransaction | None, *, committing: bool) -> Json:
    """This may be the retry of a request whose answer was never heard, so it tells all again."""
    text = "No transaction is open, so nothing was done."
    if last is None:
        return results.own("idle", text, failed=False)
    if isinstance(outcome := last.outcome(), Declined):
        text += f" The last one changed nothing. {_sentence(outcome)}"
        return results.own("idle", text, failed=committing)
    if isinstance(outcome, Stuck):
        reply = results.own("stuck", f"{text} {_describe(outcome, last)}", epoch=last.epoch)
    else:
        text += f" The last one, {last.epoch}, {'committed' if last.committed else 'aborted'}."
        reply = results.own("idle", text, failed=False)
    return results.extended(reply, *_releases(last)) if last.committed else reply


def undone(tx: ProxyTransaction) -> Json:
    text = f"Transaction {tx.epoch} aborted. Its calls were undone or dropped."
    return results.own("aborted", text, epoch=tx.epoch, failed=False)


def aborted(outcome: Aborted | Stuck, tx: ProxyTransaction) -> Json:
    """The answer to `abort`."""
    if isinstance(outcome, Aborted):
        return undone(tx)
    return results.own("stuck", _describe(outcome, tx), epoch=tx.epoch)
