"""On PostgreSQL, a command reads at one instant and takes no lock, so an engine can overtake it."""

import pytest

from hitherto import HithertoError
from hitherto_checker import ledger_resolve, ledger_show
from hitherto_checker.ledger.records import Records
from tests.settlement.postgres.test_sharing import stick

pytestmark = pytest.mark.server


@pytest.mark.parametrize("leaves", [False, True])
def test_an_answer_that_is_overtaken_is_refused(world, join, url, monkeypatch, leaves):
    stick(world, engine := join())
    leave_answer = Records.leave_answer

    def overtaken(*arguments):
        engine.resolve(1, "done")
        if leaves:  # and so clears away the answer that it has taken
            engine.close()
        leave_answer(*arguments)

    monkeypatch.setattr(Records, "leave_answer", overtaken)
    with pytest.raises(HithertoError, match=r"another answer first|changed by someone else"):
        ledger_resolve(url, 1, "not done")
    assert [past.answer for past in ledger_show(url, 1).calls[0].resolutions] == ["done"]
