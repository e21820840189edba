"""The application's `on_event`, which every worker shares, and its own record of what arrived."""

import os
from collections import defaultdict

from surecall import OutboundEvent

DOWN = "receiver-down"
FORGETFUL = "receiver-forgetful"
"""It takes an event, and then fails."""
_PROMISED = {"confirmation", "closed", "approval", "resolved", "turn"}


class Receiver:
    def __init__(self, switches):
        self._switches, self._file = switches, switches.folder / "received.jsonl"
        self._file.touch()
        self._arrived, self._read = [], 0

    def on_event(self, probe):
        async def receive(event):
            if self._switches.is_on(DOWN):
                probe.tell(f"failed {DOWN} {event.id}")
                raise ConnectionRefusedError
            file = os.open(self._file, os.O_WRONLY | os.O_APPEND)
            os.write(file, f"{event.model_dump_json()}\n".encode())  # One write, so that lines never mix.
            os.close(file)
            if self._switches.is_on(FORGETFUL):
                probe.tell(f"failed {FORGETFUL} {event.id}")
                raise ConnectionResetError

        return receive

    def arrived(self):
        """In order, with repeats."""
        with self._file.open("rb") as file:
            file.seek(self._read)
            lines = [line for line in file if line.endswith(b"\n")]
        self._read += sum(map(len, lines))
        self._arrived += map(OutboundEvent.model_validate_json, lines)
        return list(self._arrived)


def lost(arrived, read):
    """`read` has the events that each conversation's user has read."""
    got = {(it.conversation_id, it.data.id): it.data for it in arrived}
    return [
        f"{name}: event {event.id}, {event.type}"
        for name, events in read.items()
        for event in events
        if (event.type in _PROMISED or getattr(event, "write", None)) and got.get((name, event.id)) != event
    ]


def disordered(arrived):
    """A repeat may come at any time, but under its first ID. No two events share an ID."""
    ids, places, latest, found = {}, {}, defaultdict(int), []
    for event in arrived:
        place = name, number = event.conversation_id, event.data.id
        if place not in ids and number < latest[name]:
            found.append(f"{name}: event {number} came after {latest[name]}")
        if ids.setdefault(place, event.id) != event.id or places.setdefault(event.id, place) != place:
            found.append(f"{name}: event {number} has no ID of its own")
        latest[name] = max(latest[name], number)
    return found


def states_announced(arrived):
    """As (key, state)."""
    writes = [getattr(getattr(it.data, "approval", it.data), "write", None) for it in arrived]
    writes += [write for it in arrived if it.type == "turn" for write in it.data.turn.writes]
    return {(it.key, it.state) for it in writes if it}
