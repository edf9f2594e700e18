"""One session's view of the guards: which run it is in, and the stamps that come and go."""

from dataclasses import dataclass, field

from hitherto.conversation.events import OpenCall
from hitherto.guards.errors import StampError
from hitherto.guards.stamps import Stamp
from hitherto.integrations.mcp import messages, results
from hitherto.integrations.mcp.errands import Errand
from hitherto.integrations.mcp.links import Link, log
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.watching import Denied, Watch, Watches
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, printable


class Refusal(Exception):
    """A call that is not made, and is no event."""

    def __init__(self, why: str, status: str = "refused") -> None:
        super().__init__(why)
        self.status = status


@dataclass
class Asked:
    """A client's tool call."""

    name: str
    arguments: Json
    errand: Errand
    link: Link
    event: OpenCall[Stamp] | None = None  # until it is answered
    notes: list[str] = field(default_factory=list)


class Observer:
    """With no guard file it does nothing, and stamps pass through like any other `_meta`."""

    def __init__(self, watches: Watches | None, name: str | None) -> None:
        self._watches = watches
        self._name = name
        self._watch: Watch | None = None

    def hear(self, meta: Json) -> None:
        """Takes in a client's stamps, which count whatever becomes of the call.

        Raises Refusal for a bad one, and Denied if an invariant fails on their arrival.
        """
        if self._watches is None:
            return
        try:
            stamps = self._watches.stamps(meta)
            run = meta.get(messages.RUN, stamps[0].run if stamps else None)
            if not isinstance(run, str | None):
                raise HithertoError(f"`{messages.RUN}` must be a string")
            watch = self._watch or self._watches.of(self._name if run is None else run)
            if run is not None and run != watch.run:
                raise StampError(
                    f"this session is in the run `{clip(watch.run)}`, not in `{clip(run)}`; "
                    f"its first call chooses, by a stamp or by `{messages.RUN}`"
                )
            try:
                if stamps:
                    watch.hear(stamps)
            except Denied:
                self._watch = watch
                raise
            self._watch = watch
        except HithertoError as error:
            raise Refusal(error.message, "bad stamp") from None

    def overhear(self, meta: Json) -> list[str]:
        """Takes in the server's stamps, and says what was wrong."""
        try:
            if self._watches and self._watch and (stamps := self._watches.stamps(meta)):
                self._watch.hear(stamps)
        except HithertoError as error:
            return [_warned(f"the server's stamp was refused: {error.message}")]
        except Denied as denial:
            return [_warned(str(denial))]
        return []

    def admit(self, asked: Asked) -> Json:
        """Counts the call, and gives what the server is to get in `_meta`. Raises Refusal."""
        meta = member(asked.errand.params, "_meta")
        passed = {key: value for key, value in meta.items() if not key.startswith(messages.OURS)}
        if messages.CAPABILITIES in meta:
            offered = member(meta, messages.CAPABILITIES)
            passed[messages.CAPABILITIES] = messages.without_tasks(offered)
        if self._watches is None:
            return passed | {
                key: meta[key] for key in (messages.STAMP, messages.RUN) if key in meta
            }
        assert self._watch is not None
        try:
            asked.event, stamped = self._watch.call(asked.name, asked.arguments)
        except Denied as denial:
            raise Refusal(str(denial), "denied") from None
        except HithertoError as error:
            raise Refusal(f"the guards cannot judge it: {error.message}", "denied") from None
        return passed | stamped

    def count(self, asked: Asked) -> None:
        """For the one call that nothing may deny."""
        try:
            if self._watch is not None:
                asked.event, _ = self._watch.call(asked.name, asked.arguments, anyway=True)
        except HithertoError as error:
            asked.notes.append(_warned(error.message))

    def answer(self, asked: Asked, reply: Json) -> list[str]:
        """Counts a call's answer, once, and says what was wrong."""
        event, asked.event = asked.event, None
        try:
            if self._watch is not None and event is not None:
                self._watch.answer(event, results.text_of(reply))
        except HithertoError as error:
            return [_warned(f"the guards cannot take in the answer: {error.message}")]
        except Denied as denial:
            return [_warned(str(denial))]
        return []

    def stamped(self, reply: Json) -> Json:
        if self._watch is None or "result" not in reply:
            return reply
        member(reply["result"], "_meta").pop(messages.STAMP, None)
        try:
            return results.extended(reply, meta=self._watch.encode())
        except HithertoError as error:
            return results.extended(reply, _warned(f"this result has no stamp: {error.message}"))


def _warned(trouble: str) -> str:
    warn(trouble)
    return trouble


def warn(text: str) -> None:
    log.warning("%s", "\n".join(map(printable, text.split("\n"))))
