"""A built-in implementation on a pair of streams."""

import math
import sys
from collections.abc import Callable
from typing import IO

from hitherto_checker.conformance import features, questions, registry
from hitherto_checker.conformance.builtin import Builtin
from hitherto_checker.conformance.process import Fault, Process
from hitherto_checker.conformance.questions import Message
from hitherto_spec import limits
from hitherto_spec.errors import BadValue, HithertoError

_NOT_TEXT: Message = {"id": None, "error": "the line is not UTF-8"}


def serve(name: str, requests: IO[bytes] | None = None, replies: IO[bytes] | None = None) -> None:
    """Answers each line of `requests` until they end. Both streams default to the standard ones."""
    requests, replies = requests or sys.stdin.buffer, replies or sys.stdout.buffer
    if name != "lean":
        implementation = registry.load(name)
        _converse(lambda line: questions.encode(_reply(implementation, line)), requests, replies)
        return
    process = Process(registry.command(name))
    try:
        _converse(lambda line: _relay(process, line), requests, replies)
    finally:
        process.close()


def _relay(process: Process, line: bytes) -> str:
    try:
        return process.exchange(line.decode("utf-8-sig").strip(), math.inf).strip()
    except UnicodeDecodeError:
        return questions.encode(_NOT_TEXT)
    except Fault as fault:
        raise HithertoError(f"the Lean program has stopped: {fault}") from None


def _converse(answer: Callable[[bytes], str], requests: IO[bytes], replies: IO[bytes]) -> None:
    while line := requests.readline(limits.TRACE_LINE_BYTES + 1):
        if len(line) > limits.TRACE_LINE_BYTES:
            while line and not line.endswith(b"\n"):
                line = requests.readline(limits.TRACE_LINE_BYTES)
            reply = questions.encode(
                {"id": None, "error": "the line is longer than the limit of 16 MB"}
            )
        elif not line.removeprefix(b"\xef\xbb\xbf").strip():
            continue
        else:
            reply = answer(line)
        replies.write(reply.encode() + b"\n")
        replies.flush()


def _reply(implementation: Builtin, line: bytes) -> Message:
    number = None
    try:
        request = questions.decode(line.decode())
        if isinstance(request.get("id"), int | str):
            number = request["id"]
        if request.get("op") == "hello":
            if request.get("protocol") != questions.PROTOCOL:
                raise BadValue(f"this is protocol {questions.PROTOCOL}")
            return implementation(request)
        questions.check(request)
        question = questions.known_part(request)
        if lacking := features.needed(question) - features.implied(implementation.features):
            raise BadValue(f"{implementation.name} lacks {', '.join(sorted(lacking))}")
        return implementation({**question, "id": number})
    except UnicodeDecodeError:
        return _NOT_TEXT
    except HithertoError as error:
        return {"id": number, "error": error.message + f"; {error.hint}" * bool(error.hint)}
    except Exception as error:  # a peer's, which is a result and must not end the conversation
        return {"id": number, "error": f"{type(error).__name__}: {error}"}
