"""`agent[T]`, and its kin."""

from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypedDict, TypeVar, Unpack

from hitherto.extras import require
from hitherto.holes.budget import Budget
from hitherto.holes.chat import Model
from hitherto.holes.outcomes import Attempt, HoleError, Verdict
from hitherto.settlement.embedding import (
    Engine,
)
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import did_you_mean

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from hitherto.holes.attempts import Request

T = TypeVar("T")


class Options(TypedDict, total=False):
    scope: Mapping[str, object] | None
    model: Model | None
    worker: Model | None
    engine: Engine | None
    run: str | None
    context: object
    attempts: int
    budget: Budget | None
    on_attempt: Callable[[Attempt], object] | None


class _Typed(Generic[T]):
    def __init__(self, result: object) -> None:
        self._result = result

    def _request(self, text: str, options: Options, *, is_code: bool = False) -> "Request":
        for name in options.keys() - Options.__optional_keys__:
            hint = did_you_mean(name, Options.__optional_keys__)
            raise HithertoError(f"a hole takes no `{name}`", hint=hint)
        require("holes", "mypy", "pydantic", "pydantic_monty")
        from hitherto.holes.attempts import Request

        return Request(self._result, text, is_code, **options)


class _Agent(_Typed[T]):
    def __call__(self, task: str, **options: Unpack[Options]) -> T:
        return self._request(task, options).fill()  # type: ignore[no-any-return]


class _AsyncAgent(_Typed[T]):
    def __call__(self, task: str, **options: Unpack[Options]) -> Coroutine[Any, Any, T]:
        return self._request(task, options).fill_async()


class _TryingAgent(_Typed[T]):
    def __call__(self, task: str, **options: Unpack[Options]) -> T | HoleError:
        try:
            return self._request(task, options).fill()  # type: ignore[no-any-return]
        except HoleError as error:
            return error


class _Evaluating(_Typed[T]):
    def __call__(self, code: str, **options: Unpack[Options]) -> T:
        return self._request(code, options, is_code=True).fill()  # type: ignore[no-any-return]


class _Checking(_Typed[T]):
    def __call__(self, code: str, *, scope: Mapping[str, object] | None = None) -> Verdict:
        return self._request(code, {"scope": scope}, is_code=True).verdict()


class _Entry:
    _gives_its_subscript = True  # so a workflow knows the type of an action that is a hole

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __repr__(self) -> str:
        return f"<hitherto.holes.{self.__name__}>"

    if not TYPE_CHECKING:

        def __call__(self, *_: object, **__: object) -> NoReturn:
            hint = f"write `{self.__name__}[int](...)`"
            raise HithertoError("a hole needs the type of its result", hint=hint)


class Agent(_Entry):
    """`agent[T](task)` has a model write code for the task, checks it, and runs it all or nothing.

    The code can name only what is in `scope`. Raises HoleError if no attempt gives a T.
    """

    def __getitem__(self, result: "TypeForm[T]") -> _Agent[T]:
        return _Agent(result)


class AsyncAgent(_Entry):
    """`await agent_async[T](task)`. Cancelling it stops the code, and rolls it back."""

    def __getitem__(self, result: "TypeForm[T]") -> _AsyncAgent[T]:
        return _AsyncAgent(result)


class TryAgent(_Entry):
    """`try_agent[T](task)` returns the HoleError that `agent` would raise."""

    _gives_its_subscript = False

    def __getitem__(self, result: "TypeForm[T]") -> _TryingAgent[T]:
        return _TryingAgent(result)


class Evaluate(_Entry):
    """`evaluate[T](code)` checks and runs given code. A `model` is only for the holes in it."""

    def __getitem__(self, result: "TypeForm[T]") -> _Evaluating[T]:
        return _Evaluating(result)


class Check(_Entry):
    """`check[T](code)` says whether `evaluate` would start the code, and runs nothing."""

    _gives_its_subscript = False

    def __getitem__(self, result: "TypeForm[T]") -> _Checking[T]:
        return _Checking(result)


agent = Agent("agent")
agent_async = AsyncAgent("agent_async")
try_agent = TryAgent("try_agent")
evaluate = Evaluate("evaluate")
check = Check("check")
