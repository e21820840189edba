"""With no key and no `demo.responder`, the developer plays the model and types its calls."""

import json
import re
from collections.abc import Iterator

from surecall.cli.output import as_json
from surecall.devserver.standin import Call, StandInRequest

HOW = 'Type a call as the model would make it: tool_name {"arg": 1}. Put ; between several.'
_NAME = re.compile(r"[\s;]*([^\s;{]*)\s*")


def respond(request: StandInRequest) -> str | list[Call]:
    if request.results:
        return "\n".join(f"{name} gave {as_json(response)}" for name, response in request.results)
    offered = [] if request.mode == "NONE" else request.allowed or list(request.declarations)
    try:
        return list(_calls(request.user_text.rstrip("; \t\n"), offered))
    except (json.JSONDecodeError, RecursionError) as error:
        return f"The arguments are not JSON: {error}.\n{HOW}"
    except LookupError:
        return "\n".join([f"{HOW} The tools:", *(_signature(request, name) for name in offered)])


def _calls(text: str, offered: list[str]) -> Iterator[Call]:
    while found := _NAME.match(text):
        name, text = found[1], text[found.end() :]
        if name not in offered and (name := f"prepare_{name}") not in offered:
            raise LookupError(name)
        arguments, end = json.JSONDecoder().raw_decode(text) if text[:1] not in ("", ";") else ({}, 0)
        yield Call(name, arguments)
        if not (text := text[end:]):
            return


def _signature(request: StandInRequest, name: str) -> str:
    schema = request.declarations[name].get("parametersJsonSchema", {})
    required = schema.get("required", ())
    parameters = (f'"{key}"{"" if key in required else "?"}: …' for key in schema.get("properties", ()))
    return f"{name} {{{', '.join(parameters)}}}"
