import itertools
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.settlement.killing.log import Log
from tests.settlement.simulation.judge import scratch_ledger


class Lives:
    def __init__(self, forker, folder):
        self._forker = forker
        self._folders = (folder / str(number) for number in itertools.count())

    def live(self, earlier, script, fatal_step=None, *, guarded=False):
        """Runs a process in a copy of the folder `earlier`. Gives that, and the steps it took."""
        folder = next(self._folders)
        if earlier is None:
            folder.mkdir()
        else:
            shutil.copytree(earlier, folder)
        taken = len(Log(folder).notes("step"))
        order = json.dumps([str(folder), script, fatal_step, guarded])
        print(order, file=self._forker.stdin, flush=True)
        assert int(self._forker.stdout.readline()) == (0 if fatal_step is None else -signal.SIGKILL)
        return folder, Log(folder).notes("step")[taken:]


@pytest.fixture
def lives(caplog):
    caplog.set_level(logging.ERROR, "hitherto")
    if not hasattr(os, "fork"):
        pytest.skip("this system has neither fork nor SIGKILL")
    command, root = [sys.executable, "-m", __package__], Path(__file__).parents[3]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with scratch_ledger() as path, subprocess.Popen(command, cwd=root, **pipes) as forker:
        yield Lives(forker, Path(path).parent)
