"""Z3 terms, kept as SMT-LIB text, which is many times quicker to build than Z3's own objects.

No text of a user's enters them: a string, a pattern or a list is known only by a number.
"""

from collections.abc import Hashable, Iterable
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from hitherto_spec import values

Sort: TypeAlias = Literal["Bool", "Int", "Value"]


class Term(NamedTuple):
    sort: Sort
    text: str


TRUE, FALSE = Term("Bool", "true"), Term("Bool", "false")
ZERO, ONE = Term("Int", "0"), Term("Int", "1")
UNDEFINED, NULL = Term("Value", "undefined"), Term("Value", "null")
YES, NO = Term("Value", "yes"), Term("Value", "no")

# The declared functions are free: what is proved is true whatever they compute. Of comparisons,
# no more is known than G21; that `==` is reflexive and symmetric, and is identity on null,
# booleans, strings and two integers; that `!=` denies it; and that `>`, `>=` mirror `<`, `<=`.
# A value rule has the name of its operator. `table`, `window` and `writes` are for `operations`.
PRELUDE = """
(declare-datatypes ((Value 0)) (((undefined) (null) (yes) (no)
  (text (text_id Int)) (whole (whole_id Int)) (real (real_id Int)) (decimal (decimal_id Int))
  (array (array_id Int)) (object (object_id Int))
  (table (table_id Int)) (window (window_id Int)) (writes (writes_id Int)) (other (other_id Int)))))
(declare-fun free_equal (Value Value) Bool)
(declare-fun free_less (Value Value) Bool)
(declare-fun free_at_most (Value Value) Bool)
(declare-fun members (Value) Value)
(declare-fun free_within (Value Value) Bool)
(declare-fun free_outside (Value Value) Bool)
(declare-fun finds (Int Value) Bool)
(declare-fun strangers (Value Value) Bool)
(declare-fun forked (Int Value Int Value) Bool)
(declare-fun |rule +| (Value Value) Value)
(declare-fun |rule -| (Value Value) Value)
(declare-fun |rule *| (Value Value) Value)
(declare-fun field (Value Value) Value)
(declare-fun free_index (Value Value) Value)
(declare-fun descend (Int Value) Value)
(declare-fun admit (Value Value) Value)
(declare-fun free_truthy (Value) Bool)
(define-fun defined ((a Value)) Bool (not (= a undefined)))
(define-fun both ((a Value) (b Value)) Bool (and (defined a) (defined b)))
(define-fun is_text ((a Value)) Bool ((_ is text) a))
(define-fun is_whole ((a Value)) Bool ((_ is whole) a))
(define-fun is_real ((a Value)) Bool ((_ is real) a))
(define-fun is_decimal ((a Value)) Bool ((_ is decimal) a))
(define-fun is_array ((a Value)) Bool ((_ is array) a))
(define-fun is_object ((a Value)) Bool ((_ is object) a))
(define-fun is_table ((a Value)) Bool ((_ is table) a))
(define-fun is_window ((a Value)) Bool ((_ is window) a))
(define-fun is_writes ((a Value)) Bool ((_ is writes) a))
(define-fun is_binary ((a Value)) Bool (or (is_whole a) (is_real a)))
(define-fun is_number ((a Value)) Bool (or (is_binary a) (is_decimal a)))
(define-fun is_unique ((a Value)) Bool (or (= a undefined) (= a null) (= a yes) (= a no)))
(define-fun is_simple ((a Value)) Bool (or (is_unique a) (is_text a)))
(define-fun |rule ==| ((a Value) (b Value)) Bool (and (both a b) (or (= a b)
  (and (not (or (is_simple a) (is_simple b) (and (is_whole a) (is_whole b))))
    (free_equal a b) (free_equal b a)))))
(define-fun |rule !=| ((a Value) (b Value)) Bool (and (both a b) (not (|rule ==| a b))))
(define-fun |rule <| ((a Value) (b Value)) Bool (and (both a b) (free_less a b)))
(define-fun |rule <=| ((a Value) (b Value)) Bool (and (both a b) (free_at_most a b)))
(define-fun |rule >| ((a Value) (b Value)) Bool (|rule <| b a))
(define-fun |rule >=| ((a Value) (b Value)) Bool (|rule <=| b a))
(define-fun |rule in| ((a Value) (b Value)) Bool (free_within a (members b)))
(define-fun |rule not in| ((a Value) (b Value)) Bool (free_outside a (members b)))
(define-fun index ((a Value) (key Value)) Value
  (ite (is_text key) (ite (is_object a) (field a key) undefined) (free_index a key)))
(define-fun alike ((a Value) (b Value)) Bool (or (= a b) (|rule ==| a b)))
(define-fun truthy ((a Value)) Bool
  (or (= a yes) (and (not (= a no)) (not (= a null)) (free_truthy a))))
(declare-fun show_Bool (Bool) Bool)
(declare-fun show_Int (Int) Bool)
(declare-fun show_Value (Value) Bool)
"""
MAKERS: dict[type, str] = {str: "text", float: "real", Decimal: "decimal", list: "array"}


class Terms:
    """Makes terms, and keeps the script that defines them."""

    def __init__(self) -> None:
        self.script = [PRELUDE]
        self.literals: dict[int, object] = {}
        self.facts: dict[Term, None] = {}  # what every obligation may assume
        self._functions: dict[Hashable, str] = {}
        self._made: dict[str, Term] = {}
        self._numbers: dict[Hashable, int] = {}

    def fresh(self, sort: Sort) -> Term:
        name = f"k{len(self.script)}"
        self.script.append(f"(declare-const {name} {sort})")
        return Term(sort, name)

    def apply(self, sort: Sort, function: str, *arguments: Term) -> Term:
        text = f"({function} {' '.join([argument.text for argument in arguments])})"
        if text not in self._made:
            self._made[text] = Term(sort, name := f"k{len(self.script)}")
            self.script.append(f"(define-const {name} {sort} {text})")
        return self._made[text]

    def free(self, name: Hashable, sort: Sort, *arguments: Term) -> Term:
        """A function of which nothing is known, but for any facts that are assumed."""
        sorts = " ".join(argument.sort for argument in arguments)
        if (key := (name, sort, sorts)) not in self._functions:
            self._functions[key] = f"k{len(self.script)}"
            self.script.append(f"(declare-fun {self._functions[key]} (Int {sorts}) {sort})")
        return self.apply(sort, self._functions[key], ZERO, *arguments)  # it may have no others

    def assume(self, fact: Term) -> None:
        self.facts[fact] = None

    def test(self, function: str, *arguments: Term) -> Term:
        return self.apply("Bool", function, *arguments)

    def natural(self) -> Term:
        free = self.fresh("Int")
        return self.choose(self.test(">", free, ZERO), free, ZERO)

    def string(self) -> Term:
        return self.apply("Value", "text", self.fresh("Int"))

    def number_for(self, key: Hashable) -> Term:
        return Term("Int", str(self._numbers.setdefault(key, len(self._numbers))))

    def literal(self, value: object) -> Term:
        if value is None or value is values.UNDEFINED or isinstance(value, bool):
            return {None: NULL, values.UNDEFINED: UNDEFINED, True: YES, False: NO}[value]
        if type(value) is int:
            return self.as_value(integer(value))
        number = self.number_for((MAKERS[type(value)], values.spell(value)))
        self.literals[int(number.text)] = value
        term = self.apply("Value", MAKERS[type(value)], number)
        is_of_strings = isinstance(value, list) and all(type(member) is str for member in value)
        if isinstance(value, list) and is_of_strings and value != (plain := sorted(set(value))):
            # After `in`, only the set of its members matters.
            sides = (self.apply("Value", "members", x) for x in (term, self.literal(plain)))
            self.assume(self.same(*sides))
        return term

    def as_value(self, term: Term) -> Term:
        if term.sort == "Bool":
            return self.choose(term, YES, NO)
        return self.apply("Value", "whole", term) if term.sort == "Int" else term

    def compare(self, operator: str, left: Term, right: Term) -> Term:
        return self.test(f"|rule {operator}|", left, right)

    def calculate(self, operator: str, left: Term, right: Term) -> Term:
        return self.apply("Value", f"|rule {operator}|", left, right)

    def index(self, whole: Term, key: Term) -> Term:
        return self.apply("Value", "index", whole, key)

    def descend(self, value: Term, keys: list[str]) -> Term:
        if len(keys) > 1:
            return self.apply("Value", "descend", self.number_for(tuple(keys)), value)
        return self.index(value, self.literal(keys[0])) if keys else value

    def choose(self, condition: Term, one: Term, other: Term) -> Term:
        if condition == TRUE or one == other:
            return one
        if one.sort != other.sort:
            one, other = self.as_value(one), self.as_value(other)
        return other if condition == FALSE else self.apply(one.sort, "ite", condition, one, other)

    def same(self, one: Term, other: Term) -> Term:
        if one.sort != other.sort:
            one, other = self.as_value(one), self.as_value(other)
        return self.test("=", one, other)

    def no(self, term: Term) -> Term:
        return self.test("not", term)

    def implies(self, one: Term, other: Term) -> Term:
        return self.test("=>", one, other)

    def all(self, terms: Iterable[Term]) -> Term:
        kept = [term for term in terms if term != TRUE]
        return self.test("and", *kept) if len(kept) > 1 else kept[0] if kept else TRUE

    def any(self, terms: Iterable[Term]) -> Term:
        kept = [term for term in terms if term != FALSE]
        return self.test("or", *kept) if len(kept) > 1 else kept[0] if kept else FALSE


def integer(number: int) -> Term:
    return Term("Int", str(number) if number >= 0 else f"(- {-number})")
