"""Trying each mutant against the tests that reach its line, the likeliest killer first.

A mutant is killed only if one test, run alone, fails or hangs with it and passes without it.
"""

import gc
import inspect
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import Phase, settings

from benchmarks.mutation import mutants, trials
from benchmarks.mutation.mutants import Mutant
from benchmarks.mutation.store import Fate, Store
from benchmarks.mutation.targets import ROOT, TARGETS
from benchmarks.mutation.trials import Test
from hitherto_spec.guards.parser import parse_formula, parse_guards

SECONDS = 20.0
_PACKAGES = ("spec", "reference", "proofs", "checker")
_OVERHEAD = 0.003  # seconds of a test that do not help it to kill


def hunt_in_copy(target: str, store: Path, *options: str) -> None:
    """A mutant may write files anywhere in its working directory."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        for part in (*_PACKAGES, "benchmarks", "docs", "examples", "tests"):
            shutil.copytree(ROOT / part, copy / part)
        shutil.copy(ROOT / "pyproject.toml", copy)
        path = os.pathsep.join(str(copy / package) for package in _PACKAGES)
        command = [sys.executable, "-m", "benchmarks.mutation", "--store", str(store.resolve())]
        subprocess.run(
            [*command, "run", target, "--in-place", *options],
            cwd=copy,
            env=os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": "0"},
            check=True,
        )


@dataclass(eq=False)
class Hunt:
    """A pytest plug-in that takes the place of the loop over the tests."""

    store: Store
    target: str
    only: str  # a part of the keys of the mutants to try
    tests: list[str]  # paths, in place of the target's
    seconds: float  # of tests, for each mutant
    again: bool  # whether to forget which tests a mutant has survived

    def run(self) -> int:
        options = "--quick -qq --no-header --no-summary --assert=plain --capture=no --tb=no"
        paths = self.tests or TARGETS[self.target].test_paths
        arguments = [*options.split(), "-p", "no:cacheprovider", *paths]
        return pytest.main(arguments, plugins=[self, trials.LISTENER])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        phases = [Phase.explicit, Phase.generate]  # and no shrinking
        settings.register_profile("mutation", settings.default, phases=phases)
        settings.load_profile("mutation")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            raise RuntimeError("some tests could not be collected")
        chosen = [one for one in self.store.mutants(self.target) if self.only in one.key]
        # What every fork would otherwise do for itself.
        parse_formula("true"), parse_guards("guard g: true"), mutants.live()
        gc.freeze()
        self._reaching: dict[str, list[Test]] = defaultdict(list)
        for test in self._tests(session.items):
            for function in test.baseline.lines:
                self._reaching[function].append(test)
        self._kills: Counter[tuple[str, str]] = Counter()  # by function or file, and test
        self._sound: dict[str, bool] = {}
        for mutant in chosen:
            self._credit(mutant, self.store.fate(mutant))
        for mutant in chosen:
            if (fate := self.store.fate(mutant)).killer is None:
                self._try(mutant, fate)
                self._credit(mutant, fate)
                self.store.put(mutant.key, fate)
        return True

    def _tests(self, items: list[pytest.Item]) -> Iterator[Test]:
        keys = {item: f"{item.nodeid}@{_digest_of(item.function)}" for item in items}
        for _, group in itertools.groupby(items, lambda item: item.path):
            known = {item: self.store.baseline(keys[item]) for item in group}
            if new := [item for item, found in known.items() if self.again or found is None]:
                for item, found in zip(new, trials.baselines(new), strict=True):
                    self.store.put(keys[item], found)
                    known[item] = found
            for item, baseline in known.items():
                if baseline.passed:
                    yield Test(keys[item], item, baseline)
                else:
                    print(f"not used, since it fails with no mutant: {item.nodeid}", flush=True)

    def _try(self, mutant: Mutant, fate: Fate) -> None:
        if self.again:
            fate.survived.clear()
        waiting = [t for t in self._ranked(mutant) if mutants.digest(t.key) not in fate.survived]
        spent = itertools.accumulate(test.baseline.seconds for test in waiting)
        affordable = 1 + sum(seconds <= self.seconds for seconds in spent)
        tests, fate.untried = waiting[:affordable], len(waiting[affordable:])
        while tests:
            trial = trials.trial(mutant, tests)
            if trial.end != "passed":
                suspect = tests[trial.passed]
                alone = trials.trial(mutant, [suspect]) if trial.passed else trial
                if alone.end != "passed" and self._is_sound(suspect):
                    fate.killer, fate.hung = suspect.key, alone.end == "hung"
                    fate.survived.clear()
                    return
            fate.survived.update(mutants.digest(test.key) for test in tests[: trial.passed + 1])
            del tests[: trial.passed + 1]

    def _is_sound(self, test: Test) -> bool:
        if test.key not in self._sound:
            self._sound[test.key] = trials.trial(None, [test]).end == "passed"
        return self._sound[test.key]

    def _ranked(self, mutant: Mutant) -> list[Test]:
        """By cost for each chance of a kill. A test is less likely after others like it."""
        lines, file = set(mutant.reached_by), mutant.function.partition(":")[0]
        siblings: Counter[str] = Counter()

        def cost(test: Test) -> float:
            module, family = test.key.partition("::")[0], re.split(r"[\[@]", test.key)[0]
            siblings.update([family] if siblings[family] else [family, module])
            near, far = self._kills[mutant.function, test.key], self._kills[file, test.key]
            chance = (
                3 * near + min(far / 10, 0.5) + siblings[family] ** -0.7 * siblings[module] ** -0.3
            )
            return (test.baseline.seconds + _OVERHEAD) / chance

        reaching = self._reaching[mutant.function]
        tests = [t for t in reaching if not lines.isdisjoint(t.baseline.lines[mutant.function])]
        return sorted(sorted(tests, key=lambda test: hash(test.key)), key=cost)

    def _credit(self, mutant: Mutant, fate: Fate) -> None:
        if fate.killer is not None:
            file = mutant.function.partition(":")[0]
            self._kills.update([(mutant.function, fate.killer), (file, fate.killer)])


@cache
def _digest_of(function: object) -> str:
    return mutants.digest(inspect.getsource(function))
