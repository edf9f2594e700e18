"""Of whom a lifeline can have heard, by any path, when it takes a test."""

from collections import defaultdict

from hitherto_spec.workflows.tree import Block, If, Send, While

_Heard = frozenset[tuple[str, str]]  # each a lifeline, and one that it has heard of


def sources(block: Block) -> dict[If | While, set[str]]:
    found: dict[If | While, set[str]] = defaultdict(set)

    def told(heard: _Heard, sender: str, receivers: tuple[str, ...]) -> _Heard:
        known = {sender} | {other for who, other in heard if who == sender}
        return heard | {(receiver, other) for receiver in receivers for other in known}

    def follow(statements: Block, heard: _Heard) -> _Heard:
        for one in statements:
            if isinstance(one, Send):
                heard = told(heard, one.sender, (one.receiver,))
            elif isinstance(one, If | While):
                owner = one.test.owner
                while isinstance(one, While):
                    before, heard = heard, follow(one.body, told(heard, owner, one.told))
                    if heard == before:
                        break
                found[one] |= {owner} | {other for who, other in heard if who == owner}
                if isinstance(one, While):
                    heard = told(heard, owner, one.told_at_exit)
                else:
                    heard = told(heard, owner, one.told)
                    heard = follow(one.then, heard) | follow(one.otherwise, heard)
        return heard

    follow(block, frozenset())
    return found
