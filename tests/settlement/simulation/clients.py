"""Giving a job to the engine, and noting what it says."""

import asyncio
import functools

from hitherto import Aborted, Declined, Denied, HithertoError, LedgerError, Stuck
from hitherto.settlement.embedding import EngineHandle, LoopDriver, Run, unwrap
from tests.settlement.simulation.blocks import Block, GaveUp
from tests.settlement.simulation.network import NoReply
from tests.settlement.simulation.person import halt_of


def means_stopped(error):
    closed = isinstance(error, HithertoError) and error.message == "the engine is closed"
    return closed or isinstance(error, LedgerError)


async def attend(process, visit):
    try:
        async with asyncio.timeout(visit.job.limit) as limit:
            told, detail = "result", await _submit(process, visit)
    except Aborted as error:
        told, detail, visit.epoch = "aborted", error.reason, error.epoch
        if isinstance(error, Declined) and not process.dead:
            process.history.declines.append(error.epoch)
    except Stuck as error:
        told, detail = "stuck", halt_of(error, process)
    except Denied as error:
        told, detail = "denied", error.name
    except (GaveUp, NoReply) as error:
        told, detail = "raised", type(error).__name__
    except asyncio.CancelledError:
        told, detail = "cancelled", None
    except TimeoutError:
        if not limit.expired():
            raise
        told, detail = "cancelled", "by its limit"
    except HithertoError as error:
        if not means_stopped(error):
            raise
        told, detail = "stopped", None
    if not process.dead:
        visit.told, visit.detail = told, detail
        visit.told_at, visit.stamp = asyncio.get_running_loop().time(), process.history.stamp()
    try:
        await asyncio.sleep(0)
    except asyncio.CancelledError:
        visit.cancelled_next = True


async def _submit(process, visit):
    engine, job = process.engine, visit.job
    options = {"reads": list(job.reads), "writes": list(job.writes), "timeout": job.timeout}
    options["run"] = job.run

    def perform(plan):
        return Block(process, visit).perform(plan)

    async def choose(names):
        await asyncio.sleep(process.random.choice((0, 0.5, 2)))
        index = process.random.randrange(len(names))
        next(attempt for attempt in visit.attempts if attempt.name == names[index]).chosen = True
        return index

    plans = [functools.partial(perform, plan) for plan in job.plans]
    if job.form == "speculate":
        return await engine.aspeculate(plans, choose=choose, timeout=job.timeout, run=job.run)
    if job.lazy:  # as a workflow's action
        options = {"key": job.key, "timeout": job.timeout, "run": Run(job.run, declared=False)}
        return unwrap(await EngineHandle.of(engine).run(plans[0], LoopDriver(), **options))
    if job.form == "run":
        return await engine.arun(plans[0], key=job.key, **options)
    async with engine.transaction(wait=job.wait, **options):
        return await plans[0]()
