"""What an event means for a write that has steps. It has failed only once none of them stands."""

from collections.abc import Collection
from typing import NamedTuple

from surecall.rules.ledger import UNRESOLVED, Event, Incident, State

MAX_STEPS = 100
OPEN = (*UNRESOLVED, State.PENDING)
"""A step in one of these states halts the rest."""


class Standing(NamedTuple):
    steps: Collection[State]
    undos: Collection[State] = ()
    is_unwinding: bool = False

    @property
    def is_open(self) -> bool:
        return any(state in OPEN for state in (*self.steps, *self.undos))

    @property
    def has_effect(self) -> bool:
        return self.is_open or State.SUCCEEDED in self.steps


def weigh(event: Event, standing: Standing, *, by_operator: bool = False) -> Event | Incident:
    """For a write that has not ended."""
    halt = (
        Event.STEP_PENDING if State.PENDING in standing.steps and not standing.is_unwinding else Event.DOUBT
    )
    match event:
        case Event.SUCCESS | Event.ACCEPTANCE if standing.is_unwinding and not by_operator:
            return Incident.STEPS_STUCK
        case Event.SUCCESS | Event.ACCEPTANCE if standing.is_open:
            return halt
        case Event.REJECTION | Event.DISPROOF | Event.RETURN if standing.has_effect:
            return Event.UNWINDING
        case Event.NO_EFFECT | Event.UNWOUND if standing.has_effect:
            return halt
        case Event.DOUBT:
            return halt
    return event
