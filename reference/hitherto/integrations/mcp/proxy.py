"""What all sessions share, and the order in which it is opened and closed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

from hitherto.integrations.mcp.catalog import Catalog
from hitherto.integrations.mcp.config import Config, commit_warnings
from hitherto.integrations.mcp.effects import Effects
from hitherto.integrations.mcp.guard_config import GuardConfig, guard_warnings
from hitherto.integrations.mcp.guards import Runs
from hitherto.integrations.mcp.links import log
from hitherto.integrations.mcp.record import Record
from hitherto.integrations.mcp.upstream import Servers
from hitherto.settlement.embedding import Engine, EngineHandle
from hitherto_spec.errors import HithertoError


@dataclass(frozen=True)
class Proxy:
    config: Config
    servers: Servers
    catalog: Catalog
    effects: Effects
    engine: Engine
    runs: Runs | None


@contextlib.asynccontextmanager
async def opened(config: Config) -> AsyncIterator[Proxy]:
    """The servers come first and go last, since recovery and the last undos need them. The file
    is checked against their tools before the ledger is touched."""
    stack = contextlib.AsyncExitStack()
    try:
        servers = Servers(config.servers)
        stack.push_async_callback(servers.close)
        await servers.start(config.source)
        catalog = Catalog(config, {name: server.tools for name, server in servers.each.items()})
        for warning in (*commit_warnings(config), *catalog.warnings()):
            log.warning("%s", warning)
        runs, record, guarding = None, None, dict[str, Any]()
        if (guard_config := config.guard_config) is not None:
            for warning in guard_warnings(guard_config, config.offered):
                log.warning("%s", warning)
            if guard_config.record:
                with _writing_record(guard_config):
                    record = stack.enter_context(contextlib.closing(Record(guard_config.record)))
            runs = Runs(guard_config)
            guarding = {
                "guards": guard_config.policy,
                "mode": guard_config.mode,
                "on_violation": runs.on_violation,
                "record": record and record.write,
            }
        effects = Effects(servers, catalog, list(config.rules.values()))
        engine = await Engine.aopen(
            config.ledger,
            tools=effects.tools.values(),
            timeout=config.tx_config.timeout,
            unguarded=not guarding,  # the file says so, by having no [guards]
            **guarding,
        )
        stack.push_async_callback(engine.aclose)
        if record is not None and record.is_file and guard_config is not None:
            handle = EngineHandle.of(engine)
            await _complete(record, handle, guard_config)
            if handle.durable:
                stack.push_async_callback(_complete_at_last, record, handle, guard_config)
        await servers.rest()
        yield Proxy(config, servers, catalog, effects, engine, runs)
    finally:
        await shielded(stack.aclose())


async def shielded(work: Coroutine[Any, Any, object]) -> None:
    """Holds a cancellation back until `work` is done."""
    task, cancellation = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    task.result()
    if cancellation is not None:
        raise cancellation


@contextlib.contextmanager
def _writing_record(guard_config: GuardConfig) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why = error.strerror or error
        raise guard_config.source.error("record", f"cannot write there: {why}") from None


async def _complete(record: Record, handle: EngineHandle, guard_config: GuardConfig) -> None:
    """Adds what a crash, a recovery or another proxy has left out of the record."""
    with _writing_record(guard_config):
        since = record.follow(handle.ledger_id, durable=handle.durable)
        record.complete_to(await handle.retell(since, handle.loop_driver()))


async def _complete_at_last(record: Record, handle: EngineHandle, config: GuardConfig) -> None:
    """So that the next start has little to go over."""
    try:
        await _complete(record, handle, config)
    except HithertoError as error:
        log.warning("the record will be completed at the next start: %s", error)
