"""`hitherto hook`. It starts for every tool call, so it is kept apart from `cli` and its imports.

An agent lets a call through on any exit status but 2. So nothing may escape from here.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from typing import NoReturn

SUMMARY = "Guard a coding agent's tool calls, as the command of its hooks."
_BLOCK = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, f"{message}\n{self.format_usage().strip()}")


def _parser() -> _Parser:
    about = f"{SUMMARY} It reads one event from standard input. Exit status 2 blocks the call."
    parser = _Parser("hitherto hook", description=about, allow_abbrev=False)
    add = parser.add_argument
    add("guards", metavar="GUARDS", help="The guard file, by its whole path.")
    add("--observe", action="store_true", help="Report each denial, and let the call go ahead.")
    add("--context", metavar="JSON", default="null", help="The value of `context`.")
    add("--record", metavar="FOLDER", help="Write a trace of each session there.")
    add("--state", metavar="FOLDER", help="Where sessions are kept. [~/.local/state/hitherto/hook]")
    add("--timeout", metavar="SECONDS", type=float, default=10, help="To wait for the lock. [10]")
    return parser


def run(arguments: Sequence[str]) -> int:
    try:
        status, message = _answer(arguments)
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:  # --help
            return 0
        status, message = _BLOCK, f"Hitherto's hook failed: {error!r}"
    try:
        if status:  # Codex blocks only if there is a reason
            print(message, file=sys.stderr, flush=True)
        elif message:  # never a decision: "allow" would skip the agent's own question
            print(json.dumps({"systemMessage": message}), flush=True)
    except (OSError, ValueError):
        return _BLOCK
    return status


def _answer(arguments: Sequence[str]) -> tuple[int, str]:
    from hitherto.integrations.hook import hook, protocol
    from hitherto_spec import exact_json

    try:
        options = _parser().parse_args(arguments)
        context = exact_json.loads(options.context)
    except (argparse.ArgumentError, ValueError) as error:
        cause = f"--context is not JSON: {error}" if isinstance(error, ValueError) else error
        event = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
        return protocol.failing_status(event), f"hitherto hook: {cause}"
    reply = hook(
        options.guards,
        sys.stdin.buffer.read(),
        state=options.state,
        mode="observe" if options.observe else "enforce",
        context=context,
        record=options.record,
        timeout=options.timeout,
    )
    return reply.status, reply.message
