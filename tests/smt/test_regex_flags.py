"""A string that a real monitor matches, or does not, is never proved impossible."""

import os
import random
import re
import time
from contextlib import closing

import pytest

from hitherto import Guards
from hitherto_checker import sat
from hitherto_checker.smt import regexes
from hitherto_checker.smt.z3_process import Z3
from tests.solver.test_soundness import members

COUNT = int(os.environ.get("HITHERTO_EXAMPLES", "200"))
# Among them are the Kelvin sign, the long s, the dotless and dotted i, and other scripts' digits.
LETTERS = "ak K_1\n\x1c\xa0éÉß\u212a\u017fs\u0131\u0130i\u0663\U00010400\U00010428"
TELLING = "é\u0663\xa0"  # in \w, \d and \s, except under the flag a
CLASSES = [r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", "."]
CLASSES += ["[^0-9]", "[a-z]", "[^k]", r"[^\W1]", r"[\Dk]", r"[^\s]", "[\U00010400s]"]
PIECES = [*CLASSES, *CLASSES[:6], "k", "s", "i", "é", "ß", "\u212a", "\u0130", r"\n", r"\ "]
SCOPES = ["a", "a", "u", "i", "i", "ai", "ui", "m", "s", "x", "-i", "-s", "-m", "a-i", "s-x", ""]
FLAGS = ["", "", "", "(?a)", "(?a)", "(?i)", "(?ai)", "(?m)", "(?s)", "(?x)", "(?u)", "(?ims)"]


def body(rng, depth):
    if depth == 0:
        return rng.choice(PIECES)
    one, other = (body(rng, rng.randrange(depth)) for _ in range(2))
    scoped = f"(?{rng.choice(SCOPES)}:{one})"
    repeat = rng.choice(["*", "+", "?", "{2}", "+?"])
    anchored = f"(?{rng.choice(SCOPES)}:{rng.choice(['^', '$', chr(92) + 'b'])}{one})"
    rest = [one + other, f"(?:{one}|{other})", f"({one}){repeat}", f"{scoped} {other}", anchored]
    return rng.choice([scoped] * 5 + rest)


def pattern(rng):
    start = rng.choice(["", "", "", "", "^", r"\A", r"\b"])
    end = rng.choice(["", "", "", "", "$", r"\Z", r"\b", f"|{body(rng, 1)}"])
    return f"{rng.choice(FLAGS)}{start}{body(rng, rng.randint(0, 3))}{end}"


def text(rng):
    return "".join(rng.choices(LETTERS, k=rng.choice([0, 1, 1, 1, 2, 3])))


def described(patterns, string):
    """A formula that a monitor finds true of `string`, and of few others.

    It names the string only by what it lacks, so that the solver cannot guess it, and asks Z3.
    """
    letters = "".join(f"\\U{ord(letter):08x}" for letter in string or "a")
    patterns = [f"[^{letters}]", rf"(?s)\A.{{{len(string)}}}\Z", *patterns]
    atoms = [f'x matches r"{one}"' for one in patterns]
    guards = Guards.parse("\n".join(f"guard g{n}: {atom}" for n, atom in enumerate(atoms)))
    monitor = guards.monitor("A", run="r")
    monitor.act({"x": string})
    return " and ".join(a if monitor.holds(f"g{n}") else f"not {a}" for n, a in enumerate(atoms))


def test_a_true_description_of_a_string_is_never_unsat():
    for seed in range(COUNT // 16):
        rng = random.Random(seed)
        formula = described([pattern(rng) for _ in range(6)], text(rng))
        assert sat(formula=formula, timeout=600)[0].result != "unsat", (seed, formula)


def test_a_translation_matches_just_what_a_monitor_does():
    translated = 0
    with closing(Z3(time.monotonic() + 86_400)) as z3:
        for seed in range(COUNT // 2):
            rng, translator = random.Random(seed), regexes.Translator()
            regex, strings = pattern(rng), [*rng.sample(LETTERS, 6), *TELLING]
            strings += [text(rng) for _ in range(4)]
            try:
                language = translator.search(regex)
            except regexes.Inexpressible:
                continue
            wanted = [bool(re.search(regex, one)) for one in strings]
            assert members(z3, translator, language, strings) == wanted, (seed, regex)
            translated += 1
    assert translated > COUNT // 4


@pytest.mark.parametrize(
    ("regex", "string"),
    [
        (r"(?a:\D)", "\u0663"),
        (r"((?a:[\W]))", "é"),
        (r"(?a)(?u:\w)", "é"),
        (r"(?a:\S)", "\xa0"),
    ],
)
def test_a_leading_class_under_its_own_flags(regex, string):
    assert sat(formula=described([regex], string), timeout=600)[0].result != "unsat"
