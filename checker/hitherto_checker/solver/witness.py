"""A model as trace lines, their replay on the oracle, and shrinking them.

The encoding allows more than real values do, so only the replay makes a model a witness.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from hitherto.guards.compiled import Compiled
from hitherto.guards.state import KNOWN, TRUTHS, Known, State
from hitherto_checker.solver.problem import GOAL, Held, Question, World
from hitherto_spec.errors import GuardError, HithertoError, TraceError
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.guards.walking import timed_lifelines
from hitherto_spec.values import (
    UNDEFINED,
    Value,
    copy_value,
    look_up,
)

Lines: TypeAlias = list[dict[str, Any]]  # until `finished`, `recv` holds positions of lines


class Judge:
    """Whether the formula holds at the last line: quickly by a monitor, surely by the oracle."""

    def __init__(self, question: Question, poll: Callable[[], None]) -> None:
        self._question, self._poll = question, poll
        self._file = question.as_file()
        self._compiled: Compiled | None = None

    def quickly(self, lines: Lines) -> bool:
        self._poll()
        compiled = self._compiled = self._compiled or Compiled(self._file)
        events = played(compiled, lines, self._question.world)
        has_held = all(v for verdicts in events for name, v in verdicts.items() if name != GOAL)
        return bool(events) and has_held and events[-1].get(GOAL, False)

    def surely(self, trace: Lines) -> bool:
        """Takes finished lines, and also holds them to the declarations.

        Raises GuardError if a file's kept names refuse them (G52).
        """
        question, run = self._question, moments(trace)
        world = question.world
        for event in run:
            if world.lifelines and event.lifeline not in world.lifelines:
                return False
            if not _is_typed(event.variables, world):
                return False
        for file in (file for file in world.files if file.kept):
            try:
                Oracle(run, file)
            except TraceError as error:
                raise GuardError(
                    f"a `keep` refuses the run that was found: {error.message}"
                ) from None
        oracle = Oracle(run, self._file)
        is_there = question.at in (None, run[-1].lifeline) and len(run) - 1 in oracle.named[GOAL]
        return is_there and not _broken(oracle, world)


def played(compiled: Compiled, lines: Lines, world: World) -> list[dict[str, bool]]:
    """The monitor's verdicts at each line. There are none if it, or a declaration, refuses one."""
    states: dict[str, State] = {}
    stamps: list[Known] = []
    events = []
    for line in lines:
        name = line["lifeline"]
        state = states.get(name) or compiled.start(name, "witness")
        incoming = [stamps[sender] for sender in line["recv"]]
        program = compiled.program(name)
        if not _is_typed(line["set"], world):
            return []
        try:
            time = [line.get("time", 0)] * program.timed
            states[name] = state = program.step(state, line["set"], line["event"], incoming, *time)
        except GuardError:
            raise  # a regex took too long, which says nothing of the formula
        except HithertoError:
            return []
        stamps.append(state[KNOWN])
        events.append({rule: state[TRUTHS][slot] for rule, slot in program.verdicts.items()})
    return events


def _is_typed(variables: Mapping[str, Value], world: World) -> bool:
    found = ((look_up(variables, path), types) for path, types in world.types.items())
    return all(v is UNDEFINED or any(one.admits(v) for one in types) for v, types in found)


def _broken(oracle: Oracle, world: World) -> list[Held]:
    def is_broken(held: Held) -> bool:
        asked = {e for e, event in enumerate(oracle.run) if held.at in (None, event.lifeline)}
        return not asked <= oracle.named[held.key]

    return list(filter(is_broken, world.held))


def broken(question: Question, trace: Lines) -> list[Held]:
    """What the question assumes to have held, and is false somewhere in `trace`."""
    try:
        return _broken(Oracle(moments(trace), question.as_file()), question.world)
    except (GuardError, TraceError):  # the search, once it knows of them, will say why
        return list(question.world.held)


def timed(trace: Lines, world: World) -> Lines:
    """With a time wherever the rest of a file needs one, and the question reads none."""
    needed = {one for file in world.files for one in timed_lifelines(file)}
    return [
        line | {"time": 0} if "time" not in line and needed & {None, line["lifeline"]} else line
        for line in trace
    ]


def is_plain(lines: Lines) -> bool:
    """Whether each event sends or receives at most one message, to or from one other event."""
    ends = [end for n, line in enumerate(lines) for sender in line["recv"] for end in (n, sender)]
    return len(ends) == len(set(ends))


def finished(lines: Lines) -> Lines:
    """The lines in the trace format."""
    senders = sorted({sender for line in lines for sender in line["recv"]})
    ids = {sender: f"m{n}" for n, sender in enumerate(senders, 1)}
    trace = []
    for position, line in enumerate(lines):
        receivers = (
            [o["lifeline"] for o in lines if position in o["recv"]] if position in ids else []
        )
        fields = line | {
            "recv": _one_or_list([ids[sender] for sender in line["recv"]]),
            "set": {name: copy_value(value) for name, value in line["set"].items()},
            "send": ids.get(position),
            "to": _one_or_list(list(dict.fromkeys(receivers))),
        }
        trace.append({key: value for key, value in fields.items() if value or key == "time"})
    return trace


def _one_or_list(items: list[str]) -> str | list[str]:
    return items[0] if len(items) == 1 else items
