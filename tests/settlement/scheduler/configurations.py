"""The configurations that are searched. Each is the exact bound of what its search shows."""

from math import inf

from hitherto_spec.settlement import messages as m
from tests.settlement.scheduler.moves import Configuration
from tests.settlement.scheduler.world import PARENT, X, Y


def call(kind):
    return lambda *scopes, **flags: m.Call(0, kind, scopes, **flags)


def every_tool(kind, *scopes, tries):
    """A call for each set of promises that a tool can make."""
    both = (False, True)
    return [
        kind(*scopes, idempotent=idempotent, lookup=lookup, voids=voids, tries=tries)
        for idempotent in both
        for lookup in both
        for voids in both
    ]


read, reversible, buffered, irreversible = map(
    call, ["read", "reversible", "buffered", "irreversible"]
)
BEGIN, SEAL, GATED, FAIL = m.Begin(), m.Seal(0), m.Seal(0, gated=True), m.Fail(0, "error")
KEYED = m.Begin(key="k")
ON_X = [read(X), reversible(X), buffered(X)]
ON_Y = [read(Y), reversible(Y), buffered(Y)]
ON_PARENT = [read(PARENT), reversible(PARENT), buffered(PARENT)]
ON_EITHER = [*ON_X, read(Y), reversible(Y), irreversible(Y)]
DECLARING = [
    BEGIN,
    m.Begin(reads=(X,)),
    m.Begin(writes=(PARENT,)),
    m.Begin(writes=(X,), wait=True),
]
OVER_OWN_WRITES = [*ON_X, read(PARENT), read(PARENT, overlay=True), irreversible(PARENT)]
ROLLBACKS = [m.RollBack(0, 1), m.RollBack(0, 2)]

SMALL = {
    "one cell": Configuration([[[BEGIN], ON_X, ON_X, [SEAL, FAIL]]] * 2, aborts=1),
    "two cells": Configuration(
        [[[BEGIN], ON_X, ON_Y, [SEAL]], [[BEGIN], ON_Y, ON_X, [SEAL, FAIL]]]
    ),
    "three transactions": Configuration([[[BEGIN], ON_X, [SEAL, FAIL]]] * 3),
    "parent scopes": Configuration(
        [[[BEGIN], [*ON_PARENT, *ON_X, read(Y), buffered(X, Y)], [SEAL, FAIL]]] * 2
    ),
    "declared claims": Configuration(
        [
            [DECLARING, ON_X, [m.GiveUp(0, PARENT)], [reversible(X), SEAL], [SEAL]],
            [DECLARING, ON_X, [SEAL, FAIL]],
        ]
    ),
    "gates": Configuration(
        [[[BEGIN], ON_X, [SEAL, FAIL]], [[BEGIN], [*ON_X, irreversible(X)], [GATED], [read(Y)]]],
        aborts=1,
    ),
    "own writes": Configuration([[[BEGIN], *[OVER_OWN_WRITES] * 3, [SEAL]]]),
    "calls in flight": Configuration(
        [
            [[BEGIN], [reversible(X)], [SEAL]],
            [DECLARING[:2], [read(X), reversible(PARENT)], ON_Y, [SEAL, FAIL]],
        ],
        eager=True,
    ),
    "releasing": Configuration(
        [[[BEGIN], every_tool(irreversible, X, tries=2), [buffered(X)], [SEAL]]],
        crashes=2,
        faults=inf,
    ),
    "undoing": Configuration(
        [[[BEGIN], every_tool(reversible, X, tries=2), [SEAL, FAIL]]], crashes=2, faults=inf
    ),
    "behind a fault": Configuration(
        [
            [DECLARING[::2], [reversible(X), reversible(X, voids=False), buffered(X)], [SEAL]],
            [[BEGIN], [*ON_X, buffered(Y)], [SEAL, FAIL]],
        ],
        faults=2,
    ),
    "declining": Configuration(
        [
            [
                [KEYED],
                [reversible(Y), buffered(Y), read(Y)],
                [m.RollBack(0, 1), m.RollBack(0, 2)],
                [irreversible(X, lookup=True)],
                [SEAL],
            ],
            [[KEYED], [irreversible(X)], [SEAL]],
        ],
        crashes=1,
        faults=1,
    ),
    "waiting past the stuck": Configuration(
        [
            [[KEYED], [irreversible(X)], [SEAL]],
            [[BEGIN], [reversible(Y), read(X)], [SEAL]],
            [[m.Begin(writes=(X, Y), wait=True), m.Begin(key="k", wait=True)], ON_EITHER, [SEAL]],
        ],
        faults=1,
    ),
    "crashes": Configuration(
        [
            [
                [BEGIN],
                [reversible(X), reversible(X, lookup=True, voids=False)],
                [irreversible(Y, lookup=True)],
                [buffered(X, idempotent=True)],
                [SEAL],
            ],
            [DECLARING[:2], [*ON_PARENT, read(X)], [SEAL, FAIL]],
        ],
        crashes=2,
    ),
    "run keys": Configuration(
        [[[KEYED, m.Begin(key="l")], [irreversible(X, idempotent=True)], [SEAL, FAIL]]] * 3,
        crashes=1,
        aborts=1,
    ),
    "savepoints": Configuration(
        [
            [
                [BEGIN],
                [reversible(X), buffered(Y)],
                [reversible(X), reversible(Y), buffered(X)],
                ROLLBACKS,
                [read(PARENT, overlay=True), read(X), reversible(X)],
                [SEAL],
            ]
        ],
        crashes=1,
        faults=1,
        eager=True,
    ),
    "around a savepoint": Configuration(
        [[[BEGIN], ON_X, ROLLBACKS, [buffered(X), SEAL], [SEAL]]] * 2
    ),
    "speculation": Configuration(
        [[[m.Speculate(2)], ON_X, [SEAL, FAIL]], [None, ON_X, ON_X, [SEAL, FAIL]]],
        crashes=1,
        faults=1,
    ),
    "an early pick": Configuration(
        [
            [[BEGIN], [reversible(X)], [SEAL]],
            [[m.Speculate(2)], ON_X[1:], [SEAL]],
            [None, ON_X[:2], [GATED, FAIL]],
        ],
        eager=True,
    ),
}

# These take minutes together, so the benchmarks search them.
LARGE = {
    "two cells, two calls each": Configuration(
        [[[BEGIN], ON_EITHER, ON_EITHER, [SEAL, FAIL]]] * 2, aborts=1, crashes=1
    ),
    "three that declare": Configuration([[DECLARING, ON_X, [SEAL, FAIL]]] * 3),
    "three, with parent scopes": Configuration(
        [[[BEGIN], [read(X), reversible(X), buffered(Y), *ON_PARENT], [SEAL, FAIL]]] * 3
    ),
    "three, on two cells": Configuration(
        [
            [[BEGIN], ON_X, [SEAL, FAIL]],
            [[BEGIN], ON_X, ON_Y, [SEAL]],
            [[BEGIN], ON_Y, ON_X, [SEAL, FAIL]],
        ]
    ),
    "three, with bad luck": Configuration([[[BEGIN], ON_X, [SEAL]]] * 3, crashes=2, faults=2),
    "four transactions": Configuration([[[BEGIN], ON_X, [SEAL]]] * 4),
    "every tool, and a reader": Configuration(
        [
            [
                [BEGIN],
                [*every_tool(reversible, X, tries=2), *every_tool(irreversible, X, tries=3)],
                [SEAL, FAIL],
            ],
            [[BEGIN], [read(X)], [SEAL]],
        ],
        crashes=2,
        faults=inf,
    ),
    "three branches": Configuration(
        [[[m.Speculate(3)], ON_X, [SEAL, FAIL]], *[[None, ON_X, [GATED, FAIL]]] * 2],
        crashes=1,
        faults=1,
    ),
    "savepoints with faults": Configuration(
        [
            [[KEYED], ON_X, ON_X, ROLLBACKS, [read(X, overlay=True)], [SEAL]],
            [[BEGIN, KEYED], ON_X, [SEAL]],
        ],
        crashes=1,
        faults=1,
    ),
}

ANY_CALL = [
    *(read(*scopes, overlay=shows) for scopes in [[X], [Y], [X, Y]] for shows in (False, True)),
    *[*ON_X, *ON_Y, *ON_PARENT] * 2,
    *every_tool(reversible, X, tries=2),
    *every_tool(irreversible, Y, tries=2),
]
ANY_STEP = [*ANY_CALL, *[*ROLLBACKS, m.GiveUp(0, X), m.GiveUp(0, ())] * 3]
ANY_BEGIN = [*DECLARING, KEYED, m.Begin(reads=(Y,), key="k", wait=True), m.Begin(writes=((),))]
ANY_BODY = [ANY_CALL, ANY_STEP, ANY_STEP, [*ANY_STEP, *[SEAL] * 20], [SEAL, SEAL, GATED, FAIL]]

# Every feature at once. It is too large to search, so it is sampled.
MIXED = Configuration(
    [*[[[*ANY_BEGIN, m.Speculate(2)], *ANY_BODY]] * 4, [ANY_BEGIN, *ANY_BODY]],
    crashes=2,
    aborts=1,
    faults=4,
)
