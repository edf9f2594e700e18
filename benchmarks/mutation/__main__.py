"""Works on one part of the mutation benchmark. What is known is kept in the store."""

import argparse
import difflib
import sys
from pathlib import Path

from benchmarks.mutation import hunting, mutants, scores
from benchmarks.mutation.store import DEFAULT, Store
from benchmarks.mutation.targets import TARGETS


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.mutation", description=__doc__)
    parser.add_argument("--store", type=Path, default=DEFAULT, help="delete it to start afresh")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("score", help="count the mutants that are known to be killed")
    listing = commands.add_parser("survivors", help="show the others")
    run = commands.add_parser("run", help="try those against the tests that they have not met")
    for command in (listing, run):
        command.add_argument("target", choices=TARGETS)
        command.add_argument("--only", default="", help="a file or a function, as in wire.py:save")
    run.add_argument("--tests", nargs="+", default=[], help="paths, in place of the target's")
    run.add_argument("--seconds", type=float, default=hunting.SECONDS, help="for each mutant")
    run.add_argument("--again", action="store_true", help="also the tests that they have met")
    run.add_argument("--in-place", action="store_true", help="do not copy the source first")
    given = parser.parse_args()
    if given.command == "score":
        print(*scores(Store(given.store)), sep="\n")
    elif given.command == "survivors":
        show_survivors(Store(given.store), given.target, given.only)
    elif given.in_place:
        options = given.target, given.only, given.tests, given.seconds, given.again
        return hunting.Hunt(Store(given.store), *options).run()
    else:
        flags = ["--again"] * given.again + ["--tests", *given.tests] * bool(given.tests)
        flags += [f"--only={given.only}", f"--seconds={given.seconds}"]
        hunting.hunt_in_copy(given.target, given.store, *flags)
    return 0


def show_survivors(store: Store, target: str, only: str) -> None:
    heading = None
    for mutant in store.mutants(target):
        if only not in mutant.key or (fate := store.fate(mutant)).killer is not None:
            continue
        function = mutants.functions()[mutant.function]
        if heading != (heading := mutant.function):
            print(heading.partition("@")[0])
        tests = f"passes {len(fate.survived)}, {fate.untried} untried"
        state = "not run" if fate.untried is None else tests if fate.survived else "not reached"
        print(f"  #{mutant.number}, line {function.first + mutant.line}: {state}")
        changes = difflib.unified_diff(function.text.split("\n"), mutant.text.split("\n"), n=0)
        for line in list(changes)[2:]:
            if line[0] != "@":
                print(f"    {line[0]} {line[1:].strip()}")


sys.exit(main())
