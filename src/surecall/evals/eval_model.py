"""The model as an eval asks it: with injected faults, and through a recording where there is one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from surecall.evals.cases import NO_FAULT
from surecall.evals.obedience import Obedience
from surecall.evals.recording import AGAIN, Recording, Response, Stale, delegate_of
from surecall.gemini import ModelFailure, Reply, Request
from surecall.gemini.failures import failure
from surecall.gemini.model import Model
from surecall.tools import Tool

# These say nothing about the model's skill. After the first group, every later request would fail too.
LASTING = (
    "bad_api_key",
    "daily_quota",
    "no_client",
    "no_credit",
    "no_quota",
    "permission_denied",
    "restricted_account",
    "unknown_model",
)
OUTAGES = (*LASTING, "client_error", "cut_stream", "model_timeout", "model_unavailable", "rate_limited")


@dataclass
class Exchange:
    """What passed between one turn and the model."""

    faults: list[str]
    responses: list[Response]
    """To be played when replaying, and filled when recording."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    requests: int = 0
    last_request: Request | None = None
    replies: list[Reply] = field(default_factory=list)
    outage: ModelFailure | None = None
    """Of the latest request."""
    stale: Stale | None = None
    obedience: Obedience | None = None


class EvalModel(Model):
    def __init__(
        self, source: Model | Recording, exchange: Callable[[], Exchange], record: Recording | None
    ) -> None:
        self._source, self._exchange, self._record = source, exchange, record
        self.is_vertex = not isinstance(source, Recording) and source.is_vertex

    async def generate(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        exchange = self._exchange()
        exchange.requests += 1
        exchange.last_request, exchange.outage = request, None
        if exchange.faults and (fault := exchange.faults.pop(0)) != NO_FAULT:
            raise replace(failure(fault, "injected by the case"), retry_after=0.001)
        if obeying := exchange.obedience and exchange.obedience.reply(request, len(exchange.replies)):
            reply = obeying
        elif isinstance(self._source, Recording):
            reply = _played(self._source, request, exchange)
        else:
            reply = await self._asked(self._source, request, exchange)
        exchange.replies.append(reply)
        return reply

    async def _asked(self, live: Model, request: Request, exchange: Exchange) -> Reply:
        try:
            reply = await live.generate(request)
        except ModelFailure as failed:
            if failed.code in OUTAGES:
                exchange.outage = failed
            elif self._record:
                exchange.responses.append(self._record.response(request, exchange.tools, failed))
            raise
        if self._record:
            exchange.responses.append(self._record.response(request, exchange.tools, reply))
        return reply


def _played(recording: Recording, request: Request, exchange: Exchange) -> Reply:
    try:
        if not exchange.responses:
            raise Stale(f"The conversation went on beyond what was recorded. {AGAIN}")
        delegate = delegate_of(request)
        own = next((at for at, it in enumerate(exchange.responses) if it.delegate == delegate), 0)
        return recording.play(exchange.responses.pop(own), request, exchange.tools)
    except Stale as stale:
        exchange.stale = stale
        raise failure("client_error", "the recording does not fit") from None
