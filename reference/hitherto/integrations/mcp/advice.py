"""Warnings about files that are valid, and may yet do less than their author thinks."""

from collections.abc import Iterator

from hitherto.conversation.monitors import compared_labels
from hitherto.guards.plan import Plan
from hitherto.integrations.mcp.config import Config, Guarding
from hitherto_spec import chat
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, did_you_mean


def late_declines(config: Config) -> Iterator[HithertoError]:
    """A commit tool that queues is sent after the decision, so its `not_done` cannot abort."""
    writers = [rule for rule in config.rules.values() if rule.kind != "read"]
    for rule in writers:
        declinable = rule.queues and (rule.not_done.patterns or rule.not_done.codes)
        others = any(w.name not in config.grouping.committers for w in writers)
        if rule.name in config.grouping.committers and declinable and others:
            yield rule.source.error(
                "class",
                f"`{rule.name}` is sent only after the decision to commit, so if it is declined, "
                "earlier calls are not undone, and the transaction is stuck",
                "make what can be declined reversible, such as by authorising a payment first",
            )


def doubts(config: Config, guarding: Guarding) -> Iterator[HithertoError]:
    plan = guarding.guards._compiled.plan
    for complaints in (_unasked, _unheard, _unmet_labels):
        for message, hint in complaints(config, guarding, plan):
            yield guarding.source.error("file", message, hint)


def _unasked(config: Config, guarding: Guarding, plan: Plan) -> Iterator[tuple[str, str]]:
    program = guarding.guards._compiled.program(guarding.caller)
    used = set(config.guarded.values())
    for name in program.verdicts:
        if name not in used and name not in program.invariants:
            yield f"no tool has the guard `{name}`", f'give one `guard = "{name}"`'


def _unheard(config: Config, guarding: Guarding, plan: Plan) -> Iterator[tuple[str, str]]:
    """The proxy sees only calls and answers. Not even the user's messages reach it."""
    for lifeline in plan.watched if not guarding.takes_stamps else ():
        if lifeline not in (guarding.caller, guarding.tool):
            yield (
                f"no event of {clip(lifeline)} can be known, since the proxy trusts no stamp",
                "add `key_env` to [guards], and have the client send stamps",
            )


def _unmet_labels(config: Config, guarding: Guarding, plan: Plan) -> Iterator[tuple[str, str]]:
    """A guard on `event == "merge"` guards nothing if the tool is called `merge_pr`."""
    labels = {"", chat.REPLY_LABEL, *config.offered}
    roles = map(plan.role, (guarding.caller, guarding.tool))
    parts = (plan.parts[number].formula for role in roles for number in plan.needed(role))
    # What `seen` looks for may happen on any lifeline, so there only a near miss is suspect.
    anywhere = (plan.parts[number].formula for number in plan.local_parts(plan.sticky, None))
    sought = set(compared_labels(anywhere, remote=False))
    for label in dict.fromkeys(compared_labels(parts, remote=False)):
        meant = did_you_mean(label, labels)
        if label not in labels and (meant or label not in sought):
            yield f"the guards name the event `{clip(label)}`, which is no listed tool", meant
