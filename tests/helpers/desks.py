"""Agents that ask each other, and a model that plays them all."""

import threading
from collections import Counter

from surecall import Agent
from surecall.testing import call, held


def desk(name, *delegates, **options):
    """Its instructions are its name, by which `Cast` knows it."""
    agent = Agent(name, instructions=name, **options)
    for it in delegates:
        agent.delegate(it, description=f"Asks {it.name}.")
    return agent


def billing(bank, name="billing", **options):
    return bank.agent(name, instructions=name, **options)


def ask(agent, request="Please see to it."):
    return call(f"ask_{agent}", request=request)


def request_in(request):
    """What a delegate was asked, without its frame."""
    return request.user_text.partition("] ")[2]


class Cast:
    """Each agent has its replies by round, or a function of the request. After the last it says "Fine."."""

    def __init__(self, **parts):
        self.parts = parts
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        part = self.parts[request.instructions]
        if callable(part):
            return part(request)
        return part[request.round] if request.round < len(part) and request.mode != "NONE" else "Fine."

    def of(self, agent):
        return [it for it in self.requests if it.instructions == agent]

    @property
    def repeated(self):
        asked = Counter((it.instructions, it.user_text, len(it.contents)) for it in self.requests)
        return [what for what, count in asked.items() if count > 1]

    def told(self, agent):
        """The results in the agent's latest request."""
        return [response for _, response in self.of(agent)[-1].results]


class Together:
    """Holds replies back until `count` requests are waiting for theirs."""

    def __init__(self, count):
        self._missing, self._release = count, threading.Event()

    def __call__(self, reply):
        self._missing -= 1
        if self._missing <= 0:
            self._release.set()
        return held(self._release, reply)
