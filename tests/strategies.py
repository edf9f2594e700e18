"""Formulas, guard files and runs over the whole language.

Names and values come from small pools, so that generated comparisons are often true.
"""

from decimal import Decimal

from hypothesis import strategies as st

from hitherto_spec.guards import syntax
from hitherto_spec.values import ARITHMETIC, COMPARISONS, copy_value
from tests.support import received

NAMED = ["A", "B", "kv-1"]
LIFELINES = [*NAMED, "Unnamed"]
LONG_TENTH = Decimal("0.1000000000000000055511151231257827021181583404541015625")
SCALARS = [0, 1, 2, True, False, "a", "ab", "", None, -1, 1.0, 0.1, 0.2, 0.3]
SCALARS += [LONG_TENTH, 1e23, 10**23, 2**53 + 1, float(2**53)]

scalars = st.sampled_from(SCALARS[:7]) | st.sampled_from(SCALARS)
values = scalars | st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


def formulas(
    lifelines=st.sampled_from(NAMED),  # noqa: B008
    paths=st.sampled_from(["x", "x", "y", "y", "x.a", "x.a.b"]),  # noqa: B008
    constants=scalars,
    names=(),
):
    literals = (constants | st.lists(constants, max_size=3)).map(copy_value).map(syntax.Literal)
    local = st.one_of(*[st.builds(syntax.Variable, paths)] * 2, st.just(syntax.Label()))
    readings = local | st.builds(syntax.Remote, lifelines, local)
    terms = st.recursive(
        readings | literals,
        lambda inner: st.builds(syntax.Arithmetic, st.sampled_from([*ARITHMETIC]), inner, inner),
        max_leaves=3,
    )
    operators = st.sampled_from([*COMPARISONS])
    atoms = st.one_of(
        st.builds(syntax.Compare, operators, readings, literals),
        st.builds(syntax.Compare, operators, terms, terms),
        st.builds(syntax.Defined, readings | terms),
        st.builds(syntax.Matches, terms, st.sampled_from(["a", "^a$", r"\w\b", '"', "", "\n"])),
        st.builds(syntax.On, lifelines),
        st.builds(syntax.Constant, st.booleans()),
        *[st.just(syntax.Named(name)) for name in names],
    )

    @st.composite
    def formula(draw, depth):
        shapes = [*syntax.CONNECTIVES, "at", "at", "at"]
        if not depth:
            return draw(atoms)
        shape, deep, any_ = draw(st.sampled_from(shapes)), formula(depth - 1), up_to(depth - 1)
        if shape == "at":
            return syntax.At(draw(lifelines), draw(deep))
        operator = syntax.CONNECTIVES[shape]
        if operator.arity == 1:
            return operator.apply(draw(deep))
        parts = draw(st.permutations([draw(deep), draw(any_)]))
        if operator.arity == syntax.MANY:
            parts += draw(st.lists(atoms, max_size=1))
        return operator.apply(*parts)

    def up_to(depth):
        return st.integers(0, depth).flatmap(formula)

    return up_to(4)


FORMULAS = formulas()
_USING = [formulas(names=[f"d{n}" for n in range(count)]) for count in range(4)]


@st.composite
def guard_files(draw):
    definitions = {}
    for n in range(count := draw(st.integers(1, 4))):
        keyword = draw(st.sampled_from(["guard", "invariant"] + ["let"] * (n < count - 1)))
        at = None if keyword == "let" else draw(st.sampled_from([None, *NAMED]))
        definitions[f"d{n}"] = syntax.Definition(keyword, f"d{n}", draw(_USING[n]), at)
    return syntax.GuardFile(definitions=definitions)


@st.composite
def runs(draw):
    """Sends come before their receives. There are joins, broadcasts, relays and lost messages."""
    trace, sent = [], []
    for n in range(draw(st.integers(1, 18))):
        line = {"lifeline": draw(st.sampled_from(LIFELINES))}
        if sent and (count := draw(st.sampled_from([0, 1, 1, 2]))):
            messages = [draw(st.sampled_from(sent[::-1])) for _ in range(count)]
            line["recv"] = messages if count > 1 else messages[0]
        if not draw(st.booleans()):
            line["send"] = f"m{n}"
            sent.append(f"m{n}")
        names = draw(st.sampled_from([["x"], ["y"], [], ["x", "y"], [], ["x.a"]]))
        if names:
            line["set"] = {name: draw(values) for name in names}
        if label := draw(st.sampled_from(["", "a", "ab"])):
            line["event"] = label
        trace.append(line)
    return trace


@st.composite
def reorderings(draw, trace, *, causal):
    """Positions of `trace` in another interleaving. Only a causal one keeps sends first."""
    left, order, sent = list(range(len(trace))), [], set()
    while left:
        heads = {trace[n]["lifeline"]: n for n in reversed(left)}.values()
        ready = [n for n in heads if not causal or sent.issuperset(received(trace[n]))]
        order.append(draw(st.sampled_from(ready)))
        left.remove(order[-1])
        sent.add(trace[order[-1]].get("send"))
    return order


@st.composite
def mangled(draw, text, pieces):
    """`text` after a few cuts and insertions."""
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(pieces) + text[start + draw(st.integers(0, 12)) :]
    return text
