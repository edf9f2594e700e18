"""Forks a victim for each line of input, and prints how it ended.

This process opens no engine and has no threads, so forking it is safe, and spares each victim
the imports.
"""

import gc
import json
import logging
import os
import signal
import sys
import traceback

from tests.settlement.killing.guarded import GuardedVictim
from tests.settlement.killing.victim import Victim

_MOST_SECONDS = 60

logging.disable()
gc.disable()  # a collection would make a victim copy every page
for line in sys.stdin:
    folder, script, fatal_step, guarded = json.loads(line)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    signal.alarm(_MOST_SECONDS)  # a hang fails the test, and leaves no process behind
    try:
        victim = (GuardedVictim if guarded else Victim)(folder, fatal_step)
        victim.watch_commits()
        victim.live(script)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
