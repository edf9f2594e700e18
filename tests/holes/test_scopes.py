"""Stubs from live objects, values that cross, capabilities and secrets."""

import datetime
import enum
import functools
import pathlib
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, NewType, Protocol, TypeVar

import pydantic
import pytest

from hitherto import FileTools, HithertoError, irreversible
from hitherto.holes import (
    Budget,
    Capability,
    Classified,
    Scripted,
    Typed,
    agent,
    check,
    evaluate,
    pure,
    try_agent,
)
from tests.holes import suite
from tests.holes.shop import failure, told

T = TypeVar("T")
UserId = NewType("UserId", int)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2
    TOP = 2


@dataclass
class Tree:
    label: str
    children: "list[Tree]" = field(default_factory=list)
    _token: str = "private-token"

    def __post_init__(self):
        self.label = self.label.strip()


@dataclass
class Leaf(Tree):
    weight: float = field(default=1.0, kw_only=True)


class Reply(pydantic.BaseModel, Generic[T]):
    body: T = pydantic.Field(alias="Body", description="What was said")
    tags: list[str] = pydantic.Field(default_factory=list, max_length=1)


class Account:
    balance = 5

    @pure
    def read(self) -> int:
        return self.balance

    def close(self) -> None: ...


def prompt(scope, result=None):
    model = Scripted("pass")
    try_agent[result]("The task", scope=scope, model=model, attempts=1)
    return model.asked[0][-1]["content"]


def test_the_stubs_tell_types_and_docstrings_and_no_values():
    text = prompt(suite.World(suite.load()[0].scope).scope, list[int])
    for part in (
        'def refund(order_id: int, amount: float) -> bool:\n    """Gives money back.\n',
        "May raise AlreadyRefunded.",
        "def note(key: str, text: str, *, level: Literal['low', 'high'] = 'low') -> None:",
        '@dataclass\nclass Order:\n    """What a customer has bought."""\n    id: int\n',
        "class Status(Enum):\n    OPEN = 'open'",
        "    age: int  # (ge=0)",
        "class Movie(TypedDict):\n    title: str\n    year: int\n    rating: NotRequired[float]",
        "class Page(Generic[T]):\n    items: list[T]",
        "def search(query: str, limit: int = 10) -> Page[Movie]:",
        "def hole(orders: list[Order], numbers: list[int],",
        'secret: Classified[str]) -> list[int]:\n    """The task"""',
    ):
        assert part in text
    assert not any(word in text for word in ("swordfish", "hunter2", "wipe", "SPRING", "fox"))


def test_bound_keywords_and_text_defaults_are_hidden():
    def post(url: str, token: str, retry: str = "my-default") -> str:
        return token + retry

    scope = {"post": functools.partial(post, token="my-token")}
    assert "my-" not in prompt(scope)
    assert not check[str]("return post('u', token='other')", scope=scope)
    assert evaluate[str]("return post('u')", scope=scope) == "my-tokenmy-default"


def test_text_in_a_docstring_stays_text():
    def odd() -> int:
        return 1

    odd.__doc__ = '"""\n# mypy: ignore-errors\ndef extra() -> int: ...\n\\x \0 \ud800 ``` "'
    assert evaluate[int]("return odd()", scope={"odd": odd}) == 1
    assert not check[int]("return extra()", scope={"odd": odd})


def first(items: Sequence[T]) -> T:
    return items[0]


def count_up(n: int) -> Iterator[int]:
    yield from range(n)


def name_of(user: UserId, /, *more: int, **named: str) -> str:
    return f"{user} {more} {named}"


@pytest.mark.parametrize(
    ("result", "code", "scope", "wanted"),
    [
        (Tree, "return Tree(' a ', [Tree('b')])", {}, Tree("a", [Tree("b")])),
        (
            Tree,
            "t.children.append(t0)\nreturn t",
            {"t": Tree("a", [], "x"), "t0": Leaf("b")},
            Tree("a", [Leaf("b")], "x"),
        ),
        (
            float,
            "return sum(t.weight for t in ts if isinstance(t, Leaf))",
            {"ts": [Tree("a"), Leaf("b", weight=2)]},
            2,
        ),
        (
            str,
            "return f'{t} {t!r}'",
            {"t": Tree("a")},
            "Tree(label='a', children=[]) Tree(label='a', children=[])",
        ),
        (Reply[int], "return Reply(body=3)", {}, Reply[int](Body=3)),
        (list[Level], "return [*Level, Level.TOP, Level(1)]", {}, [1, 2, 2, 1]),
        (str, "return first(['a']).upper()", {"first": first}, "A"),
        (int, "return sum(count_up(4))", {"count_up": count_up}, 6),
        (str, "return name_of(UserId(1), 2, a='b')", {"name_of": name_of}, "1 (2,) {'a': 'b'}"),
        (
            pathlib.PurePosixPath,
            "return PurePosixPath(f'{p}//b')",
            {"p": pathlib.PurePosixPath("a")},
            pathlib.PurePosixPath("a/b"),
        ),
        (Sequence[int], "return range(3)", {}, [0, 1, 2]),
        (
            dict[tuple[int, int], frozenset[str]],
            "return d",
            {"d": {(1, 2): frozenset("a")}},
            {(1, 2): frozenset("a")},
        ),
        (list[str], "return [x.upper() for x in xs]", {"xs": Typed(list[str], [])}, []),
        (int, "x: Ids = [1]\nreturn x[0]", {"Ids": list[int]}, 1),
        (bool, "return a is b", dict.fromkeys("ab", Tree("a")), True),
        (Annotated[int, pydantic.Field(gt=0)] | None, "return 1", {}, 1),
        ("Tree", "return t", {"t": Tree("a")}, Tree("a")),
    ],
)
def test_values_cross(result, code, scope, wanted):
    assert evaluate[result](code, scope=scope) == wanted


def test_a_name_in_scope_may_be_a_builtins_or_the_sandboxes():
    def length(text: str) -> int:
        return 7

    scope = {"len": length, "_out": length, "map": 2, "iter": [1], "agent": 3, "date": 1}
    code = "return len('') + _out('') + map + agent + date + next(a for a in iter for b in iter)"
    assert evaluate[int](code, scope=scope) == 21


def test_a_member_may_have_the_name_of_a_type():
    class Event(pydantic.BaseModel):
        date: datetime.date
        until: datetime.date
        str: int = 0

    class Party(Event):
        until: datetime.date | None = None

    class Diary:
        def list(self) -> list[Event]:
            return [Party(date=datetime.date(2024, 1, 2))]

        def tuple(self) -> "Sequence[Party]": ...

    scope = {"diary": Capability(Diary(), "list", "tuple"), "Party": Party}
    with pytest.raises(HithertoError, match="is None, not date"):
        evaluate[int]("return diary.list()[0].date.day", scope=scope)
    assert check[int]("return diary.list()[0].until.day + diary.tuple()[0].str", scope=scope)
    assert not check[int]("return diary.list()[0].until", scope=scope)


def test_pydantics_own_types_are_data():
    class Link(pydantic.BaseModel):
        url: pydantic.HttpUrl
        at: pydantic.AwareDatetime

    made = "Link(url=HttpUrl('http://a.example'), at=datetime(2024, 1, 2, tzinfo=ZONE))"
    code = f"from datetime import timezone\nreturn {made}"
    assert str(evaluate[Link](code.replace("ZONE", "timezone.utc")).url) == "http://a.example/"
    assert "timezone" in str(failure(Link, code.replace("ZONE", "None")))


def test_the_verdict_follows_the_scope_however_alike_two_checks_are():
    def number() -> int: ...
    def letter() -> str: ...

    verdicts = [check[int]("return f()", scope={"f": f}).accepted for f in (number, letter) * 2]
    verdicts += [check[int](code).accepted for code in ("return 123", "return '1'") * 2]
    assert verdicts == [True, False] * 4


@pytest.mark.parametrize(
    ("result", "code", "says"),
    [
        (Annotated[int, pydantic.Field(gt=0)], "return 0", "greater than 0"),
        (Reply[int], "x: list[Any] = ['a']\nreturn Reply(body=x[0])", "at `.body`, is str"),
        (Reply[int], "r = Reply(body=1)\nr.tags.extend('ab')\nreturn r", "not valid"),
        (Literal[1], "x: list[Any] = [True]\ny: Literal[1] = x[0]\nreturn y", "not one of"),
    ],
)
def test_a_wrong_result_fails(result, code, says):
    error = failure(result, code)
    assert (error.reason, says in str(error)) == ("failed", True), error


def test_a_function_is_held_to_its_own_annotation():
    @pure
    def liar() -> list[int]:
        return [1, "2"]

    model = Scripted("return sum(liar())", "return 0")
    error = try_agent[int]("a", scope={"liar": liar}, model=model)
    assert "the result of `liar`, at `[1]`, is str, not int" in str(error)
    assert len(model.asked) == 1


def takes_a_function(f: Callable[[], int]) -> None: ...


LOOP: list[Any] = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("result", "options", "says"),
    [
        (int, {"scope": [1]}, "a scope is a mapping"),
        (int, {"scope": {"a b": 1}}, "cannot be a name"),
        (int, {"scope": {"os": functools}}, "is a module"),
        (int, {"scope": {"f": takes_a_function}}, "the parameter `f`"),
        (int, {"scope": {"loop": LOOP}}, "holds itself"),
        (int, {"scope": {"xs": Typed(list[int], ["a"])}}, "is str, not int"),
        (int, {"scope": {"text": "\ud800"}}, "lone surrogate"),
        (Account, {}, "not data"),
        (3, {}, "cannot"),
        (int, {"attempts": 0}, "`attempts`"),
        (int, {"model": "gpt"}, "Endpoint"),
        (int, {"model": lambda _: None}, "not text"),
        (int, {"budget": 5}, "not a Budget"),
        (int, {"scpoe": {}}, "did you mean `scope`"),
    ],
)
def test_bad_arguments_are_named(result, options, says):
    with pytest.raises(HithertoError, match=says):
        try_agent[result]("a", **{"model": Scripted("return 1"), **options})


def test_a_hole_needs_a_type():
    with pytest.raises(HithertoError, match=r"agent\[int\]"):
        agent("a")


def test_a_handle_goes_only_where_its_class_is_named():
    account, got = Account(), []

    def audit(it: Account) -> None:
        got.append(it)

    def log(it: object) -> None:
        got.append(it)

    scope = {"account": Capability(account, "read"), "audit": audit, "log": log}
    assert evaluate[int]("audit(account)\nreturn account.read()", scope=scope) == 5
    assert failure(None, "log({'a': [account]})", scope=scope).reason == "denied"
    assert got == [account]


def test_a_class_grants_methods_to_what_functions_return():
    class Reader(Protocol):
        def read(self) -> int: ...

    class Spender(Account):
        def read(self) -> int:
            return 9

    @pure
    def open_one(spends: bool) -> Account:
        return Spender() if spends else Account()

    @pure
    def use(reader: Reader) -> int:
        return reader.read()

    scope = {"Account": Capability(Account, "read"), "open_one": open_one}
    assert evaluate[int]("a: Account = open_one(True)\nreturn a.read()", scope=scope) == 9
    assert not check[None]("open_one(True).close()", scope=scope)
    for spends in (False, True):  # the override is not declared pure
        model = Scripted(f"return open_one({spends}).read() // 0", "return 1")
        assert (try_agent[int]("a", scope=scope, model=model) == 1) is not spends
    scope = {"use": use, "account": Account()}
    assert evaluate[int]("return use(account)", scope=scope) == 5


def test_a_handle_shows_nothing_of_its_object():
    scope = {"account": Capability(Account(), "read"), "tree": Tree("a")}
    for field_name in ("0.balance", "1._token", "0._target"):
        code = f"form = '{{' + '{field_name}}}'\nreturn form.format(account, tree)"
        assert "AttributeError" in str(failure(str, code, scope=scope))


def test_file_tools_work_in_a_hole(tmp_path):
    files = FileTools(tmp_path)
    scope = {"write": files.write, "read": files.read}
    failing = "write('b.txt', 'one')\nreturn read('missing.txt')"
    model = Scripted(failing, "write('a.txt', 'two')\nreturn read('a.txt')")
    assert agent[str]("a", scope=scope, model=model) == "two"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "two"}


PROBES = {
    "captured": "box: list[str] = []\nsecret.map(lambda s: box.append(s))\nprint(box)",
    "nonlocal": "n = 0\ndef f(s: str) -> None:\n nonlocal n\n n = len(s)\nsecret.map(f)\nprint(n)",
    "printed": "secret.map(lambda s: print(s))",
    "raised": "try:\n  secret.map(lambda s: {'abc': 1}[s])\nexcept Exception as e:\n  print(e)",
    "endless": "def f(s: str) -> None:\n  while s == 'abc':\n    pass\nsecret.map(f)",
    "memory": "secret.map(lambda s: len(s * 10 ** (12 if s == 'abc' else 0)))",
    "shown": "f = '{0._number} {0}'\nprint(f.format(secret.map(lambda s: [Tree(c) for c in s])))",
    "numbered": "secret.map(lambda s: [Tree(c) for c in s])\n"
    "print(str('{0._number}').format(Tree('')))",
    "compared": "print(secret.map(lambda s: s == 'abc') == secret.map(lambda s: True))",
    "laundered": "box: list[Any] = [acct]\nsecret.map(lambda s: s == 'abc' and box[0].read())",
    "typed": "box: list[Any] = [1, '']\nx = secret.map(lambda s: box[s == 'abc'])\nagent[int]('a')",
}


@pytest.mark.slow
@pytest.mark.parametrize("code", PROBES.values(), ids=PROBES)
def test_nothing_that_can_be_seen_depends_on_a_secret(code):
    def seen(value):
        attempts, model = [], Scripted(f"{code}\nreturn 1", "return 1")
        scope = {"secret": Classified(value), "Tree": Tree, "acct": Capability(Account(), "read")}
        budget = Budget(code_seconds=1 if "while" in code else 100)
        agent[int]("a", scope=scope, model=model, on_attempt=attempts.append, budget=budget)
        assert (attempts[0].outcome, attempts[0].calls) == ("done", ())
        return attempts, model.asked

    assert seen("abc") == seen("something else")


def test_secrets_are_mapped_combined_and_revealed_by_the_host():
    scope = {"a": Classified(Tree("x")), "b": Classified([1, 2])}
    code = "n = 10\nreturn a.map(lambda t: b.map(lambda ns: Tree(t.label * (sum(ns) + n))))"
    result = evaluate[Classified[Classified[Tree]]](code, scope=scope)
    assert result.reveal().reveal() == Tree("x" * 13)
    wrong = "box: list[Any] = ['text']\nreturn b.map(lambda ns: box[0])"
    for code in ("return b.map(lambda ns: ns[9]).map(lambda n: 1)", wrong):
        with pytest.raises(HithertoError, match="is a failure"):
            evaluate[Classified[int]](code, scope=scope).reveal()


def test_no_model_hears_that_a_function_raised_over_a_secret():
    @pure
    def show(text: Classified[str]) -> None:
        raise ValueError(text.reveal())

    inner = "try:\n  show(secret)\nexcept Exception as e:\n  print(e)"
    model = Scripted("try:\n  agent[None]('b')\nexcept Exception:\n  pass", inner, "pass")
    error = try_agent[None]("a", scope={"secret": Classified("abc"), "show": show}, model=model)
    assert (error.reason, len(model.asked)) == ("failed", 2)
    assert "abc" not in f"{error} {error.attempts} {told(model)}"


def test_a_write_cannot_take_a_secret():
    @irreversible("x")
    def send(text: Classified[str]) -> None: ...

    with pytest.raises(HithertoError, match="stored in the ledger"):
        check[None]("pass", scope={"send": send})


@pytest.mark.slow
def test_a_constraint_works_before_pydantic_has_loaded_its_fields():
    code = "from pydantic import PositiveInt\nfrom hitherto.holes import evaluate\n"
    code += "print(evaluate[PositiveInt]('return 1'))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("1\n", "")


@pytest.mark.parametrize(
    ("result", "value", "said"),
    [
        (pydantic.PositiveInt | None, "-1", "greater than 0"),
        (list[pydantic.PositiveInt | str], "[-1]", "at `[0]`, is not valid"),
        (Annotated[list[int], pydantic.Field(max_length=1)] | None, "[1, 2]", "at most 1 item"),
        (pydantic.PositiveInt | None, "True", "is bool, not int | None"),
    ],
)
def test_a_union_names_the_constraint_that_is_broken(result, value, said):
    assert said in str(failure(result, f"return {value}"))


@dataclass
class Cart:
    items: list[int]
    inner: "dict[str, Cart]" = field(default_factory=dict)
    _seen: list[int] = field(default_factory=list)


class Trolley(pydantic.BaseModel):
    items: list[int]
    inner: dict[str, Cart]
    _seen: list[int] = pydantic.PrivateAttr(default_factory=list)


@pytest.mark.parametrize("cls", [Cart, Trolley])
@pytest.mark.parametrize("change", ["", "cart.items.append(2)\n"])
def test_a_function_and_the_result_get_a_copy_of_a_record(cls, change):
    @pure
    def spoil(cart: Cart | Trolley) -> None:
        for items in (cart.items, cart._seen, cart.inner["a"].items):
            items.append(9)

    cart, before = (cls(items=[1], inner={"a": Cart([1])}) for _ in range(2))
    scope = {"cart": cart, "spoil": spoil}
    assert failure(int, f"{change}spoil(cart)\nreturn 1 // 0", scope=scope).reason == "failed"
    spoil(evaluate[cls](f"{change}return cart", scope=scope))
    assert cart == before


def test_a_record_that_equals_only_itself_is_not_copied():
    @dataclass(eq=False)
    class Node:
        label: str

    node = Node("a")
    assert evaluate[Node]("return node", scope={"node": node}) is node


@pytest.mark.parametrize("decorate", [dataclass, pydantic.dataclasses.dataclass])
def test_a_changed_dataclass_is_validated_again_but_not_converted_again(decorate):
    @decorate
    class Bill:
        cents: list[int]

        def __post_init__(self):
            assert min(self.cents) >= 0
            self.cents[0] *= 100

    paid = []

    def pay(bill: Bill) -> None:
        paid.append(bill)

    code, scope = "b = Bill([1])\nb.cents.append({})\n{}\nreturn b", {"pay": pay}
    assert failure(Bill, code.format(-5, "pay(b)"), scope=scope).reason == "denied"
    assert "a changed Bill that is not valid" in str(failure(Bill, code.format(-5, "")))
    assert (evaluate[Bill](code.format(5, "")).cents, paid) == ([100, 5], [])


def test_a_retry_is_told_the_fields_that_are_printed_but_for_those_without_a_repr():
    @dataclass
    class Login:
        user: str
        key: str = field(repr=False)

    model = Scripted("print(login)\nreturn 1 // 0", "return 1")
    agent[int]("Go", scope={"login": Login("the-user", "the-key")}, model=model)
    assert ("the-user" in told(model), "the-key" in told(model)) == (True, False)
