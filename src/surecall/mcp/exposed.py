"""One of a server's tools, as the developer has declared it on an agent."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, cast

from surecall.api.context import Context
from surecall.api.errors import DefinitionError, InvalidArguments, NotApplied, Rejected
from surecall.api.messages import Principal
from surecall.base_models import JsonObject
from surecall.mcp.endpoint import Endpoint
from surecall.mcp.errors import Changed, NotSent, Reported
from surecall.mcp.narrowing import narrowed
from surecall.rules.result import Effect
from surecall.tools import definitions
from surecall.tools.arguments import Schema
from surecall.tools.binding import require_positional
from surecall.tools.canonical_json import canonical, dumps
from surecall.tools.invocation import invoke
from surecall.tools.options import McpOptions, Options, check_options, timeout_of

if TYPE_CHECKING:
    from surecall.mcp.link import Link

KEY_META = "surecall/idempotency-key"
PRINCIPAL_META = "surecall/principal"

MAX_DECLARATION_BYTES = 100_000
"""Of one tool, as the model gets it in every request."""
_LISTED = 60


class Exposed:
    """Checks at import all that can be checked before the server has been asked."""

    def __init__(
        self, server: Endpoint, link: Callable[[], "Link"], tool: str, effect: Effect, options: McpOptions
    ) -> None:
        rest: dict[str, Any] = dict(options)
        self.server = server
        self._link = link
        self.tool = tool
        self.identity = (server.name, tool)
        self.effect = effect
        self.name: str = rest.pop("name", None) or _acceptable(tool)
        self.description: str | None = rest.pop("description", None)
        self._fixed: Mapping[str, Any] = rest.pop("fixed", None) or {}
        self._narrow: Mapping[str, JsonObject] = rest.pop("narrow", None) or {}
        self._key_argument: str | None = rest.pop("key_argument", None)
        self._refused: Callable[[str], bool] | None = rest.pop("refused", None)
        self.options = cast(Options, {"untrusted": True} | rest)
        check_options(effect, self.options)
        if not isinstance(self._fixed, Mapping):
            raise DefinitionError('fixed is a dict, such as {"account": lambda principal: principal.user}')
        if not isinstance(self._narrow, Mapping):
            raise DefinitionError('narrow is a dict, such as {"amount": {"maximum": 100}}')
        for argument, value in self._fixed.items():
            if callable(value):
                require_positional(value, f"fixed[{argument!r}]", "principal")
        if effect == "read" and (self._key_argument or self._refused):
            raise DefinitionError("`key_argument` and `refused` are not for a read; remove them")
        if self._refused is not None:
            require_positional(self._refused, "refused", "text")
        # Connecting must end well before the ledger gives up on the call, or it would be sent after that.
        self._patience = timeout_of(effect, self.options) / 2

    def definition(self) -> definitions.Definition:
        """Once the server's declarations are known."""
        self._declared = self._find()
        schema = _without(self._declared["inputSchema"], [self._key_argument] if self._key_argument else [])
        self._accepted = Schema(schema) if self._fixed or self._narrow else None
        shown = _without(schema, list(self._fixed))
        if self._narrow:
            shown = narrowed(shown, self._narrow)
        if self.effect == "action":
            definition = definitions.of_schema(shown, "action", self._send, self._prepare)
        else:
            definition = definitions.of_schema(shown, self.effect, self._run, None, fill_reads=False)
        description = self.description or self._declared.get("description", "")
        if (
            size := len(dumps([description, definition.parameters.declared]).encode())
        ) > MAX_DECLARATION_BYTES:
            raise DefinitionError(
                f"its description and schema take {size:,} bytes, and the limit is "
                f"{MAX_DECLARATION_BYTES:,}; pass a shorter description=, or hide large arguments with fixed="
            )
        return replace(
            definition,
            description=description,
            plan_is_arguments=True,
            origin=[self.server.name, self.tool, self._declared],
        )

    def _find(self) -> JsonObject:
        declarations = self.server.declarations or {}
        if self.tool in declarations:
            return declarations[self.tool]
        others = get_close_matches(self.tool, declarations) or sorted(declarations)[:_LISTED]
        pin = self.server.pin
        stale = f", or run `surecall check APP --record` to renew {pin}" if pin else ""
        raise DefinitionError(
            f"the MCP server {self.server.name} has no tool {self.tool}; "
            f"use one of: {', '.join(others) or '(it has none)'}{stale}"
        )

    async def _completed(self, principal: Principal, args: JsonObject) -> JsonObject:
        if self._accepted is None:
            return args
        for name, value in self._fixed.items():
            given = await invoke(value, principal) if callable(value) else value
            if given is None and callable(value):
                # To most servers, a filter that is null selects everybody's records.
                raise DefinitionError(f"{self.name}: fixed[{name!r}] returned None; raise Rejected to refuse")
            args = args | {name: canonical(given)}
        try:
            return self._accepted.checked(args)
        except InvalidArguments:
            raise DefinitionError(
                f"{self.name}: the arguments break the server's schema; check what fixed= and narrow= give "
                f"for: {', '.join([*self._fixed, *self._narrow])}"
            ) from None

    async def _prepare(self, ctx: Context, args: JsonObject) -> JsonObject:
        link = self._link()
        # Nobody should be asked to approve what would be refused. The commit looks again in any case.
        if link.has_seen_change(self.tool, self._declared):
            try:
                link.require_same(self.tool, self._declared, await link.declarations(self._patience))
            except Changed:
                raise _tool_changed() from None
        return await self._completed(ctx.principal, args)

    async def _run(self, ctx: Context, args: JsonObject) -> Any:
        try:
            arguments = await self._completed(ctx.principal, args)
        except Rejected:
            raise
        except Exception as error:
            raise NotApplied from error
        return await self._send(ctx, arguments)

    async def _send(self, ctx: Context, arguments: JsonObject) -> Any:
        is_read = self.effect == "read"
        meta: JsonObject = {} if is_read else {KEY_META: ctx.idempotency_key}
        if self.server.send_principal:
            meta[PRINCIPAL_META] = ctx.principal.model_dump(mode="json")
        if self._key_argument:
            arguments = arguments | {self._key_argument: ctx.idempotency_key}
        try:
            return await self._link().call(
                self.tool,
                arguments,
                patience=self._patience,
                list_again=not is_read,
                declared=self._declared,
                meta=meta,
            )
        except Changed:
            raise _tool_changed() from None
        except NotSent as error:
            raise NotApplied from error
        except Reported as error:
            # Servers report a crash after the effect just as they report a refusal before it.
            if is_read or (self._refused and await invoke(self._refused, error.text) is True):
                raise Rejected("SERVER_REFUSED", error.text, retryable=is_read) from None
            raise


def _tool_changed() -> Rejected:
    message = "Not run: the tool was changed or removed, and is out of use for now. Nothing was changed."
    return Rejected("TOOL_CHANGED", message)


def _acceptable(name: str) -> str:
    """MCP servers use names that Gemini refuses, such as `3d/render`."""
    return re.sub(r"[^\w.:-]|^(?=[\d.:-])", "_", name, flags=re.ASCII)


def _without(schema: JsonObject, hidden: list[str]) -> JsonObject:
    properties = schema.get("properties") or {}
    for name in hidden:
        if name not in properties:
            raise DefinitionError(f"it has no argument `{name}`; it has: {', '.join(properties) or 'none'}")

    if not hidden:
        return schema
    return schema | {
        "properties": {name: held for name, held in properties.items() if name not in hidden},
        "required": [name for name in schema.get("required", ()) if name not in hidden],
    }
