"""What tools and their callers see of a call."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from hitherto.settlement.errors import Misuse

if TYPE_CHECKING:
    from hitherto.settlement.live import Effect

R_co = TypeVar("R_co", covariant=True)

running: ContextVar["Call | None"] = ContextVar("hitherto_call", default=None)


class Call:
    """One call of a tool, as the tool, its undo, its look-up and its overlay see it.

    `key` names the effect: it is the same for every attempt, also after a restart, and differs
    from all others. `attempt` is a number that rises with each run, look-up and undo, so that an
    endpoint can refuse an attempt that is older than a look-up which it has answered.
    """

    __slots__ = ("_error", "_over", "_result", "args", "attempt", "before", "key", "tool")

    def __init__(
        self,
        tool: str,
        args: dict[str, Any],
        key: str,
        attempt: int = 0,
        result: Any = None,
        before: Any = None,
    ) -> None:
        self.tool = tool
        self.args = args
        self.key = key
        self.attempt = attempt
        self.before = before
        self._result = result
        self._error: Exception | None = None
        self._over = False

    @property
    def result(self) -> Any:
        """What the tool returned, or None if that is not known. In an overlay, it may raise."""
        if self._error is not None:
            raise self._error
        return self._result

    @staticmethod
    def current() -> "Call":
        """The call that is running. Inside an undo, its `key` is the undo's own."""
        call = running.get()
        if call is None or call._over:
            raise Misuse("no tool is running here, so there is no current call")
        return call

    def __repr__(self) -> str:
        return f"<Call {self.tool} {self.key}>"


class Queued(Generic[R_co]):
    """A call that will be made if its transaction commits."""

    __slots__ = ("_effect",)

    def __init__(self, effect: "Effect") -> None:
        self._effect = effect

    @property
    def result(self) -> R_co:
        effect = self._effect
        if effect.returned:
            return effect.result  # type: ignore[no-any-return]
        if effect.state == "done":
            why = "a look-up or a person said that it happened, and what it returned is lost"
        elif effect.state == "started":
            why = "it is being released, or is stuck"
        elif effect.state in ("failed", "abandoned"):
            why = "it was declined" if effect.state == "failed" else "a person gave it up"
        elif effect.entry is not None and effect.entry.state == "dropped":
            why = "it was dropped, and never ran"
        else:
            why = "it runs only when the transaction commits, after the block"
        raise Misuse(f"`{effect.name}` has no result: {why}")

    def __bool__(self) -> NoReturn:
        raise Misuse(
            f"`{self._effect.name}` was queued, so its result is neither true nor false",
            hint="read `.result` after the transaction has committed",
        )

    def __str__(self) -> str:
        """Until it is made, text that holds it is a slip that could go out in another call."""
        if (entry := self._effect.entry) is not None and entry.state == "queued":
            raise Misuse(
                f"`{self._effect.name}` was queued, so it has no result to put into text",
                hint="make it reversible, or use `.result` in a later transaction",
            )
        return repr(self)

    def __repr__(self) -> str:
        return f"<Queued {self._effect.name}>"
