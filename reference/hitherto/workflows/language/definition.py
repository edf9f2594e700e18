"""All that is known of a workflow before it runs.

Each lifeline's program is the projection of the global one, flattened to a list with jumps, so
that a lifeline's place in it is one number, which can be saved.
"""

import contextlib
import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from hitherto.guards.compiled import Compiled
from hitherto.settlement.embedding import (
    Tool,
)
from hitherto.values import shapes
from hitherto.values.packing import Codec, Packed
from hitherto.workflows.errors import refusal
from hitherto.workflows.language.fingerprint import fingerprint, marks
from hitherto.workflows.language.labels import UsedLabels
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.guards.walking import timed_lifelines
from hitherto_spec.workflows.projection import (
    Branch,
    Decide,
    Follow,
    Hear,
    LocalBlock,
    Loop,
    Tell,
    project,
)
from hitherto_spec.workflows.tree import Act, Program


@dataclass
class Fork:
    """Go on if the test is taken, and otherwise to `target`."""

    on: Decide | Follow
    target: int = 0


@dataclass
class Jump:
    target: int = 0


Instruction: TypeAlias = Act | Tell | Hear | Fork | Jump


def flatten(block: LocalBlock, into: list[Instruction] | None = None) -> list[Instruction]:
    code = [] if into is None else into
    for statement in block:
        if not isinstance(statement, Branch | Loop):
            code.append(statement)
            continue
        fork, jump = Fork(statement.on), Jump(len(code))
        code.append(fork)
        flatten(statement.body if isinstance(statement, Loop) else statement.then, code)
        code.append(jump)
        fork.target = len(code)
        if isinstance(statement, Branch):
            jump.target = len(flatten(statement.otherwise, code))
    return code


@dataclass(frozen=True)
class Definition:
    program: Program  # its annotations are shapes
    signature: inspect.Signature
    guards: Compiled | None
    tools: list[Tool]
    codec: Codec

    @cached_property
    def instructions(self) -> dict[str, list[Instruction]]:
        return {name: flatten(project(self.program.body, name)) for name in self.program.lifelines}

    @cached_property
    def fingerprint(self) -> str:
        if self.guards is None:
            return fingerprint(self.program, "", self.codec)
        plan = self.guards.plan
        digest = fingerprint(self.program, plan.digest, self.codec)
        return marks(self.program, plan, self.codec) + digest

    @cached_property
    def timed(self) -> frozenset[str]:
        """The lifelines whose events have a time (G54)."""
        timed = timed_lifelines(self.program.guards)
        return frozenset(one for one in self.program.lifelines if timed & {None, one})

    @cached_property
    def used_labels(self) -> UsedLabels | None:
        return UsedLabels(self.program) or None

    @cached_property
    def packed_defaults(self) -> dict[str, Packed]:
        packed: dict[str, Packed] = {}
        for name, parameter in self.signature.parameters.items():
            if parameter.default is not parameter.empty:
                with contextlib.suppress(HithertoError):  # a run that takes it says what is wrong
                    packed |= self.pack_named({name: parameter.default})
        return packed

    def pack_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Packed]:
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise refusal(self.program.place, f"`{self.program.name}`: {error}") from None
        bound.apply_defaults()
        return self.pack_named(bound.arguments)

    def pack_named(self, arguments: dict[str, Any]) -> dict[str, Packed]:
        program = self.program
        try:
            return {
                name: self.codec.pack(shapes.admit(program.parameters[name], value, f"`{name}`"))
                for name, value in arguments.items()
            }
        except BadValue as error:
            message = f"an argument of `{program.name}`: {error.message}"
            raise refusal(program.place, message, error.hint) from None

    def pack_result(self, act: Act, value: Any) -> Packed:
        """What `act` gave, checked against its annotations. Raises BadValue."""
        if not act.targets:
            return None
        for shape in act.annotations:
            value = shapes.admit(shape, value, "its result" if act.is_action else "the value")
        if act.unpacks and not (isinstance(value, list | tuple) and len(value) == len(act.targets)):
            raise BadValue(f"the value is not a tuple or list of {len(act.targets)}")
        return self.codec.pack(tuple(value) if act.unpacks else value)


class Defined:
    """What the reader knows a workflow by."""

    _definition: Definition
