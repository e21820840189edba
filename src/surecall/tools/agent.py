"""An agent: instructions, limits and tools."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast, overload

from pydantic import BaseModel

from surecall.api.errors import DefinitionError
from surecall.api.messages import Principal
from surecall.api.mode import Mode
from surecall.base_models import JsonObject
from surecall.rules.budget import DEFAULT_TURN_BUDGET, Budget
from surecall.rules.found_tools import MAX_FOUND
from surecall.rules.progress import Progress
from surecall.rules.result import Effect
from surecall.rules.sentences import ENGLISH, Catalogue, Wordings
from surecall.tools import definitions
from surecall.tools.agent_settings import check_settings, is_name
from surecall.tools.binding import anyone, bind_check
from surecall.tools.callables import name_of
from surecall.tools.delegate_tool import DelegateTool
from surecall.tools.gemini_config import options_of
from surecall.tools.instruction_versions import version_of
from surecall.tools.invocation import Function, invoke, label
from surecall.tools.options import (
    ActionOptions,
    McpOptions,
    Options,
    ReadOptions,
    WriteOptions,
    authorizer,
    several,
)
from surecall.tools.output import OutputType
from surecall.tools.preloading import preloaded_names, require_preloadable
from surecall.tools.read_more import READ_MORE as READ_MORE
from surecall.tools.read_more import READ_MORE_TOOL
from surecall.tools.remote import RemoteTool, ToolServer
from surecall.tools.terms import require_shared_alike
from surecall.tools.tool import Tool, names_of
from surecall.tools.tool_search import SEARCH_TOOLS, ToolSearch
from surecall.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from google.genai.types import GenerateContentConfigOrDict

MAX_DECLARATIONS = 512

F = TypeVar("F", bound=Function)
T = TypeVar("T")
Hook = Callable[[Principal, Progress], T | Awaitable[T]]


async def _transfer() -> None:
    """All that a transfer does follows from its guards having passed."""


@contextmanager
def _about(tool: object) -> Iterator[None]:
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"tool {tool}: {error}") from None


def _in_a_name(agent: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.:-]", "_", agent)


class Agent:
    """A name, instructions for the model, and the tools that it may call.

    Args:
        name: How backends address the agent. Up to 200 printable characters.
        instructions: The system instruction, or a function of the principal that returns it.
        authorize: Who may call each tool that has no `authorize` of its own.
        mode: Whether the model may, must or must not call tools, and which.
        choose_mode: `(principal, progress)`, asked before each round. `None` keeps the mode.
        budget: Limits for one turn. Those that you leave out keep their defaults.
        conversation_budget: Limits for a whole conversation. There are none by default.
        model: The Gemini model, in place of the worker's `SURECALL_MODEL`.
        fallback_message: What the user reads when a turn stops on a fault, in every language.
        handoff_message: What the user reads when a person takes over, in every language.
        hand_off_when: `(principal, progress)`, asked when a turn ends. `True` hands off.
        write_notes: Other wordings of the lines that Surecall adds to an answer, by key: `succeeded`,
            `failed`, `undone` and `unknown`, each with `{summary}` in it, and `nothing` and `nothing_else`.
        sentences: Other wordings of any fixed sentence, by language and then by key, as in
            `{"de": {"failed": "Nicht erledigt: {summary}."}}`. The principal's `locale` attribute chooses.
        preload: Names of reads that need no arguments. They run before a conversation's first model call,
            so that the model starts with their results.
        reading_time: On a text channel, how long a card that follows a typed yes or no takes no answer, so
            that a yes sent twice cannot approve it.
        trust_files: Whether files count as no untrusted content, as where only your own systems make them.
        transfers: The agents, or their names, to which this one may pass the conversation. See `transfer`.
        output: A pydantic model. Each answer is then JSON that fits it, in `turn.output`.
        version: What the audit trail and the report call these instructions. The default is a digest of
            their text, or of their function's source.
        local_model_calls: Run model calls as local activities too. Turns are faster and cost fewer Temporal
            actions, and Stop and `state()` can take 8 seconds.
        config: Gemini's own options: safety, thinking, tier, sampling, and its search, URL context and code
            execution. An option that would bypass Surecall is refused.
        keep_url_context: Offer URL context also after the model has read untrusted content, which can then
            have the conversation sent to any address.
        client: A function of the principal that returns the API key or the `genai.Client` for their
            requests, or `None` for the worker's own.
    """

    def __init__(
        self,
        name: str,
        *,
        instructions: str | Callable[[Principal], str | Awaitable[str]],
        authorize: Function | None = None,
        mode: Mode = Mode.auto(),  # noqa: B008  # frozen
        choose_mode: Hook[Mode | None] | None = None,
        budget: Budget = Budget(),  # noqa: B008  # frozen
        conversation_budget: Budget | None = None,
        model: str | None = None,
        fallback_message: str | None = None,
        handoff_message: str | None = None,
        hand_off_when: Hook[bool] | None = None,
        write_notes: Mapping[str, str] | None = None,
        sentences: Mapping[str, Wordings] | None = None,
        preload: Sequence[str] = (),
        reading_time: timedelta = timedelta(seconds=3),
        trust_files: bool = False,
        transfers: "Sequence[Agent | str]" = (),
        output: type[BaseModel] | None = None,
        version: str | None = None,
        local_model_calls: bool = False,
        config: "GenerateContentConfigOrDict | None" = None,
        keep_url_context: bool = False,
        client: Callable[[Principal], Any] | None = None,
    ) -> None:
        self.name = name
        self.local_model_calls = local_model_calls
        self.instructions = instructions
        self.authorize = authorize
        self.mode = mode
        self.choose_mode = choose_mode
        self.budget = budget
        self.conversation_budget = conversation_budget
        self.model = model
        self.fallback_message = ENGLISH.fallback if fallback_message is None else fallback_message
        self.handoff_message = ENGLISH.handoff if handoff_message is None else handoff_message
        self.hand_off_when = hand_off_when
        self.reading_time = reading_time
        self.preload = preloaded_names(name, preload)
        self.trust_files = trust_files
        self._version = version
        self.client = client
        check_settings(self, version)
        messages = {"fallback": fallback_message, "handoff": handoff_message}
        everywhere = {key: text for key, text in messages.items() if text}
        try:
            self.options = options_of(config, keeps_url_context=keep_url_context)
            self.sentences = Catalogue({**(write_notes or {}), **everywhere}, sentences or {})
            self.output = None if output is None else OutputType(output)
        except DefinitionError as error:
            raise DefinitionError(f"agent {name}: {error}") from None
        self.budget = budget.over(DEFAULT_TURN_BUDGET)
        self.read_more = READ_MORE_TOOL
        self.search: Tool | None = None
        """One of `tools`, once any is on demand."""
        self._toolbox = Toolbox(name)
        self.tools: Mapping[str, Tool] = self._toolbox.tools
        self._declarations: list[JsonObject] | None = None
        self.mcp_servers: list[ToolServer] = []
        self._awaited: list[RemoteTool] = []
        self.reached: list[Agent] = []
        """The agents that this one was given. An app serves them without listing them."""
        if not isinstance(transfers, list | tuple):
            raise DefinitionError(f"agent {name}: transfers is {transfers!r}; pass a list of agents or names")
        for target in transfers:
            self.transfer(target)

    def __repr__(self) -> str:
        return f"<Agent {self.name} with {len(self.tools)} tools>"

    @overload
    def read(self, fn: F, /, **options: Unpack[ReadOptions]) -> F: ...
    @overload
    def read(self, /, **options: Unpack[ReadOptions]) -> Callable[[F], F]: ...
    def read(self, fn: Any = None, /, **options: Any) -> Any:
        """Declare a function that changes nothing."""
        return self._decorate("read", fn, options)

    @overload
    def write(self, fn: F, /, **options: Unpack[WriteOptions]) -> F: ...
    @overload
    def write(self, /, **options: Unpack[WriteOptions]) -> Callable[[F], F]: ...
    def write(self, fn: Any = None, /, **options: Any) -> Any:
        """Declare a function that changes something without asking the user."""
        return self._decorate("write", fn, options)

    @overload
    def action(self, action: T, /, **options: Unpack[ActionOptions]) -> T: ...
    @overload
    def action(self, /, **options: Unpack[ActionOptions]) -> Callable[[T], T]: ...
    def action(self, action: Any = None, /, **options: Any) -> Any:
        """Declare a class, or an instance, whose `commit` runs once the user confirms `prepare`'s plan."""
        return self._decorate("action", action, options)

    def add_tool(
        self,
        *,
        name: str,
        description: str,
        parameters: JsonObject,
        effect: Effect,
        handler: Function,
        prepare: Function | None = None,
        **options: Unpack[Options],
    ) -> Tool:
        """Declare a tool from a JSON Schema. The handler gets `(ctx, args)`; an action's, `(ctx, plan)`."""
        return self._add(
            name,
            description,
            effect,
            handler,
            lambda: definitions.of_schema(parameters, effect, handler, prepare),
            options,
        )

    def mcp(
        self, server: ToolServer, /, *tools: str, effect: Effect = "action", **options: Unpack[McpOptions]
    ) -> None:
        """Declare these of a server's tools. The user confirms each call, unless `effect` says otherwise."""
        if not isinstance(server, ToolServer) or not tools or not all(isinstance(it, str) for it in tools):
            raise DefinitionError(
                'mcp() takes an McpServer and the tools to expose, as in agent.mcp(server, "get_invoice")'
            )
        for tool in tools:
            with _about(tool):
                exposed = server.expose(tool, effect, options)
                authorizer(exposed.options, self.authorize)
                self._toolbox.take(*names_of(exposed.name, effect))
            self._awaited.append(exposed)
        self.mcp_servers += [] if server in self.mcp_servers else [server]

    def transfer(
        self,
        to: "Agent | str",
        /,
        *,
        description: str | None = None,
        authorize: Function | None = None,
        check: Function | Sequence[Function] | None = None,
    ) -> None:
        """Declare `transfer_to_NAME`, which gives the conversation to that agent, for later turns too.

        `description` tells the model when to use it. Without `authorize`, the agent's own applies,
        unless there is none or it needs a tool's argument. Then anybody may be transferred.
        """
        target = to.name if isinstance(to, Agent) else to
        if not (isinstance(target, str) and is_name(target)):
            raise DefinitionError(f"agent {self.name}: cannot transfer to {to!r}; pass an agent or its name")
        if target == self.name:
            raise DefinitionError(f"agent {self.name} cannot transfer to itself; name another agent")
        tool = self._add(
            f"transfer_to_{_in_a_name(target)}",
            description or f"Pass the conversation to the {target} agent, for what it can handle better.",
            "read",
            (_transfer, target),
            lambda: definitions.of_function(_transfer),
            {"authorize": authorize or self._authorize_without_arguments(), "check": check},
        )
        tool.transfers_to = target
        require_preloadable(tool, self.preload)
        self.reached += [to] if isinstance(to, Agent) else []

    def delegate(
        self,
        to: "Agent",
        /,
        *,
        description: str,
        name: str | None = None,
        authorize: Function | None = None,
        check: Function | Sequence[Function] | None = None,
        after: Any = None,
    ) -> None:
        """Declare `ask_NAME(request)`, which that agent answers with its own instructions and tools.

        It acts for the same principal, within this turn's budget. Its cards and writes are this turn's.
        `description` tells the model what to ask it. `authorize` has the default that `transfer` has.
        """
        if not isinstance(to, Agent):
            raise DefinitionError(f"agent {self.name}: cannot delegate to {to!r}; pass the Agent itself")
        name = f"ask_{_in_a_name(to.name)}" if name is None else name
        guard = authorize or self._authorize_without_arguments()
        options = Options(authorize=guard, check=check, after=after)
        with _about(name):
            tool = DelegateTool(to.name, name, description, options)
            self._toolbox.take(tool.name, tool.short_name)
        self._register(tool, to, options)
        self.reached.append(to)

    @property
    def delegates(self) -> dict[str, str]:
        """The names of the agents that this one may ask, by the name of the tool."""
        return {name: tool.agent for name, tool in self.tools.items() if isinstance(tool, DelegateTool)}

    def _authorize_without_arguments(self) -> Function:
        with suppress(DefinitionError):
            if self.authorize:
                return bind_check(self.authorize, "authorize", (), ("ctx", "args"), shared=True).fn
        return anyone

    @property
    def transfers(self) -> list[str]:
        """The names of the agents to which this one may pass a conversation."""
        return [tool.transfers_to for tool in self.tools.values() if tool.transfers_to]

    @property
    def version(self) -> str:
        """Of the instructions."""
        return self._version or version_of(self.instructions)

    def add_mcp_tools(self) -> None:
        """Complete what `mcp` began, once the servers' declarations are known."""
        while self._awaited:
            it = self._awaited[0]
            with _about(it.name):
                tool = Tool(it.name, it.description, it.effect, it.definition(), it.options, self.authorize)
            self._register(tool, self._awaited.pop(0).identity, it.options)

    def _decorate(self, effect: Effect, target: Any, given: dict[str, Any]) -> Any:
        def register(target: Any) -> Any:
            if isinstance(target, str):
                raise DefinitionError(f"{effect}() takes its options by keyword; write name={target!r}")
            options = dict(given)
            name, description = options.pop("name", None), options.pop("description", None)
            if name is None:
                name = definitions.snake_case(label(target)) if effect == "action" else name_of(target)
            definition = definitions.of_action if effect == "action" else definitions.of_function
            self._add(name, description, effect, target, lambda: definition(target), cast(Options, options))
            return target

        return register if target is None else register(target)

    def _add(
        self,
        name: str,
        description: str | None,
        effect: Effect,
        origin: object,
        definition: Callable[[], definitions.Definition],
        options: Options,
    ) -> Tool:
        with _about(name):
            tool = Tool(name, description, effect, definition(), options, self.authorize)
            self._toolbox.take(tool.name, tool.short_name)
        return self._register(tool, origin, options)

    def _register(self, tool: Tool, origin: object, options: Options) -> Tool:
        require_preloadable(tool, self.preload)
        if tool.declared_terms.limits:
            with _about(tool.name):
                require_shared_alike(
                    it for each in (*self.tools.values(), tool) for it in each.declared_terms.limits
                )
        self._toolbox.add(tool, origin, several(options.get("after")))
        self._declarations = None
        if tool.on_demand and self.search is None:
            search = ToolSearch(self.tools).search
            definition = partial(definitions.of_function, search)
            self.search = self._add(SEARCH_TOOLS, None, "read", search, definition, {"authorize": anyone})
        return tool

    def origin_of(self, name: str) -> object:
        return self._toolbox.origin_of(name)

    def find(self, reference: object) -> list[str]:
        return self._toolbox.find(reference)

    @property
    def declarations(self) -> list[JsonObject]:
        """Of the tools that are not on demand, sorted so that import order cannot spoil Gemini's cache."""
        if self._declarations is None:
            tools = [self.tools[name] for name in sorted(self.tools) if not self.tools[name].on_demand]
            self._declarations = [tool.declaration for tool in (*tools, self.read_more)] if tools else []
        return self._declarations

    async def instructions_for(self, principal: Principal) -> str:
        if isinstance(self.instructions, str):
            return self.instructions
        text = await invoke(self.instructions, principal)
        if not isinstance(text, str):
            raise DefinitionError(
                f"agent {self.name}: instructions returned {type(text).__name__}; return text"
            )
        return text

    def resolve(self, mode: Mode) -> Mode:
        """`mode` with declared names. Raises `KeyError` with a name that is no tool's."""
        if mode.allow is None:
            return mode
        return Mode(
            name=mode.name, allow=tuple(dict.fromkeys(self._toolbox.names[name] for name in mode.allow))
        )

    def verify(self) -> None:
        """Check what can be judged only once every tool is declared."""
        if (count := len(self.declarations) + (MAX_FOUND if self.search else 0)) > MAX_DECLARATIONS:
            found = f" and the {MAX_FOUND} that a search can add" if self.search else ""
            raise DefinitionError(
                f"agent {self.name} has {count} declarations, counting {READ_MORE}{found}, and Gemini takes "
                f"{MAX_DECLARATIONS}; split it into several agents, or give tools on_demand=True"
            )
        named: list[tuple[str, Any]] = [("the mode's allowlist", name) for name in self.mode.allow or ()]
        named += [(f"`after` of {tool}", each) for tool, each in self._toolbox.prerequisites()]
        named += [("preload", name) for name in self.preload]
        for place, reference in named:
            if not self.find(reference):
                name = reference if isinstance(reference, str) else label(reference)
                raise DefinitionError(
                    f"agent {self.name}: {place} names {name}, which is not one of its tools; "
                    f"declare it, or use one of: {', '.join(self.tools)}"
                )
        if self.authorize and self.tools and len(self.transfers) + len(self.delegates) == len(self.tools):
            with _about(next(iter(self.tools))):  # With no other tool, a mistake in it would go unnoticed.
                bind_check(self.authorize, "authorize", (), ("ctx", "args"), shared=True)
        if self.mode.name == "ANY" and not (self.tools or self._awaited):
            raise DefinitionError(
                f"agent {self.name}: mode ANY needs a tool to call; declare one or use AUTO"
            )
        self._toolbox.require_no_cycle()
