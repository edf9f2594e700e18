"""One lifeline of one run, with no I/O: a driver carries its messages and performs its actions."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

from hitherto.guards.errors import Violation
from hitherto.guards.explanation import MonitorExplainer
from hitherto.guards.stamps import message_id
from hitherto.guards.state import COUNT, KNOWN, SOUND, TRUTHS, Known, State
from hitherto.values import shapes
from hitherto.values.encoding import as_seen
from hitherto.values.packing import Packed
from hitherto.workflows.errors import RunFailed, WorkflowError, failure
from hitherto.workflows.language.definition import Definition, Fork, Instruction, Jump
from hitherto_spec.workflows.projection import Decide, Hear, Tell
from hitherto_spec.workflows.tree import Act, Expression, Place

Line: TypeAlias = dict[str, Any]
# An action to perform and `finish`, a message, a `time`, a turn for the others, or nothing more.
Need: TypeAlias = Act | Literal["message", "time", "turn", "nothing"]

_STEPS_A_TURN = 200


class Message(NamedTuple):
    sender: str
    number: int  # of the event that sent it
    content: dict[str, Packed] | bool  # variables, or which way a test went
    known: Known


class Stepper:
    """Every method that makes an event raises RunFailed, and the stepper is then of no more use.

    If it `is_timed`, the driver sets `time` before `start`, and whenever that is the need. An
    action's time is in its outcome instead, so that one commit stores both (W39).
    """

    def __init__(
        self,
        definition: Definition,
        run: str,
        lifeline: str,
        post: Callable[[str, Message], object],
        record: Callable[[Line], object] | None,
    ) -> None:
        self.definition, self.run, self.lifeline = definition, run, lifeline
        self.inbox: dict[str, deque[Message]] = defaultdict(deque)  # by sender, in order
        self.variables: dict[str, Packed] = {}
        self.position = self.count = 0
        self.state: State | None = None
        self.is_timed = lifeline in definition.timed
        self.time: float | None = None  # for the next step, which uses it up
        self._post, self._record = post, record
        self._code = definition.instructions[lifeline]
        self._unpack = definition.codec.unpack
        self._read: Iterable[str] = ()
        if (guards := definition.guards) is not None:
            # Only one monitor ever has this name in this run, however often the run is resumed.
            self.state = guards.start(lifeline, "workflow")
            self._program, self._read = guards.program(lifeline), guards.plan.variables

    @property
    def place(self) -> Place:
        """The statement that it is at."""
        match self.instruction:
            case Act() as act:
                return act.place
            case Tell(message) | Hear(message):
                return message.place
            case Fork(on):
                return on.test.place
        program = self.definition.program
        return program.result.place if program.result and self.count else program.place

    @property
    def instruction(self) -> Instruction | None:
        return self._code[self.position] if self.position < len(self._code) else None

    def start(self, arguments: dict[str, Packed]) -> None:
        """The start lifeline's first event."""
        try:
            self._event(arguments)
            self.time = None
        except Exception as error:
            place = self.definition.program.place
            raise failure(self.run, self.lifeline, "", place, error) from error

    def advance(self, steps: int = _STEPS_A_TURN) -> Need:
        code, variables = self._code, self.variables
        try:
            for _ in range(steps):
                if self.position == len(code):
                    return "nothing"
                step, target = code[self.position], self.position + 1
                if self.is_timed and self.time is None and self._is_due(step):
                    return "time"
                if type(step) is Hear:
                    if self._receive(step.message.sender) is None:
                        return "message"
                elif type(step) is Tell:
                    self._send(step.message.receiver, {n: variables[n] for n in step.message.names})
                elif type(step) is Act:
                    if step.is_action:
                        return step
                    value = step.expression.evaluate(*self.inputs(step.expression))
                    packed = self.definition.pack_result(step, value)
                    self._event(_assignments(step, packed), step.label)
                elif type(step) is Fork:
                    on = step.on
                    taken = self._decide(on) if type(on) is Decide else self._receive(on.test.owner)
                    if taken is None:
                        return "message"
                    target = target if taken else step.target
                elif type(step) is Jump:
                    target = step.target
                self.position = target
                if type(step) is not Jump:
                    self.time = None
        except Exception as error:
            raise self.failure(error) from error
        return "turn"

    def inputs(self, expression: Expression) -> list[Any]:
        """Copies of the variables that it reads."""
        return [self._unpack(self.variables[name]) for name in expression.names]

    def check_unchanged(self, act: Act, inputs: list[Any]) -> None:
        """What a variable's own method does to it would be lost, since it has a copy."""
        if act.receiver is not None:
            after = inputs[act.expression.names.index(act.receiver)]
            if self.definition.codec.pack(after) != self.variables[act.receiver]:
                message = f"it changed only a copy of `{act.receiver}`"
                raise WorkflowError(message, hint="have it return a new value, and assign that")

    def outcome(self, result: Packed, time: float | None) -> Packed:
        """What is stored of an action."""
        return {"result": result, "time": time} if self.is_timed else result

    def parts_of(self, outcome: Packed) -> tuple[Packed, float | None]:
        return (outcome["result"], outcome["time"]) if self.is_timed else (outcome, None)

    def weigh(self, act: Act, outcome: Packed) -> None:
        """Raises what the event would, and changes nothing. This comes before the commit."""
        if self.state is not None:
            result, time = self.parts_of(outcome)
            values = self._readable(_assignments(act, result))
            self._check(self._step(self.state, values, act.label, (), time))

    def finish(self, act: Act, outcome: Packed) -> None:
        try:
            result, self.time = self.parts_of(outcome)
            self._event(_assignments(act, result), act.label)
        except Exception as error:
            raise self.failure(error) from error
        self.position, self.time = self.position + 1, None

    def result(self) -> Any:
        """The run's, at the lifeline that returns it."""
        last = self.definition.program.result
        assert last is not None
        try:
            value = last.expression.evaluate(*self.inputs(last.expression))
            value = shapes.admit(last.annotation, value, "the workflow's result")
            return self._unpack(self.definition.codec.pack(value))
        except Exception as error:
            raise failure(self.run, self.lifeline, "", last.place, error) from error

    def failure(self, cause: BaseException) -> RunFailed:
        action = getattr(self.instruction, "label", "")
        return failure(self.run, self.lifeline, action, self.place, cause)

    def _is_due(self, step: Instruction) -> bool:
        """Whether this step makes its event at once. No time is read ahead of a wait."""
        match step:
            case Hear(message):
                return bool(self.inbox[message.sender])
            case Fork(on):
                return type(on) is Decide or bool(self.inbox[on.test.owner])
            case Act():
                return not step.is_action
        return type(step) is Tell

    def _decide(self, on: Decide) -> bool:
        asks = on.test.asks
        if isinstance(asks, str):
            self._event(None, decides=asks)
            answer = self._verdict(asks)
        else:
            answer = shapes.admit(shapes.BOOL, asks.evaluate(*self.inputs(asks)), "the condition")
            self._event(None)
        taken: bool = answer != on.test.negated
        for other in on.if_taken if taken else on.if_not:
            self._send(other, taken)
        return taken

    def _verdict(self, guard: str) -> bool:
        assert self.state is not None
        return self.state[TRUTHS][self._program.verdicts[guard]]

    def _send(self, to: str, content: dict[str, Packed] | bool) -> None:
        self._event(None, to=to)
        known = () if self.state is None else self.state[KNOWN]
        self._post(to, Message(self.lifeline, self.count, content, known))

    def _receive(self, sender: str) -> dict[str, Packed] | bool | None:
        if not (waiting := self.inbox[sender]):
            return None
        content = (message := waiting.popleft()).content
        self._event(None if isinstance(content, bool) else content, "", message)
        return content

    def _event(
        self,
        values: dict[str, Packed] | None,
        label: str = "",
        heard: Message | None = None,
        to: str = "",
        decides: str = "",
    ) -> None:
        if (state := self.state) is not None:
            incoming = () if heard is None else (heard.known,)
            readable = values and self._readable(values)
            self.state = state = self._step(state, readable, label, incoming, self.time)
        self.count += 1
        if values:
            self.variables.update(values)
        if self._record is not None:
            shown = values and {name: as_seen(self._unpack(one)) for name, one in values.items()}
            line = {
                "run": self.run,
                "lifeline": self.lifeline,
                "event": label,
                "set": shown,
                "recv": heard and message_id(heard.sender, heard.number),
                "send": to and message_id(self.lifeline, self.count),
                "to": to,
            }
            decision = {"decide": decides, "result": self._verdict(decides)} if decides else {}
            when = {"time": self.time} if self.is_timed else {}
            self._record({key: value for key, value in line.items() if value} | when | decision)
        if state is not None and not state[SOUND]:
            self._check(state)

    def _step(
        self,
        state: State,
        values: dict[str, Any] | None,
        label: str,
        incoming: Iterable[Known],
        time: float | None,
    ) -> State:
        if self.is_timed:
            return self._program.step(state, values, label, incoming, time)
        return self._program.step(state, values, label, incoming)

    def _readable(self, values: dict[str, Packed]) -> dict[str, Any]:
        """What the monitor is given. A packed scalar is itself."""
        for one in values.values():
            if type(one) is dict or type(one) is list:
                return {n: self._unpack(one) for n, one in values.items() if n in self._read}
        return values

    def _check(self, state: State) -> None:
        if state[SOUND]:
            return
        assert self.definition.guards is not None
        name = next(n for n, slot in self._program.invariants.items() if not state[TRUTHS][slot])
        reason = MonitorExplainer(self.definition.guards, self.lifeline, state).explanation_of(
            name, None
        )
        raise Violation(reason, name=name, run=self.run, lifeline=self.lifeline, index=state[COUNT])


def _assignments(act: Act, result: Packed) -> dict[str, Packed]:
    if not act.unpacks:
        return dict.fromkeys(act.targets, result)
    return act.assignments(result["tuple"]) if act.targets else {}
