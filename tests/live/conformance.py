"""`make live`: one request to Gemini for each assumption that no recording covers."""

import asyncio
import base64
import sys
from contextlib import aclosing
from dataclasses import replace

from surecall import Mode
from surecall.api.errors import ConfigurationError
from surecall.gemini import Gemini, ModelFailure, Reply, Request, thinking
from surecall.rules import wire
from surecall.rules.signatures import PLACEHOLDER, Signatures
from surecall.settings import Settings
from tests.helpers.sample_files import png

HELD, BROKEN, UNCHECKED = "held", "DID NOT HOLD", "not checked"
# After one of these, no request would say anything about its assumption.
HOPELESS = ("bad_api_key", "daily_quota", "no_credit", "no_quota", "permission_denied", "unknown_model")
PASSING = ("rate_limited", "model_unavailable", "model_timeout")
ASKED = wire.user_text("Where is order A1?")


def tool(name, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": "Look up an order.", "parametersJsonSchema": schema}


LOOK = tool("get_order", order_id={"type": "string"})
KEYWORDS = tool(
    "get_price",
    currency={"const": "EUR"},
    amount={"type": "number", "exclusiveMinimum": 0},
    label={"allOf": [{"type": "string"}, {"minLength": 1}]},
)


def accepted(outcome):
    return isinstance(outcome, Reply)


def refused(outcome):
    return isinstance(outcome, ModelFailure) and outcome.status == 400


def recognised(outcome):
    return isinstance(outcome, ModelFailure) and outcome.code in ("damaged_history", "empty_reply")


def is_signed_call(outcome):
    parts = outcome.content["parts"] if accepted(outcome) else []
    return any("functionCall" in part and part.get("thoughtSignature") for part in parts)


class Run:
    def __init__(self, gemini):
        self.gemini = gemini
        self.verdicts = []
        self.obstacle = None
        self.is_stand_in = False

    async def check(self, assumption, request, holds=accepted, gemini=None):
        """The reply, if there was one and the assumption held."""
        outcome = await self._send(gemini or self.gemini, request) if request and not self.obstacle else None
        code = getattr(outcome, "code", None)
        self.obstacle = outcome if code in HOPELESS else self.obstacle
        self.is_stand_in |= getattr(outcome, "stand_in", False)
        verdict = (
            UNCHECKED if not outcome or code in HOPELESS + PASSING else HELD if holds(outcome) else BROKEN
        )
        self.verdicts.append(verdict)
        print(f"{verdict:<13}{assumption}")
        if code or verdict == BROKEN:
            print(f"{'':<13}  {outcome if code else 'Gemini accepted the request and replied.'}")
        return outcome if verdict == HELD and accepted(outcome) else None

    async def _send(self, gemini, request, tries=3):
        try:
            return await gemini.generate(request)
        except ModelFailure as failure:
            if failure.code not in PASSING or tries == 1:
                return failure
            await asyncio.sleep(min(failure.retry_after or 2, 60))
            return await self._send(gemini, request, tries - 1)


def answering(request, reply, response=None, **fields):
    """The request that follows a reply. None where there was no reply."""
    if reply is None:
        return None
    result = response or {"ok": True, "data": "shipped"}
    answers = wire.function_responses((call.id, call.name, result) for call in reply.calls)
    for part in answers["parts"]:
        part["functionResponse"] |= fields
    following = answers if reply.calls else wire.user_text("Thank you.")
    return replace(request, contents=[*request.contents, reply.content, following], mode=Mode())


def changed(request, contents=lambda same: same, **fields):
    return request and replace(request, contents=contents(request.contents), **fields)


def with_placeholders(contents):
    return Signatures().fit(None, contents).contents


def without_signatures(contents):
    def bare(part):
        return {name: value for name, value in part.items() if value != PLACEHOLDER}

    return [it | {"parts": list(map(bare, it["parts"]))} for it in with_placeholders(contents)]


async def check_all(run, settings):
    check = run.check
    first = Request(settings.model, "Help with orders. Be brief.", [ASKED], [LOOK], Mode(name="ANY"))
    called = await check("A request as Surecall sends it gets a signed call", first, is_signed_call)
    second = answering(first, called)
    answered = await check("A signature holds after an unchanged prompt, in another mode", second)
    await check("Other instructions void it", changed(second, instructions="Be kind."), refused)
    await check("Another tool voids it", changed(second, declarations=[LOOK, tool("get_cart")]), refused)
    edited = changed(second, lambda it: [wire.user_text("Where has A1 got to?"), *it[1:]])
    await check("An edited message voids it", edited, refused)
    hinted = changed(second, lambda it: [*it[:-1], wire.with_note(it[-1], "Answer in plain words.")])
    await check("A hint in the last response does not", hinted)
    repaired = changed(edited, with_placeholders)
    resumed = await check("The placeholder stands in for a void signature", repaired)
    await check("A signature made after a placeholder holds", answering(repaired, resumed))
    later = changed(answering(second, answered), with_placeholders, instructions="Be kind.")
    await check("An earlier turn may have placeholders and unsigned text", later)
    await check(
        "A missing signature is refused in known words", changed(second, without_signatures), recognised
    )
    twice = changed(second, lambda it: [*it[:-1], it[-1] | {"parts": it[-1]["parts"] * 2}])
    await check("So is one response too many, or it gets an empty reply", twice, recognised)
    pointing = answering(first, called, {"ok": True, "data": {"$ref": "#/a"}})
    await check("A $ref in a result is refused", pointing, refused)
    image = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(png()).decode()}}
    await check("An image may be inside a result", answering(first, called, parts=[image]))
    await check("Two user messages may follow each other", changed(first, lambda it: it * 2, mode=Mode()))
    wide = replace(first, declarations=[LOOK, KEYWORDS], mode=Mode.validated("get_order"))
    await check("VALIDATED takes an allowlist, const, allOf and exclusive bounds", wide)
    levels = thinking.levels_of(settings.model)
    if level := levels and next((it for it in ("minimal", "xhigh") if it not in levels), None):
        # Under another model's name, or Surecall would refuse the level before Gemini could.
        async with aclosing(Gemini(settings.model_copy(update={"model": "", "thinking": level}))) as gemini:
            await check(f"The thinking level {level} is refused", first, refused, gemini)


async def main():
    """0 if all held, 1 if one did not, and 2 if some could not be checked."""
    try:
        settings = Settings()
        gemini = Gemini(settings)
    except ConfigurationError as error:
        print(error, file=sys.stderr)
        return 2
    print(
        f"{settings.model} on {'Vertex AI' if gemini.is_vertex else 'the Developer API, with store: false'}\n"
    )
    async with aclosing(gemini):
        await check_all(run := Run(gemini), settings)
    held, broken, unchecked = map(run.verdicts.count, (HELD, BROKEN, UNCHECKED))
    print(f"\n{held} held, {broken} did not, {unchecked} not checked.")
    if run.is_stand_in:
        print("These replies came from the stand-in, and say nothing about Gemini.")
    return 1 if broken else 2 if unchecked else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
