"""The imports of the manual of 0.2.0, and of a project from its `surecall init`, still work."""

from importlib import import_module

import pytest

SHOWN = {
    "surecall": """Agent App BlockingChat BlockingClient Budget Client ConfigurationError Confirmation
        ConfirmationRefused Context DefinitionError File FileRef HandOff Hidden Masked McpError McpServer
        Mode NotApplied Plain Principal Progress Rejected Retry Settings SurecallError SurecallPlugin Turn
        anyone connect connect_blocking""",
    "surecall.client.records": "Records",
    "surecall.errors": """ConfigurationError ConfirmationRefused ConversationBusy DatabaseUnavailable
        DefinitionError Interrupted InvalidMessage LedgerError MessageConflict NoWorker StillWorking
        SurecallError TemporalUnavailable Unavailable UnknownAgent UnknownConversation WrongUser""",
    "surecall.events": """CallEvent ClosedEvent ConfirmationEvent DiscardEvent Event MessageEvent
        ResolvedEvent ResultEvent TextEvent TurnEvent""",
    "surecall.server": "api_router create_app",
    "surecall.server.console": "console_router",
    "surecall.telemetry.logs": "JsonFormatter",
    "surecall.testing": "Call StandInRequest call faults",
    "surecall.testing.fixture": "SurecallFixture",
    "surecall.testing.standin": "GeminiStandIn call faults pause",
    "surecall.worker": "Demo run serving",
    "surecall.workflows": "CONVERSATION Conversation send_notice",
}


@pytest.mark.parametrize("path", SHOWN)
def test_the_names_are_where_they_were(path):
    module = import_module(path)
    assert [name for name in SHOWN[path].split() if not hasattr(module, name)] == []
