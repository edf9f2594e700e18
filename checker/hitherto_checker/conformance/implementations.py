"""Putting questions to an implementation, whatever it does in return."""

import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from hitherto_checker.conformance import answers, features, questions, registry
from hitherto_checker.conformance.process import Fault, Process
from hitherto_checker.conformance.questions import Message
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.text import clip, did_you_mean

Handler: TypeAlias = Callable[[dict[str, Any]], dict[str, Any]]
Implementation: TypeAlias = str | Sequence[str | os.PathLike[str]] | Handler

DEFAULT_TIMEOUT = 10.0
MOST_HANGS = 5  # in a row
NOT_ASKED = "not asked"
_LEAST_SECONDS_TO_START = 10.0


@dataclass(frozen=True)
class Reply:
    answer: Any = None  # in normal form
    error: str | None = None
    declined: str | None = None  # why it has no answer, though nothing went wrong


class Session:
    """A context manager. A process that misbehaves is ended, and another takes over."""

    def __init__(self, implementation: Implementation, timeout: float) -> None:
        if isinstance(timeout, bool) or not timeout > 0:
            raise HithertoError("the timeout must be more than 0 seconds")
        self._target = _resolve(implementation)
        self._timeout = timeout
        self._process: Process | None = None
        self._asked = self._hangs_in_a_row = 0
        self.hangs = 0
        self.given_up: str | None = None  # why no more questions are put
        self.warnings: list[str] = []

    def __enter__(self) -> Self:
        try:
            self.name, offered = self._greet()
        except BaseException as error:
            self.discard()
            if not isinstance(error, Fault | BadValue):
                raise
            label = "the function" if callable(self._target) else f"`{shlex.join(self._target)}`"
            cause, *said = str(error).split("\n")
            telling = [line for line in said if "error" in line.lower()] or said
            message = f"{label} did not answer `hello`: {cause}"
            raise HithertoError(message, hint="; ".join(telling[-3:])) from None
        for unknown in sorted(set(offered) - set(features.FEATURES)):
            guess = did_you_mean(unknown, features.FEATURES)
            self.warnings.append(
                f"there is no feature `{clip(unknown)}`" + f"; {guess}" * bool(guess)
            )
        self.features = features.implied(offered) & set(features.FEATURES)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.discard()
        elif self._process is not None and not self._process.close():
            self.warnings.append(f"{self.name} did not exit when its input closed, and was ended")

    def ask(self, question: Message) -> Reply:
        if self.given_up is not None:
            return Reply(error=f"{NOT_ASKED}: {self.given_up}")
        try:
            if self._process is None and not callable(self._target):
                self._restart()
            reply = self._put(question)
            self._hangs_in_a_row = 0
        except Fault as fault:
            self.discard()
            self.hangs += fault.hung
            self._hangs_in_a_row = self._hangs_in_a_row + 1 if fault.hung else 0
            if self._hangs_in_a_row >= MOST_HANGS:
                self.given_up = f"it hung on {MOST_HANGS} questions in a row"
            return Reply(error=str(fault))
        except BadValue as nonsense:
            self.discard()
            return Reply(error=f"its reply is nonsense: {nonsense.message}")
        return reply

    def _put(self, question: Message) -> Reply:
        self._asked += 1
        request = {"op": question["op"], "id": self._asked, **question}
        reply = self._exchange(request, self._timeout)
        if "id" not in reply:
            raise BadValue(f"it has no `id`: {clip(questions.encode(reply))}")
        if not answers.same(reply["id"], self._asked):
            given = clip(questions.encode(reply["id"]))
            raise BadValue(f"its `id` is {given}, and the request's was {self._asked}")
        if reply.get("error") is not None:
            return Reply(error=f"it replied with an error: {clip(str(reply['error']), 500)}")
        if reply.get("declined") is not None:
            return Reply(declined=clip(str(reply["declined"]), 500))
        return Reply(answers.read(question, reply))

    def _restart(self) -> None:
        try:
            self._greet()
        except (Fault, HithertoError) as error:
            self.given_up = "it could not be started again"
            raise Fault(f"{self.given_up}: {error}") from None

    def _greet(self) -> tuple[str, list[str]]:
        if not callable(self._target):
            try:
                self._process = Process(self._target)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                raise HithertoError(f"cannot run `{self._target[0]}`: {cause}") from None
        hello = {"op": "hello", "protocol": questions.PROTOCOL}
        match self._exchange(hello, max(self._timeout, _LEAST_SECONDS_TO_START)):
            case {"name": str(name), "features": [*offered]} if all(
                isinstance(feature, str) for feature in offered
            ):
                return clip(name), offered
            case {"error": str(excuse)}:
                raise Fault(clip(excuse, 500))
        raise BadValue("the reply needs a `name`, and `features` as a list of strings")

    def _exchange(self, request: Message, seconds: float) -> Message:
        line = questions.encode(request)
        if self._process is not None:
            return questions.decode(self._process.exchange(line, seconds))
        assert callable(self._target)
        try:
            # Through JSON, so that a function is held to the same protocol as a process.
            reply = questions.encode(self._target(questions.decode(line)))
        except Exception as error:
            raise Fault(f"it raised {type(error).__name__}: {clip(str(error), 500)}") from None
        return questions.decode(reply)

    def discard(self) -> None:
        """The next question goes to a new process."""
        if self._process is not None:
            self._process.kill()
            self._process = None


def _resolve(implementation: Implementation) -> Handler | list[str]:
    if callable(implementation):
        return implementation
    if isinstance(implementation, str) and implementation in registry.NAMES:
        return registry.OWN.get(implementation) or registry.command(implementation)
    if isinstance(implementation, str):
        try:
            command = shlex.split(implementation, posix=os.name != "nt")
        except ValueError as error:
            raise HithertoError(f"cannot read the command line: {error}") from None
    elif isinstance(implementation, os.PathLike):
        command = [os.path.abspath(implementation)]
    else:
        command = [os.fspath(part) for part in implementation]
    if not command or not shutil.which(command[0]):
        program = command[0] if command else ""
        hint = f"give one of {', '.join(registry.NAMES)}, or a command line in one argument"
        if os.path.isfile(program):
            hint = f"name what runs it too, as in 'node {program}'; or chmod +x, and give a path"
        elif isinstance(implementation, str) and os.path.isfile(implementation):
            hint = f'quote a path with spaces again inside, as in "{shlex.quote(implementation)}"'
        raise HithertoError(
            f"`{clip(program)}` is no built-in implementation, and no program that can be run",
            hint=did_you_mean(program, registry.NAMES, hint),
        )
    return command
