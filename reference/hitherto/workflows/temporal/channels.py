"""A lifeline's ends of its channels, with no I/O (W28, W29).

Signals may come twice, and in any order. Letters are numbered, so each is received once and in
turn. A receiver says how much it has taken, and a sender that is too far ahead of that waits.
"""

from collections import deque
from collections.abc import Iterator

from msgspec import structs

from hitherto.workflows.language.definition import Definition, Fork
from hitherto.workflows.language.stepper import Message, Stepper
from hitherto.workflows.temporal import records
from hitherto.workflows.temporal.records import Channel, Letter, Post, Role, Saved
from hitherto_spec.workflows.projection import Decide, Tell

_LETTER_OVERHEAD = 1000  # the load of a letter beyond its bytes, which bounds their number too


class Channels:
    def __init__(self, definition: Definition, role: Role) -> None:
        self.stepper = Stepper(definition, role.run, role.lifeline, self._post, None)
        self._window = role.tuning.window
        peers = [name for name in definition.instructions if name != role.lifeline]
        self._channels = {peer: Channel() for peer in peers}
        self._outbox: dict[str, list[Letter]] = {peer: [] for peer in peers}
        self._early: dict[str, dict[int, tuple[Letter, Message]]] = {peer: {} for peer in peers}
        # The letters of the stepper's inbox, after any that it has received since the last look.
        self._offered: dict[str, deque[Letter]] = {peer: deque() for peer in peers}

    def accept(self, post: Post) -> None:
        """Raises KeyError or StampError for a stray one, and then has taken none of it."""
        sender, stepper = post.sender, self.stepper
        channel, early, offered = self._channels[sender], self._early[sender], self._offered[sender]
        known = [records.known_from(stepper, letter.stamp) for letter in post.letters]
        channel.taken = max(channel.taken, post.taken)
        for letter, knowledge in zip(post.letters, known, strict=True):
            if letter.serial > channel.received + len(offered):
                message = Message(sender, letter.number, letter.content, knowledge)
                early.setdefault(letter.serial, (letter, message))
        while (due := early.pop(channel.received + len(offered) + 1, None)) is not None:
            offered.append(due[0])
            stepper.inbox[sender].append(due[1])

    @property
    def is_blocked(self) -> bool:
        """Whether the next step may send on a channel that is full."""
        match self.stepper.instruction:
            case Tell(message):
                receivers: tuple[str, ...] = (message.receiver,)
            case Fork(Decide(_, if_taken, if_not)):
                receivers = if_taken + if_not
            case _:
                return False
        channels = (self._channels[receiver] for receiver in receivers)
        return any(channel.load - channel.taken >= self._window for channel in channels)

    def outgoing(self) -> Iterator[tuple[str, Post]]:
        """What is now to be signalled, and to whom. None is much over the payload limit."""
        me = self.stepper.lifeline
        for peer, channel in self._channels.items():
            self._note_received(peer)
            letters, self._outbox[peer] = self._outbox[peer], []
            if not letters and 2 * (channel.received_load - channel.reported) < self._window:
                continue
            channel.reported = channel.received_load
            # All but the last were sent within the window, which is less than a payload.
            if len(letters) > 1 and len(records.text_of(letters)) > records.PAYLOAD:
                yield peer, Post(me, letters[:-1], channel.reported)
                letters = letters[-1:]
            yield peer, Post(me, letters, channel.reported)

    def save(self) -> Saved:
        """Once all that is outgoing has been delivered."""
        channels = {}
        for peer, channel in self._channels.items():
            self._note_received(peer)
            early = [letter for letter, _ in self._early[peer].values()]
            channels[peer] = structs.replace(channel, waiting=[*self._offered[peer], *early])
        return Saved(records.progress_of(self.stepper, self.stepper.variables), channels)

    def restore(self, saved: Saved) -> None:
        records.restore_progress(self.stepper, saved.progress)
        for peer, channel in saved.channels.items():
            self._channels[peer] = structs.replace(channel, waiting=[])
            self.accept(Post(peer, channel.waiting))

    def _post(self, to: str, message: Message) -> None:
        channel, stamp = self._channels[to], records.stamp_of(self.stepper, message)
        letter = Letter(channel.sent + 1, message.number, message.content, stamp)
        channel.load += records.size_within(letter, f"the message to {to}") + _LETTER_OVERHEAD
        channel.sent += 1
        self._outbox[to].append(structs.replace(letter, load=channel.load))

    def _note_received(self, peer: str) -> None:
        channel, offered = self._channels[peer], self._offered[peer]
        while len(offered) > len(self.stepper.inbox[peer]):
            letter = offered.popleft()
            channel.received, channel.received_load = letter.serial, letter.load
