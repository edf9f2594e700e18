"""The file that holds a world: what reached it, what clients were told, and each step taken."""

import json
import os

from tests.settlement.simulation.history import History, Request
from tests.settlement.simulation.world import World

CELL = "a/0"  # every tool writes here, so that its value shows repeats and order


class Log:
    def __init__(self, folder):
        self._path = os.path.join(folder, "world.jsonl")
        self.world = World(History())
        self.requests = self.world.history.requests
        self._notes = []
        if os.path.exists(self._path):
            with open(self._path) as lines:
                for line in lines:
                    self._take(*json.loads(line))

    def notes(self, kind):
        return [value for noted, value in self._notes if noted == kind]

    def note(self, kind, value):
        with open(self._path, "a") as file:
            file.write(json.dumps([kind, value]) + "\n")
        return self._take(kind, value)

    def land(self, request):
        return self.note("request", vars(request))

    def _take(self, kind, value):
        if kind != "request":
            return self._notes.append((kind, value))
        request = Request(**value)
        request.image = None if request.image is None else tuple(request.image)
        request.recalled = request.fault in ("lost", "rejected")
        self.requests.append(request)
        return self.world.land(request)
