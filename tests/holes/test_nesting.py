"""Holes in holes, and the budget that they share."""

import threading

import pytest

from hitherto import HithertoError
from hitherto.holes import Budget, Capability, HoleError, Scripted, agent, evaluate, pure
from tests.holes.shop import failure, told

DEEPER = "book(len(path))\npath.append(0)\nreturn agent[int]('Go deeper') + 1"


def signature(model, call=-1):
    return next(x for x in model.asked[call][5]["content"].splitlines()[::-1] if "def hole" in x)


def test_a_nested_hole_sees_the_typed_variables_that_are_set(shop):
    code = """\
names = ["a"]
given.append(2)
maybe = None if given else 3.5
double = lambda n: n * 2
def ask(level: int) -> list[str]:
    return [agent[str]("Say it") for name in names]
said = ask(4)
later = 1
return len(said[0]) + later"""
    inner = "given.clear()\nreturn f'{name} {level} {names} {maybe} {book(1)}'"
    assert shop.fill(code, inner, more={"given": [1]}) == len("a 4 ['a'] None 1") + 1
    assert signature(shop.model) == (
        "def hole(name: str, level: int, given: list[int], names: list[str], maybe: None | float)"
        " -> str:"
    )
    assert f"line 6 of this code:\n```python\n{code}" in told(shop.model)


def test_a_nested_hole_sees_only_what_is_listed_and_cannot_widen_it(shop):
    outer = "hidden = 'kept back'\nreturn agent[int]('a', scope={'take': book, 'n': 4})"
    middle = "return agent[int]('b', scope={'mail': mail})", "return agent[int]('b')"
    assert shop.fill(outer, *middle, "mail('x')\nreturn 0", "return take(n)") == 4
    assert [one.outcome for one in shop.attempts[0].nested] == ["refused", "done"]
    assert [one.outcome for one in shop.attempts[0].nested[1].nested] == ["refused", "done"]
    assert not any(word in told(shop.model, 1) for word in ("mail", "kept back"))
    assert shop.effects == ([4], [])


def test_a_nested_hole_has_only_the_methods_that_its_parent_has():
    class Box:
        def peek(self) -> int:
            return 1

        def burn(self) -> None: ...

    for scope in ({"box": Capability(Box(), "peek")}, {"box": Box(), "B": Capability(Box, "peek")}):
        model = Scripted("b.burn()\nreturn 0", "return b.peek()")
        assert evaluate[int]("return agent[int]('a', scope={'b': box})", scope=scope, model=model)
        assert 'has no attribute "burn"' in told(model)


def test_a_caught_failure_leaves_only_the_parents_effects(shop):
    code = "book(1)\ntry:\n  agent[int]('a')\nexcept HoleError as e:\n  mail(str(e))\nreturn 1"
    deep = "book(2)\nagent[int]('b')\nreturn 1 // 0", "book(3)\nmail('deep')\nreturn 3"
    assert shop.fill(code, *deep, attempts=1) == 1
    assert shop.booked == {1}
    assert ["ZeroDivisionError" in body for body in shop.sent] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("depth", [32, 64])
def test_deep_nesting_works_and_is_rolled_back_whole(shop, depth):
    options = {"more": {"path": [0] * 100}, "budget": Budget(depth=depth, code_seconds=500)}
    failing = DEEPER.replace("+ 1", "// 0")
    error = shop.fill(failing, *[DEEPER] * (depth - 1), "return 0", attempts=1, **options)
    assert (error.reason, len(shop.runs), shop.booked) == ("failed", depth, set())
    assert shop.fill(*[DEEPER] * depth, "return 0", **options) == len(shop.booked) == depth


def test_runaway_nesting_stops_and_cannot_be_caught(shop):
    code = "mail('x')\ntry:\n  return agent[int]('again')\nexcept BaseException:\n  return 0"
    error = shop.fill(*[code] * 40)
    assert (error.reason, len(shop.model.asked), shop.sent) == ("spent", 33, [])
    assert "`depth` is 32" in str(error)
    assert "agent[T]" in told(shop.model, 31)
    assert "agent[T]" not in told(shop.model, 32)
    assert shop.fill("return 1") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "inner"),
    [
        ({"model_calls": 3}, "return 1"),
        ({"tool_calls": 3}, "return get()"),
        ({"code_seconds": 0.3}, "while True:\n  pass"),
        ({"seconds": 1.5}, "while True:\n  pass"),
        ({"memory": 8 << 20}, "xs = ['']\nwhile True:\n  xs.append(str(len(xs)) * 1000)"),
    ],
    ids=lambda given: next(iter(given)) if isinstance(given, dict) else "",
)
def test_one_budget_covers_the_tree(shop, limit, inner):
    loop = "book(1)\nwhile True:\n  try:\n    agent[int]('a')\n  except BaseException:\n    book(2)"
    budget = Budget(**{"code_seconds": 500, **limit})
    error = shop.fill(loop, *[inner] * 9, budget=budget)
    assert (error.reason, shop.outcomes, shop.booked) == ("spent", ["spent"], set())
    assert f"`{next(iter(limit))}`" in str(error)
    assert 2 not in shop.runs
    assert len(shop.model.asked) <= 4
    assert shop.fill("return 1") == 1


def test_a_nested_hole_gets_the_memory_that_is_left():
    hold, budget = "big = 'x' * 17_000_000\n", Budget(memory=20 << 20)
    assert evaluate[int](hold + "return 1", budget=budget) == 1
    outer = "big = 'x' * 6_000_000\nreturn agent[int]('a', scope={}) + len(big)"
    assert evaluate[int](outer, budget=budget, model=Scripted("return 1")) == 6_000_001
    error = failure(int, outer, budget=budget, model=Scripted(hold + "return 1"))
    assert "`memory`" in str(error)


def test_a_hole_in_a_function_shares_the_budget_and_the_record(shop):
    @pure
    def helper() -> int:
        try:
            return agent[int]("a", model=Scripted("return 5"), budget=Budget(model_calls=50))
        except HoleError:
            return 0

    assert shop.fill("return helper()", more={"helper": helper}) == 5
    assert [(one.depth, one.code) for one in shop.attempts[0].nested] == [(1, "return 5")]
    error = shop.fill("return helper()", more={"helper": helper}, budget=Budget(model_calls=1))
    assert error.reason == "spent"


def test_the_worker_fills_nested_holes(shop):
    worker = Scripted("return agent[int]('c') + 1", "return 1")
    assert shop.fill("return agent[int]('b') + 1", worker=worker) == 3
    assert (len(shop.model.asked), len(worker.asked)) == (1, 2)


def test_given_code_needs_a_model_to_nest():
    assert "no model" in str(failure(int, "return agent[int]('a')"))


def by_task(messages):
    return messages[5]["content"].rpartition('"""')[0].rpartition('"""')[2]


def test_parts_run_at_once_and_keep_their_order(shop):
    together = threading.Barrier(16)

    def worker(messages):
        together.wait(120)
        return by_task(messages)

    code = "return parallel[int]([f'return book({n})' for n in range(20, 52)])"
    assert shop.fill(code, result=list[int], worker=worker) == list(range(20, 52))
    assert len(shop.booked) == 32


def test_parts_fall_together(shop):
    tasks = ["mail('a'); return book(2)", "return book(13)", "return book(3)"]
    code = f"book(1)\ntry:\n  parallel[int]({tasks})\nexcept HoleError:\n  return 0\nreturn 1"
    assert shop.fill(code, worker=by_task, attempts=1) == 0
    assert shop.effects == ([1], [])
    assert shop.fill("return len(parallel[int]([]))") == 0


@pytest.mark.parametrize(
    "wrong", [{"depth": 65}, {"seconds": 0}, {"memory": 5}, {"tool_calls": 1.5}]
)
def test_a_budget_is_checked(wrong):
    with pytest.raises(HithertoError, match=next(iter(wrong))):
        Budget(**wrong)
