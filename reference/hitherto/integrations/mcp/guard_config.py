"""[guards] in the configuration file, and warnings of guards that may check less than was meant."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from hitherto.guards.conversation.hooks import Mode
from hitherto.guards.conversation.names import compared_labels
from hitherto.guards.conversation.policy import (
    Policy,
    require_checks,
    require_guard,
    require_lifeline,
)
from hitherto.guards.guards import Guards
from hitherto.integrations.mcp.endpoints import secret_in
from hitherto.integrations.mcp.messages import Json
from hitherto.integrations.mcp.tables import Flag, Seconds, Subtable, Table, Text
from hitherto.settlement.embedding import Run
from hitherto_spec import chat
from hitherto_spec.errors import GuardError, HithertoError
from hitherto_spec.text import clip, did_you_mean

_RUNS = (
    'with `runs = "session"` each connection has its own past, so to connect again resets "only '
    'once"; with `runs = "shared"` all have one past, so one client\'s login serves the others too'
)


class _GuardsKeys(msgspec.Struct):
    file: Annotated[Text, Meta(examples=['"guards.cpl"'])]
    runs: Literal["session", "shared"] = "session"
    mode: Mode = "enforce"
    context: Subtable = None
    wait: Seconds = 10.0
    caller: Text = chat.ASSISTANT
    tool: Text = chat.TOOL
    key_env: Text = ""
    trust_unsigned: Flag = False
    record: Text = ""


@dataclass(frozen=True)
class GuardConfig:
    source: Table
    guards: Guards
    policy: Policy
    runs: Literal["session", "shared"] | None  # None if the guards need no past
    mode: Mode
    context: Json | None
    wait: float
    key: bytes | None = dataclasses.field(repr=False)
    trust_unsigned: bool
    record: str

    @property
    def takes_stamps(self) -> bool:
        return self.key is not None or self.trust_unsigned


def read_guards(root: Table, askers: Iterable[tuple[Table, Iterable[str]]]) -> GuardConfig | None:
    """`askers` are the tables that may name a guard, each with the tools that it is for."""
    asking = [(table, tools) for table, tools in askers if table.data.get("guard")]
    if "guards" not in root.data:
        for asker, _ in asking:
            hint = 'add [guards], with `file = "..."`'
            raise asker.error("guard", "there is no guard file", hint)
        return None
    table = root.table("guards")
    keys = table.convert(_GuardsKeys)
    with table.locating("file"):
        guards = Guards.load(table.path_at("file", keys.file))
    compiled = guards._compiled
    if keys.caller == keys.tool:
        raise table.error("tool", "`caller` and `tool` must be two lifelines")
    for key, lifeline in (("caller", keys.caller), ("tool", keys.tool)):
        with table.locating(key):
            require_lifeline(compiled, lifeline, mend=f'write `{key} = "{{}}"`')
    if keys.trust_unsigned:
        table.forbid("cannot go with `trust_unsigned`", "key_env")
    secret = secret_in(table, "key_env", keys.key_env)
    guarded: dict[str, str] = {}
    for asker, tools in asking:
        with asker.locating("guard"):
            require_guard(compiled, asker.data["guard"], keys.caller)
        guarded |= dict.fromkeys(tools, asker.data["guard"])
    policy = Policy(compiled, keys.caller, guarded, keys.tool)
    _require_checks(table, policy)
    if compiled.plan.looks_back and "runs" not in table.data:
        message = "the guards look at the past, so [guards] needs `runs`, to say whose past that is"
        raise table.error(None, message, _RUNS)
    _check_json(table.table("context"))
    return GuardConfig(
        source=table,
        guards=guards,
        policy=policy,
        runs=keys.runs if "runs" in table.data else None,
        mode=keys.mode,
        context=keys.context,
        wait=keys.wait,
        key=secret,
        trust_unsigned=keys.trust_unsigned,
        record=keys.record and table.path_at("record", keys.record),
    )


def _check_json(table: Table) -> None:
    for key, value in table.data.items():
        try:
            json.dumps(value, allow_nan=False)
            Run.checked("context", value)
        except (TypeError, ValueError, GuardError):
            message = f"`{clip(key)}` is no value that a guard can read"
            raise table.error(key, message, "put a date in quotes") from None


def _require_checks(table: Table, policy: Policy) -> None:
    named = policy.lifeline if "caller" in table.data else None
    can_abort = bool(policy.compiled.program(policy.tool_lifeline).invariants)
    try:
        require_checks(policy.compiled, named, bool(policy.guarded) or can_abort)
    except GuardError as error:
        hint = 'give a tool `guard = "NAME"`, or name the lifeline that calls with `caller`'
        raise table.error("file", error.message, hint) from None


def guard_warnings(config: GuardConfig, offered: Iterable[str]) -> Iterator[HithertoError]:
    for message, hint in (
        *_unused_guards(config.policy),
        *_unknown_lifelines(config),
        *_unknown_labels(config.policy, offered),
    ):
        yield config.source.error("file", message, hint)
    if config.context is None and "context" in config.policy.compiled.plan.variables:
        message = "the guards read `context`, and the file sets none"
        yield config.source.error("file", message, "add [guards.context]")


def _unused_guards(policy: Policy) -> Iterator[tuple[str, str]]:
    program = policy.compiled.program(policy.lifeline)
    for name in program.verdicts:
        if name not in policy.guarded.values() and name not in program.invariants:
            yield f"no tool has the guard `{name}`", f'give one `guard = "{name}"`'


def _unknown_lifelines(config: GuardConfig) -> Iterator[tuple[str, str]]:
    """The proxy sees only calls and answers. Not even the user's messages reach it."""
    policy = config.policy
    for lifeline in policy.compiled.plan.watched if not config.takes_stamps else ():
        if lifeline not in (policy.lifeline, policy.tool_lifeline):
            yield (
                f"no event of {clip(lifeline)} can be known, since the proxy trusts no stamp",
                "add `key_env` to [guards], and have the client send stamps",
            )


def _unknown_labels(policy: Policy, offered: Iterable[str]) -> Iterator[tuple[str, str]]:
    """A guard on `event == "merge"` guards nothing if the tool is called `merge_pr`."""
    plan, labels = policy.compiled.plan, {"", chat.REPLY_LABEL, *offered}
    roles = map(plan.role, (policy.lifeline, policy.tool_lifeline))
    parts = (plan.parts[number].formula for role in roles for number in plan.needed(role))
    # What `seen` looks for may happen on any lifeline, so there only a near miss is suspect.
    anywhere = (plan.parts[number].formula for number in plan.local_parts(plan.sticky, None))
    sought = set(compared_labels(anywhere, remote=False))
    for label in dict.fromkeys(compared_labels(parts, remote=False)):
        meant = did_you_mean(label, labels)
        if label not in labels and (meant or label not in sought):
            yield f"the guards name the event `{clip(label)}`, which is no listed tool", meant
