"""One event in, and out what the agent is to do."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from hitherto.guards.conversation.hooks import Hooks, Mode
from hitherto.guards.conversation.messages import DENIED
from hitherto.guards.conversation.policy import require_checks
from hitherto.guards.guards import Guards
from hitherto.integrations.hook import protocol
from hitherto.integrations.hook.session import GO_ON, Moment, Verdict
from hitherto.integrations.hook.store import Letter, Store, default_folder
from hitherto.values.encoding import as_seen
from hitherto_spec.errors import GuardError, HithertoError
from hitherto_spec.text import in_ascii, printable
from hitherto_spec.values import spell

_Path: TypeAlias = str | os.PathLike[str]

DEFAULT_TIMEOUT = 10.0
_IN_DOUBT = (
    "That rests on an earlier call which has no answer, and so may or may not have run. If it is "
    f"running, wait for it. If it never ran, the user can say so by typing `{GO_ON}`."
)


@dataclass(frozen=True)
class Reply:
    """`status` is the command's exit status: 2 blocks, and 0 leaves the call to the agent's rules.

    `denied` names the guards that are false, also when they are only observed.
    """

    status: int = 0
    message: str = ""
    denied: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        raise TypeError("a reply is no condition: compare its `status`")


def hook(
    guards: _Path,
    event: protocol.Given,
    *,
    state: _Path | None = None,
    mode: Mode = "enforce",
    context: object = None,
    record: _Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Reply:
    """Takes one event of a coding agent, as JSON text or as a mapping, as `hitherto hook` does.

    It raises no error: a failure of any kind is a reply that blocks.
    """
    heard = None
    try:
        heard = protocol.read(event)
        Hooks.checked(mode)
        if not timeout >= 0:
            raise HithertoError("the timeout must be 0 seconds or more")
        path, root = _fixed(guards), default_folder() if state is None else _fixed(state)
        store = Store(root, path, heard.session_id, None if record is None else _fixed(record))
        verdict = _handle(store, path, heard, Moment(time.time(), as_seen(context)), mode, timeout)
    except Exception as error:
        is_call = isinstance(heard, protocol.PreToolUse)
        lead = "This call was not made, because Hitherto's hook" if is_call else "Hitherto's hook"
        return Reply(protocol.failing_status(event), f"{lead} failed: {_cause(error)}")
    if verdict is None:
        return Reply()
    lines = [*map(printable, verdict.denied.for_model.split("\n"))]
    reason = "\n".join(lines + [_IN_DOUBT] * verdict.is_in_doubt)
    if mode == "observe":
        return Reply(0, f"Hitherto would deny this call. {reason}", verdict.denied.names)
    return Reply(protocol.BLOCK, f"{DENIED} {reason}", verdict.denied.names)


def _handle(
    store: Store, path: Path, event: protocol.Event, now: Moment, mode: Mode, timeout: float
) -> Verdict | None:
    is_call = isinstance(event, protocol.PreToolUse)
    posted = None if is_call else store.post(Letter(event, *now))
    lines: list[dict[str, Any]] = []
    try:
        guards = _loaded(path)
        with store.locked(timeout):
            state, letters = store.load()
            for letter in letters:
                state.session.hear(letter.event, Moment(letter.time, letter.context))
            verdict = None
            if isinstance(event, protocol.PreToolUse):
                now = now._replace(time=time.time())  # an approval may have expired meanwhile
                verdict = state.session.judge(event, now, guards, mode, lines.append)
            else:
                state.session.settle(guards, mode, lines.append)
            store.save(state, "".join(f"{in_ascii(spell(line))}\n" for line in lines))
            return verdict
    except Exception:
        if posted is not None and isinstance(event, protocol.UserPromptSubmit):
            posted.unlink(missing_ok=True)  # it is blocked, so the agent never sees it
        raise


def _loaded(path: Path) -> Guards:
    guards = Guards.load(path)
    try:
        require_checks(guards._compiled, None, guarded=False)
    except GuardError as error:
        hint = "the hook asks only invariants, and there: write `invariant NAME at Assistant: ...`"
        raise GuardError(error.message, hint=hint, file=str(path)) from None
    return guards


def _fixed(given: _Path) -> Path:
    """A hook runs wherever the agent has gone, and must find the same files from there."""
    if not (path := Path(given).expanduser()).is_absolute():
        hint = 'give the whole path, as in "$CLAUDE_PROJECT_DIR/agent.cpl"'
        raise HithertoError("this path is relative", hint=hint, file=str(path))
    return path


def _cause(error: Exception) -> str:
    if isinstance(error, HithertoError):
        # The model reads this, and may not be meant to know the context.
        return "`context` does not fit the guards" if "`context" in error.message else str(error)
    return printable(f"{type(error).__name__}: {error}")
