"""A regex answers as `re` does, on either engine, or is refused."""

import random
import re
import sys

import pytest
from hypothesis import settings

from hitherto_spec import limits
from hitherto_spec.errors import GuardError
from hitherto_spec.regexes import matching
from hitherto_spec.regexes.matching import Regex

# Those after the first few are where the two engines differ, if they are left to themselves.
LETTERS = "aaabbbAB  \n_1{]:e\x1c\x85\xa0\xb2\xb5\xdf\xe9\u0130\u0131\u017f\u0301\u03c2\u03c3\u03a3"
LETTERS += "\u1e9e\u200d\u212aiIkKsS\u0660\ud800\U0001f600\U00011f04\U0001e4f0"
ATOMS = [
    r"a",
    r"a",
    r"a",
    r"b",
    r"b",
    r"b",
    r"A",
    r".",
    r".",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    r"\d",
    r"\D",
    r"\n",
    r"[ab]",
    r"[^a]",
    r"[a-z]",
    r"[^\W\d]",
    r"[\s\S]",
    r"[^\s\S]",
    r"[[:alpha:]]",
    r"[a&&b]",
    r"a{e<=1}",
    r"{",
    r"i",
    r"I",
    r"k",
    r"s",
    r"\xdf",
    r"\xb5",
    r"\u0130",
    r"\u0131",
    r"\u03c3",
    r"[\u0100-\u0200]",
    r"\ud800",
    r"[^\U0001f600]",
    r"(?:)",
]
ANCHORS = [
    r"^",
    r"$",
    r"\A",
    r"\Z",
    r"\b",
    r"\B",
    r"(?<=a)",
    r"(?<!\w)",
    r"(?<=ab|ba)",
    r"(?!)",
    r"\1",
    r"\1",
    r"\2",
]
GROUPS = [
    "(",
    "(",
    "(",
    "(?:",
    "(?:",
    "(?=",
    "(?!",
    "(?>",
    "(?i:",
    "(?-i:",
    "(?a:",
    "(?s:",
    "(?m:",
    "(?(1)",
]
REPEATS = [
    "*",
    "+",
    "?",
    "*",
    "+",
    "?",
    "*?",
    "+?",
    "??",
    "*+",
    "++",
    "?+",
    "{2}",
    "{0,2}",
    "{1,3}?",
    "{2,}",
    "{0}",
]
SLOW, HOSTILE = r"^(a|aa|aaa)+\1$", "a" * 200 + "!"


def timed(pattern, flags=0):
    """On `regex` whatever the text."""
    regex = Regex(pattern, flags)
    regex._quick = -1
    return regex


def any_pattern(rng, depth):
    pieces = []
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.2:
            pieces.append(rng.choice(ANCHORS))
            continue
        piece = rng.choice(ATOMS[: rng.choice([9, len(ATOMS)])])
        if depth and rng.random() < 0.45:
            branches = [any_pattern(rng, depth - 1) for _ in range(rng.randint(1, 2))]
            piece = f"{rng.choice(GROUPS)}{'|'.join(branches)})"
        pieces.append(piece + rng.choice(REPEATS) * (rng.random() < 0.45))
    return "".join(pieces)


def cases(seed):
    rng = random.Random(seed)
    for _ in range(settings.default.max_examples * 2):
        pattern = rng.choice(["", "", "", "(?i)", "(?m)", "(?s)", "(?a)", "(?ai)", "(?x)"])
        pattern += any_pattern(rng, rng.randint(0, 2))
        letters = [LETTERS[: rng.choice([6, 16, len(LETTERS)])] for _ in range(12)]
        try:
            regex = timed(pattern)
        except re.error:
            continue
        yield regex, ["".join(rng.choices(some, k=rng.randint(0, 7))) for some in letters]


def places(matches):
    return [match.regs for match in matches]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_generated_patterns_match_as_they_do_in_re(seed):
    answered = refused = 0
    for regex, texts in cases(seed):
        for text in texts:
            try:
                found, every = regex.search(text), places(regex.finditer(text))
            except GuardError:
                refused += 1
                continue
            answered += 1
            assert bool(found) == bool(regex.plain.search(text)), (regex.plain, text)
            assert every == places(regex.plain.finditer(text)), (regex.plain, text)
    assert refused < answered / 5


@pytest.mark.parametrize("pattern", [r"\w+", r"\s+", r"\d+", r"(?i)[a-z\xb5]+", r"(?a)\W+", r"\b"])
def test_classes_have_the_characters_that_they_have_in_re(pattern):
    for first in (0, 0x1800, 0xA000, 0x10000, 0x1D000):
        text = "".join(map(chr, range(first, first + 0x2000)))
        assert places(timed(pattern).finditer(text)) == places(re.finditer(pattern, text))


@pytest.mark.parametrize("pattern", [r"(?is)(.)\1", r"(?ais)(.)\1"])
def test_a_back_reference_ignores_case_as_in_re_or_is_refused(pattern):
    regex, answered = timed(pattern), 0
    for letter in map(chr, [*range(0x600), *range(0x1C80, 0x2200), *range(0xA640, 0xAC00)]):
        for other in {letter.lower()[0], letter.upper()[0], letter.casefold()[0]} - {letter}:
            for text in (letter + other, other + letter):
                try:
                    assert bool(regex.search(text)) == bool(re.search(pattern, text)), text
                    answered += 1
                except GuardError:
                    assert not text.isascii()
    assert answered > 100


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"(?a:\W)", "é"),
        (r"(?a)(?u:\w)x", "éx"),
        (r"(?:a|ab){2}+c", "abac"),
        (r"\B", ""),
        (r"a$", "a\n"),
        (r"(?i)\bCAFÉ (\w+) \1", "café straße STRAßE"),
    ],
)
def test_the_quirks_of_re_are_kept(pattern, text):
    assert places(timed(pattern).finditer(text)) == places(re.finditer(pattern, text))


@pytest.mark.parametrize("pattern", [r"(a?)*\1", r"(?:(a)|b)++\1", r"((?(1)a|b))+", r"(?!(a)b)\1"])
def test_a_reference_on_which_the_engines_may_differ_is_refused(pattern):
    with pytest.raises(GuardError, match="group 1 holds depends on the engine"):
        timed(pattern).search("ab")


def test_named_groups_keep_their_names():
    [match] = timed(r"(?P<host>\S+) (\d)(?P<rest>x)?").finditer("é1 2")
    assert (match.groupdict(), match[2]) == ({"host": "é1", "rest": None}, "2")


def test_an_ordinary_sentence_is_answered():
    regex = Regex(r"^(\w+\s?)+$")
    sentence = "Please refund my order because it arrived broken yesterday"
    assert regex.search(sentence)
    assert not regex.search(sentence + "!")


def test_a_long_list_of_words_is_no_large_repeat():
    words = [f"{n * 7919 % 10_000:04}-forbidden" for n in range(2000)]
    regex, text = Regex("|".join(words)), "nothing to see " * 100
    assert not regex.search(text)
    assert regex.search(text + words[-1])


def test_a_leading_wildcard_does_not_make_a_long_text_too_slow():
    regex, text = Regex("(?i).*password.*"), "pass the word " * 20_000
    assert not regex.search(text)
    assert regex.search(text + "PassWord")


@pytest.mark.parametrize(
    ("pattern", "least", "most"),
    [
        (r"(?i)\byes\b", sys.maxsize, sys.maxsize),
        (r"^\d{3}-\d{4}$", sys.maxsize, sys.maxsize),
        (r"\w+@", 1000, 10_000),
        (r".*.*.*x", 10, 100),
        (r"(a+)+$", 1, 20),
        (r"(a|a)*$", 1, 24),
        (r"(?=(a*)*b)", 1, 20),
        (r"(?:a|aa){60}$", -1, -1),
        (r"(?:(?:(?:a?){999}){999}){999}", -1, -1),
    ],
)
def test_re_runs_only_where_it_is_sure_to_be_quick(pattern, least, most):
    assert least <= Regex(pattern)._quick <= most


def test_a_search_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.02)
    with pytest.raises(GuardError, match=r"no answer on a text of 201 characters.*CPU time"):
        Regex(SLOW).search(HOSTILE)


def test_repeats_that_would_fill_the_memory_are_refused():
    with pytest.raises(GuardError, match="its repeats come to over"):
        Regex(r"(?:(?:(?:a?){999}){999}){999}").search("a")


def test_time_that_went_to_other_processes_does_not_count():
    given = []

    def starved(limit):
        given.append(limit)
        if len(given) < 3:
            raise TimeoutError
        return "answer"

    assert (matching._with_cpu_time(5, starved), given) == ("answer", [10, 20, 40])
