"""The search catches every broken machine, and each property catches at least one."""

import pytest

from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_spec.settlement import messages as m
from tests.settlement.scheduler import mutants
from tests.settlement.scheduler.configurations import SMALL
from tests.settlement.scheduler.judge import PROPERTIES
from tests.settlement.scheduler.moves import Configuration
from tests.settlement.scheduler.search import Counterexample, explore
from tests.settlement.scheduler.world import X

# The configuration that catches each mutant, and the property that it breaks first.
CAUGHT = {
    "NoStaleCheck": ("parent scopes", "serializable"),
    "StaleOnlyOnCommit": ("parent scopes", "serializable"),
    "FailsWithoutWaiting": ("parent scopes", "sound failure"),
    "ClaimsFreedAtSeal": ("parent scopes", "serializable"),
    "ClaimsFreedAtDecision": ("parent scopes", "serializable"),
    "ClaimsFreedBeforeUndoEnds": ("parent scopes", "serializable"),
    "ClaimsFreedWhenStuck": ("behind a fault", "serializable"),
    "StuckBlocksEverything": ("behind a fault", "no deadlock"),
    "DeclaredClaimsAreNotHeld": ("declared claims", "declared is safe"),
    "DeclaredReadsDoNotWait": ("declared claims", "declared is safe"),
    "WaitIsIgnored": ("declared claims", "declared is safe"),
    "WaitHangsOnTheStuck": ("waiting past the stuck", "no deadlock"),
    "WaitReliesOnNothing": ("declared claims", "declared is safe"),
    "GivingUpFreesWhatWasTouched": ("declared claims", "serializable"),
    "ReversibleCallsNotGated": ("gates", "serializable"),
    "ReversibleCallsGatedOnWritersOnly": ("gates", "serializable"),
    "CallsOvertakeEachOther": ("calls in flight", "serializable"),
    "NeverLate": ("parent scopes", "serializable"),
    "LateIgnoresWaitingReads": ("declared claims", "sound failure"),
    "LateIgnoresSettledTransactions": ("parent scopes", "serializable"),
    "DroppedCallsGoUnanswered": ("calls in flight", "answered once"),
    "ReadsMissOwnWrites": ("own writes", "serializable"),
    "ReversibleCallOverQueuedWrite": ("own writes", "serializable"),
    "OverlayShowsCallOrder": ("own writes", "serializable"),
    "ReleaseBeforeDecision": ("parent scopes", "no leak"),
    "GatesAskedBeforeTheWait": ("gates", "fresh gates"),
    "AskingReliesOnNothing": ("gates", "fresh gates"),
    "GateBetweenCheckAndDecision": ("gates", "serializable"),
    "GatesAreNotAsked": ("gates", "consent"),
    "ReleasesInCallOrder": ("own writes", "release order"),
    "UnknownMeansNotDone": ("releasing", "honest halt"),
    "EveryToolIsIdempotent": ("releasing", "lands once"),
    "EveryToolVoids": ("releasing", "honest halt"),
    "StickHidesDoubt": ("releasing", "honest halt"),
    "RetriesForEver": ("releasing", "no livelock"),
    "UndoesEarliestFirst": ("one cell", "serializable"),
    "DeclinesInDoubt": ("declining", "true decline"),
    "DeclinesBesideOtherWrites": ("declining", "true decline"),
    "NeverDeclines": ("declining", "true decline"),
    "DeclineKeepsTheKey": ("declining", "key once"),
    "NotTriedMeansNotDone": ("releasing", "hands off"),
    "NotTriedLiftsDoubt": ("releasing", "honest halt"),
    "AbandonMeansDone": ("releasing", "hands off"),
    "AbandonNeverDeclines": ("declining", "true decline"),
    "AbandonForgetsDoubt": ("declining", "true decline"),
    "NoIntentRecord": ("crashes", "intent first"),
    "RecordsComeLast": ("crashes", "intent first"),
    "DecisionOmitsQueuedWrites": ("own writes", "no leak"),
    "CrashForgetsDoubt": ("crashes", "lands once"),
    "RecoverySkipsUnansweredCalls": ("crashes", "all or nothing"),
    "RecoveryAbortsTheDecided": ("crashes", "all or nothing"),
    "RecoveryConsumesRecords": ("crashes", "no deadlock"),
    "RecoveryHidesTheStuck": ("crashes", "no deadlock"),
    "ClearIgnoresParents": ("parent scopes", "serializable"),
    "LateIgnoresParents": ("parent scopes", "serializable"),
    "StaleIgnoresParents": ("parent scopes", "serializable"),
    "KeyLookedUpWithoutWaiting": ("run keys", "key once"),
    "KeyGoesPastTheStuck": ("waiting past the stuck", "key once"),
    "AbortBindsTheKey": ("run keys", "key once"),
    "CrashForgetsKeys": ("run keys", "key once"),
    "RollbackKeepsQueuedWrites": ("savepoints", "no leak"),
    "RollbackSkipsUndos": ("savepoints", "all or nothing"),
    "RollbackFreesClaims": ("around a savepoint", "serializable"),
    "RolledBackWritesSpoilNobody": ("around a savepoint", "serializable"),
    "CallsStartDuringRollback": ("savepoints", "serializable"),
    "PickSparesSiblings": ("speculation", "one winner"),
    "BranchesCommitUnpicked": ("speculation", "consent"),
    "CallsWaitOnRivals": ("speculation", "no deadlock"),
    "FailingBranchWaitsOnSiblings": ("speculation", "no deadlock"),
    "SiblingsSpoilNobody": ("speculation", "serializable"),
}


def counterexample(name, kind, **options):
    with pytest.raises(Counterexample) as caught:
        explore(SMALL[name], kind, **options)
    return caught.value


def answers(machine, commands):
    return [machine.step(command) for command in commands]


@pytest.mark.slow
@pytest.mark.parametrize("kind", mutants.MUTANTS, ids=lambda kind: kind.__name__)
def test_the_search_catches(kind):
    name, broken = CAUGHT[kind.__name__]
    found = counterexample(name, kind)
    assert found.broken == broken, found
    # So a suite can use these commands to tell the mutant from a right machine.
    commands = found.commands + found.loop * 3
    assert answers(kind(), commands) != answers(Scheduler(), commands)


def test_every_property_can_fail():
    assert {CAUGHT[kind.__name__][1] for kind in mutants.MUTANTS} == set(PROPERTIES)


def test_the_search_sees_when_core_and_oracle_differ():
    found = counterexample("one cell", mutants.NeverLate, with_scheduler=True)
    assert found.broken == "the scheduler agrees"


def test_a_counterexample_prints_a_shortest_run():
    send = m.Call(1, "irreversible", (X,), tries=2)
    configuration = Configuration([[[m.Begin()], [send], [m.Seal(1)]]], crashes=1, faults=1)
    with pytest.raises(Counterexample) as caught:
        explore(configuration, mutants.EveryToolIsIdempotent)
    assert str(caught.value).split("\n  ") == [
        "lands once: call 1 of transaction 1 lands again",
        *map(repr, [m.Begin(), send, m.Seal(1)]),
        "the run of call 1 of transaction 1 takes effect",
        repr(m.Report(1, 1, "unknown")),
        "the run of call 1 of transaction 1 takes effect",
    ]
