"""Gemini function calling that is safe for work that moves money."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surecall.api.approvals import ApprovalRequest
    from surecall.api.citations import Citation
    from surecall.api.context import Context
    from surecall.api.errors import (
        ApprovalRefused,
        ConfigurationError,
        ConfirmationRefused,
        DefinitionError,
        HandOff,
        NotApplied,
        Rejected,
        SurecallError,
    )
    from surecall.api.file_refs import FileRef
    from surecall.api.files import File
    from surecall.api.history import PastMessage
    from surecall.api.messages import Confirmation, Principal, TextTurn, Turn
    from surecall.api.mode import Mode
    from surecall.api.origins import Origins
    from surecall.api.outbound_event import OutboundEvent
    from surecall.api.outcome import Outcome
    from surecall.api.pending import Pending
    from surecall.api.policy import Limit, Role, User
    from surecall.api.statement import Statement
    from surecall.client import Client, connect
    from surecall.client.blocking import BlockingChat, BlockingClient, connect_blocking
    from surecall.mcp import McpError, McpServer
    from surecall.rules.budget import Budget
    from surecall.rules.progress import Progress
    from surecall.settings import Settings
    from surecall.tools import Agent, Hidden, Masked, Plain, Range, Reference, Retry, Sum, Untrusted, anyone
    from surecall.tools.temporal_code import RemoteActivity, RemoteWorkflow
    from surecall.worker import App, SurecallPlugin
    from surecall.worker.webhook import Webhook

# A backend that only sends messages should not wait for the Gemini and SQL libraries to load, nor should
# pytest, which imports the plugin in every project, wait for anything.
_LOADED_ON_USE = {
    "Agent": "tools",
    "App": "worker",
    "ApprovalRefused": "api.errors",
    "ApprovalRequest": "api.approvals",
    "BlockingChat": "client.blocking",
    "BlockingClient": "client.blocking",
    "Budget": "rules.budget",
    "Citation": "api.citations",
    "Client": "client",
    "ConfigurationError": "api.errors",
    "Confirmation": "api.messages",
    "ConfirmationRefused": "api.errors",
    "Context": "api.context",
    "DefinitionError": "api.errors",
    "File": "api.files",
    "FileRef": "api.file_refs",
    "HandOff": "api.errors",
    "Hidden": "tools",
    "Limit": "api.policy",
    "Masked": "tools",
    "McpError": "mcp",
    "McpServer": "mcp",
    "Mode": "api.mode",
    "NotApplied": "api.errors",
    "OutboundEvent": "api.outbound_event",
    "Origins": "api.origins",
    "Outcome": "api.outcome",
    "PastMessage": "api.history",
    "Pending": "api.pending",
    "Plain": "tools",
    "Principal": "api.messages",
    "Progress": "rules.progress",
    "Range": "tools",
    "Reference": "tools",
    "Rejected": "api.errors",
    "RemoteActivity": "tools.temporal_code",
    "RemoteWorkflow": "tools.temporal_code",
    "Retry": "tools",
    "Role": "api.policy",
    "Settings": "settings",
    "Statement": "api.statement",
    "Sum": "tools",
    "Untrusted": "tools",
    "SurecallError": "api.errors",
    "SurecallPlugin": "worker",
    "TextTurn": "api.messages",
    "Turn": "api.messages",
    "User": "api.policy",
    "Webhook": "worker.webhook",
    "anyone": "tools",
    "connect": "client",
    "connect_blocking": "client.blocking",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module 'surecall' has no attribute {name!r}")
        # `import_module` would slip past the workflow sandbox's passthrough, and load a second copy.
        return getattr(__import__(f"surecall.{_LOADED_ON_USE[name]}", fromlist=[name]), name)


__all__ = [
    "Agent",
    "App",
    "ApprovalRefused",
    "ApprovalRequest",
    "BlockingChat",
    "BlockingClient",
    "Budget",
    "Citation",
    "Client",
    "ConfigurationError",
    "Confirmation",
    "ConfirmationRefused",
    "Context",
    "DefinitionError",
    "File",
    "FileRef",
    "HandOff",
    "Hidden",
    "Limit",
    "Masked",
    "McpError",
    "McpServer",
    "Mode",
    "NotApplied",
    "Origins",
    "OutboundEvent",
    "Outcome",
    "PastMessage",
    "Pending",
    "Plain",
    "Principal",
    "Progress",
    "Range",
    "Reference",
    "Rejected",
    "RemoteActivity",
    "RemoteWorkflow",
    "Retry",
    "Role",
    "Settings",
    "Statement",
    "Sum",
    "SurecallError",
    "SurecallPlugin",
    "TextTurn",
    "Turn",
    "Untrusted",
    "User",
    "Webhook",
    "anyone",
    "connect",
    "connect_blocking",
]
