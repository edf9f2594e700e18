"""Parsers with one plausible mistake each, in collections, kept names, time or macros.

Those of formulas change the plain parser. Those of files change one step of Hitherto's own.
"""

from contextlib import nullcontext
from unittest.mock import patch

from hitherto_checker.conformance.builtin import SPEC
from hitherto_spec.guards import builder, placement, roles
from tests.conformance.plain_policy_parser import PlainPolicyParser


class TakesOnlyTheFirstKey(PlainPolicyParser):
    def index(self, whole, keys):
        return super().index(whole, keys[:1])


class SwapsTheBranches(PlainPolicyParser):
    def conditional(self, condition, then, otherwise):
        return super().conditional(condition, otherwise, then)


class BindsNothingInAFilter(PlainPolicyParser):
    def loop(self, word, names, over, condition, body):
        return [word, names, over, condition, self.bind(body, names)]


class LetsALoopsVariableTravel(PlainPolicyParser):
    elsewhere = ()


class MinutesAreMilliseconds(PlainPolicyParser):
    units = PlainPolicyParser.units | {"m": PlainPolicyParser.units["ms"]}


class SinceLosesItsWindow(PlainPolicyParser):
    def join(self, op, left, right):
        node = super().join(op, left, right)
        return ["since", *node[2:]] if node[0] == "since_within" else node


class _FileParser:
    features = ("declarations", "collections", "kept", "time", "macros")

    @classmethod
    def reply(cls, request):
        if request["op"] == "hello":
            return {"name": cls.__name__, "features": list(cls.features)}
        with cls.mistake():
            reply = SPEC(request)
        for keep in reply["file"][4] if len(reply["file"] or ()) == 5 else ():
            cls.change(keep)
        return reply

    mistake = staticmethod(nullcontext)

    @staticmethod
    def change(keep):
        pass


class PutsDropsLast(_FileParser):
    @staticmethod
    def change(keep):
        keep[4].sort(key=lambda line: line[1] is None)


class LosesAKeepsWindow(_FileParser):
    @staticmethod
    def change(keep):
        keep[2] = None


class LetsLinesDisagree(_FileParser):
    @staticmethod
    def mistake():
        heading = builder._Builder._heading

        def of_the_first(self, line):
            firsts = vars(self).setdefault("firsts", {})
            is_keep = line.data == "keep"
            return heading(self, firsts.setdefault(line.children[1], line) if is_keep else line)

        return patch.object(builder._Builder, "_heading", of_the_first)


class TakesATableForAValue(_FileParser):
    @staticmethod
    def mistake():
        return patch.object(placement, "check_value", lambda *_: None)


class ReadsAPathFromALetAsAVariable(_FileParser):
    @staticmethod
    def mistake():
        uses = roles._uses

        def without_paths(item, **options):
            return (one for one in uses(item, **options) if one[1] is not roles._Use.PATH)

        return patch.object(roles, "_uses", without_paths)
