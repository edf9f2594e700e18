"""Turning the core's records into a ledger's rows, and rows back into transactions."""

from collections.abc import Callable, Mapping
from typing import Any

from hitherto.settlement import fitness
from hitherto.settlement.arguments import Stored
from hitherto.settlement.core.state import Saved, SavedCall
from hitherto.settlement.definitions import Definition
from hitherto.settlement.ledgers.rows import CallRow, SoleLedger, TransactionRow
from hitherto.settlement.live import Effect, Live
from hitherto.values.data import Frozen
from hitherto_spec.settlement import messages as m

OVER = ("done", "failed", "undone", "abandoned")


class Journal:
    """Gathers what has changed, and writes it in one commit."""

    def __init__(self, ledger: SoleLedger) -> None:
        self._ledger = ledger
        self.pending: dict[Live, set[int]] = {}  # the numbers of the calls to write

    def note(self, live: Live, record: m.Record) -> None:
        live.phase = record.phase
        for number, state in record.calls:
            live.effects[number - 1].state = state
        rebinds = (live.result is not None and live.tx.committed) or live.tx.reason == "declined"
        if self._ledger.durable or rebinds:
            self.pending.setdefault(live, set()).update(number for number, _ in record.calls)

    def amend(self, live: Live, effect: Effect) -> None:
        """A recorded call's detail has changed."""
        if self._ledger.durable:
            self.pending.setdefault(live, set()).add(effect.number)

    def flush(self) -> None:
        rows = [_row(live, numbers) for live, numbers in self.pending.items()]
        self._ledger.write(rows)
        for live in self.pending:
            live.resolved = False
            if live.tx.committed:
                live.result = None
        self.pending.clear()


def _row(live: Live, numbers: set[int]) -> TransactionRow:
    tx, count = live.tx, len(live.effects)
    while count and live.effects[count - 1].state is None:
        count -= 1
    assert live.phase is not None
    calls = [_call_row(live.effects[number - 1]) for number in sorted(numbers)]
    result = live.result if tx.committed else None
    head = (live.epoch, live.phase, tx.committed, tx.reason, live.key, count, live.began_at)
    return TransactionRow(*head, calls, result, live.resolved)


def _call_row(effect: Effect) -> CallRow:
    request, state, began = effect.request, effect.state, effect.began
    assert state is not None
    if state == "started" and effect.lacks_image:
        state, began = "waiting", None  # it cannot have run, and its undo would have no image
    ended = effect.ended if state in OVER else None
    head = (effect.number, effect.name, request.kind, state, request.scopes)
    return CallRow(*head, began, ended, detail_of(effect))


def detail_of(effect: Effect) -> dict[str, Any]:
    request = effect.request
    detail: dict[str, Any] = {}
    if request.kind != "read":
        detail = {"args": effect.args, "idempotent": request.idempotent, "voids": request.voids}
        if isinstance(effect.args, Stored):
            detail["args"] = dict(effect.args)
            if effect.args.marks:
                detail["defaults"] = effect.args.marks
            if effect.args.scope_mark:
                detail["scoped"] = effect.args.scope_mark
        if effect.stem is not None:
            detail["stem"] = effect.stem
        if effect.typed:
            detail["typed"] = effect.typed
        for name, frozen in (("result", effect.stored_result), ("before", effect.before)):
            if frozen is not None:
                detail[name] = {"value": frozen.data, "typed": frozen.typed}
        if effect.doubt:
            detail["doubt"] = True
        if effect.error_text:
            detail["error"] = effect.error_text
        if effect.resolutions:
            detail["resolutions"] = effect.resolutions
    return detail


def revive(
    row: TransactionRow, live: Live, tools: Mapping[str, Definition], tick: Callable[[], int]
) -> Saved:
    """Fills `live` from `row`, and gives what the core needs."""
    live.key, live.phase, live.began_at = row.key, row.phase, row.began_at
    live.thread, live.abandoned = None, False
    calls = []
    for stored in row.calls:
        effect = _effect(row.epoch, stored, tools.get(stored.tool), committed=row.committed)
        if effect.began is not None and effect.ended is None:
            effect.ended = tick()
        live.effects.append(effect)
        calls.append(SavedCall(effect.request, stored.state, effect.doubt))
    return Saved(row.epoch, row.phase, row.committed, row.reason, row.key, calls)


def _effect(epoch: int, row: CallRow, tool: Definition | None, *, committed: bool) -> Effect:
    detail, scopes, unfit = row.detail, row.scopes, ""
    args = Stored(detail.get("args", {}), detail.get("defaults", {}), detail.get("scoped", ""))
    typed = detail.get("typed", [])
    over = row.state in ("dropped", "failed", "undone") or (committed and row.state == "done")
    if tool is None or row.kind == "read":
        tool = None
    elif (kind := tool.contract.kind) == "read" or (kind == "reversible") != (
        row.kind == "reversible"
    ):
        tool, unfit = None, f"it is a {kind} tool, and the call was {row.kind}"
    elif not over:
        try:
            scopes = fitness.check(tool, args, typed, scopes, version_1="stem" not in detail)
        except fitness.Unfit as problem:
            tool, unfit = None, str(problem)
    # A promise counts only if it held when the call was made, and holds still.
    idempotent, voids = detail.get("idempotent", False), detail.get("voids", False)
    # With no tool nothing can run, and the record keeps its promises for when there is one.
    request = m.Call(epoch, row.kind, scopes, idempotent=idempotent, voids=voids)
    if tool is not None:
        now = tool.contract
        request = m.Call(
            *(epoch, row.kind, scopes),
            idempotent=idempotent and now.idempotent,
            lookup=now.lookup is not None,
            voids=voids and now.voids,
            tries=now.tries,
        )
    effect = Effect(row.tool, tool, request, args, typed)
    why = unfit and f"the engine's `{row.tool}` does not fit the call, since {unfit}"
    effect.unfit = why
    effect.number, effect.state, effect.reply = row.number, row.state, "dropped"
    effect.began, effect.ended, effect.stem = row.began, row.ended, detail.get("stem")
    effect.stored_result, effect.before = _frozen(detail, "result"), _frozen(detail, "before")
    effect.doubt, effect.error_text = detail.get("doubt", False), detail.get("error", "")
    effect.resolutions = tuple(detail.get("resolutions", ()))
    return effect


def _frozen(detail: dict[str, Any], name: str) -> Frozen | None:
    return Frozen(detail[name]["value"], detail[name]["typed"]) if name in detail else None
