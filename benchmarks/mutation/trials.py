"""Running tests in a fork of a process that has collected them.

No limit is on the wall clock, where a busy machine would kill mutants that the tests do not. A test
hangs if it takes many times its usual CPU time, or if all its threads and processes stay asleep.
"""

import contextlib
import mmap
import os
import resource
import select
import shutil
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import coverage
import msgspec
import pytest

from benchmarks.mutation import mutants
from benchmarks.mutation.mutants import Mutant
from benchmarks.mutation.store import Baseline
from benchmarks.mutation.targets import SOURCE

_FAILED, _BROKEN = 71, 72  # exit codes
_GLANCE, _LONGEST_SLEEP = 0.05, 3.0  # seconds
_MOST_MEMORY = 4 * 2**30


@dataclass(frozen=True)
class Test:
    key: str
    item: pytest.Item
    baseline: Baseline


@dataclass(frozen=True)
class Trial:
    passed: int  # how many tests, from the first
    end: Literal["passed", "failed", "hung"]


class Listener:
    """A pytest plug-in, which hears of a failure before its costly report is made."""

    on_failure: Callable[[], object]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            self.on_failure()


LISTENER = Listener()


def trial(mutant: Mutant | None, tests: Sequence[Test]) -> Trial:
    """Stops at the first test that does not pass."""

    def work(count: memoryview) -> None:
        LISTENER.on_failure = lambda: os._exit(_FAILED)
        if mutant is not None:
            mutants.install(mutants.functions()[mutant.function], mutant.text)
        for test in tests:
            signal.setitimer(signal.ITIMER_PROF, 1 + 5 * test.baseline.seconds)
            _run(test.item)
            count[0] += 1

    return _in_fork(work, _LONGEST_SLEEP)


def baselines(items: Sequence[pytest.Item]) -> list[Baseline]:
    """Every function is installed as a mutant would be, but unchanged."""
    with tempfile.TemporaryFile() as answer:

        def work(count: memoryview) -> None:
            failed, seconds = set(), []
            LISTENER.on_failure = lambda: failed.add(count[0])
            for key in mutants.live():
                mutants.install(function := mutants.functions()[key], function.text)
            tracer = coverage.Coverage(None, config_file=False, include=_paths())
            tracer.set_option("run:disable_warnings", ["no-data-collected"])
            tracer.set_option("run:core", "ctrace")  # the other has no contexts
            tracer.start()
            for item in items:
                tracer.switch_context(str(count[0]))
                start = time.process_time()
                _run(item)
                seconds.append(time.process_time() - start)
                count[0] += 1
            tracer.stop()
            found = [Baseline(n not in failed, spent, {}) for n, spent in enumerate(seconds)]
            for number, function, line in _covered(tracer.get_data()):
                found[number].lines.setdefault(function, []).append(line)
            answer.write(msgspec.json.encode(found))
            answer.flush()

        if (ended := _in_fork(work, 60)).end != "passed":
            raise RuntimeError(f"with no mutant, {items[ended.passed].nodeid} did not end")
        answer.seek(0)
        return msgspec.json.decode(answer.read(), type=list[Baseline])


def _paths() -> list[str]:
    return sorted({str(SOURCE / function.file) for function in mutants.functions().values()})


def _covered(data: coverage.CoverageData) -> Iterator[tuple[int, str, int]]:
    contexts = {path: data.contexts_by_lineno(path) for path in _paths()}
    for key, function in mutants.functions().items():
        for line in range(function.first, function.last + 1):
            for number in filter(None, contexts[str(SOURCE / function.file)].get(line, ())):
                yield int(number), key, line - function.first


def _run(item: pytest.Item) -> None:
    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)


def _in_fork(work: Callable[[memoryview], None], longest_sleep: float) -> Trial:
    count = memoryview(mmap.mmap(-1, 8)).cast("q")  # of tests that have ended
    scratch = tempfile.mkdtemp()
    if (child := os.fork()) == 0:
        errors = os.dup(2)
        try:
            os.setsid()
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
            tempfile.tempdir = os.environ["TMPDIR"] = scratch
            for stream in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            work(count)
            os._exit(0)
        except (KeyboardInterrupt, pytest.exit.Exception):  # it has escaped from a test
            os._exit(_FAILED)
        except BaseException:
            os.write(errors, traceback.format_exc().encode())
            os._exit(_BROKEN)
    try:
        slept = _outsleeps(child, count, longest_sleep)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        shutil.rmtree(scratch, ignore_errors=True)
    if code == _BROKEN:
        raise RuntimeError("the fault above is the benchmark's own")
    hung = slept or code == -signal.SIGPROF
    return Trial(count[0], "hung" if hung else "failed" if code else "passed")


def _outsleeps(child: int, count: memoryview, longest: float) -> bool:
    """Waits until the child ends, or has been seen asleep for that long within one test."""
    with open(os.pidfd_open(child), "rb", buffering=0) as ending:
        asleep, test = 0.0, 0
        while not select.select([ending], [], [], _GLANCE)[0]:
            asleep = (asleep if test == count[0] else 0) + _GLANCE * (not _is_busy(child))
            test = count[0]
            if asleep > longest:
                return True
    return False


def _is_busy(process: int | str) -> bool:
    """Whether a thread of it, or of a descendant, runs, waits for a core or waits for the disk."""
    try:
        return any(
            (thread / "stat").read_text().rpartition(")")[2].split()[0] in "RD"
            or any(map(_is_busy, (thread / "children").read_text().split()))
            for thread in Path(f"/proc/{process}/task").iterdir()
        )
    except (FileNotFoundError, ProcessLookupError):  # something has just ended
        return True
