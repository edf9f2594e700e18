"""Conversations."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from hitherto import Denied, Guards, HithertoError, Violation
from hitherto_checker.conformance.live import quietly
from hitherto_spec import conversations as c


@quietly()
def outcomes(
    guards: str, steps: Iterable[c.Step], guarded: Mapping[str, str], observe: bool
) -> list[c.Outcome]:
    """Of one that is left alone, which must be those of one that is resumed after every step."""
    steady, restless = Driver(guards, guarded, observe), Driver(guards, guarded, observe)
    found = []
    for number, step in enumerate(steps, 1):
        found.append(steady.step(step))
        if restless.step(step) != found[-1] or restless.step(c.Resume()).refused:
            raise HithertoError(f"step {number} comes out otherwise if each step is saved")
    return found


class Driver:
    def __init__(self, guards: str, guarded: Mapping[str, str], observe: bool) -> None:
        self._denials: list[Denied] = []
        self._violations: list[Violation] = []
        self._options: dict[str, Any] = {
            "mode": "observe" if observe else "enforce",
            "on_denial": self._denials.append,
            "on_violation": self._violations.append,
        }
        self._calls: dict[str, Any] = {}
        self.guards = Guards.parse(guards)
        self.talk = self.guards.conversation(guarded=guarded, **self._options)

    def step(self, step: c.Step) -> c.Outcome:
        self._denials.clear()
        self._violations.clear()
        try:
            self.take(step)
        except Denied:
            pass
        except HithertoError:
            return c.Outcome(refused=True)
        violations = [[one.lifeline, one.name] for one in self._violations]
        return c.Outcome(list(self._denials[0].names) if self._denials else None, violations)

    def take(self, step: c.Step) -> None:
        talk = self.talk
        match step:
            case c.User(text):
                talk.user(text)
            case c.Reply(text):
                talk.reply(text)
            case c.Call(id_, tool, args):
                self._calls[id_] = talk.call(tool, args, id=id_)
            case c.Answer(id_) if id_ not in self._calls:
                raise HithertoError("there is no such call")
            case c.Answer(id_, result, failed, structured):
                apart = {} if structured is msgspec.UNSET else {"result_json": structured}
                talk.answer(self._calls[id_], result, failed=failed, **apart)
            case c.Abandon(id_) if id_ in self._calls:
                talk.abandon(self._calls[id_])
            case c.Context(value):
                talk.context = value
            case c.Resume(text):
                guards = self.guards if text is None else Guards.parse(text)
                self.guards, self.talk = guards, guards.resume(talk.save(), **self._options)
                self._calls |= {str(call.id): call for call in self.talk.waiting}
