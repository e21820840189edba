"""Errors, by audience: the developer at start-up, the model during a call, the backend during a request."""

from typing import ClassVar

from surecall.api.messages import Turn


class SurecallError(Exception):
    """The base of every error meant for a developer or an operator. Its text gives cause and remedy."""

    code: ClassVar[str] = "error"


class DefinitionError(SurecallError):
    """An agent or a tool is declared wrongly."""

    code = "bad_definition"


class ConfigurationError(SurecallError):
    """A setting is wrong, or something such as an encryption key is missing."""

    code = "bad_configuration"


class Rejected(Exception):
    """Raised by a tool to say "no, and nothing was changed". The model reads the code and the message.

    Unless `retryable`, the same call is barred for the rest of the turn. With `final`, the turn ends
    after one answer without tools.
    """

    def __init__(self, code: str, message: str, *, retryable: bool = False, final: bool = False) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.retryable = retryable
        self.final = final


class InvalidArguments(Rejected):
    """The arguments break the tool's schema. `kind` names the mistake, so that a repeat is recognised."""

    def __init__(self, message: str, *, kind: str) -> None:
        super().__init__("INVALID_ARGUMENTS", message, retryable=True)
        self.kind = kind


class HandOff(Rejected):
    """Raised by a tool, having changed nothing, to pass the conversation to a person."""

    def __init__(self, reason: str) -> None:
        super().__init__("HANDED_OFF", reason, final=True)


class NotApplied(Exception):
    """Proof that a write had no effect.

    From a write or a commit it means "this attempt never left", such as a refused connection, and the
    write is tried again. From a reconciler it means "it did not land and now never can".
    """


class InvalidMessage(SurecallError):
    """The request has a bad text, ID, file or mode."""

    code = "invalid_message"


class BadFile(InvalidMessage):
    """A file is empty, too large or of the wrong type. The text suits the user who chose it."""


class FileQuotaExceeded(InvalidMessage):
    """The message's files would take the user past `SURECALL_FILE_QUOTA_MB`."""

    code = "file_quota_exceeded"


class MessageConflict(SurecallError):
    """The `message_id` was used for another text or other files."""

    code = "message_conflict"


class UnknownAgent(SurecallError):
    """The worker serves no such agent."""

    code = "unknown_agent"


class UnknownConversation(SurecallError):
    """There is no such conversation or file, or it has been erased."""

    code = "unknown_conversation"


class WrongUser(SurecallError):
    """The conversation belongs to another user."""

    code = "wrong_user"


class ConversationBusy(SurecallError):
    """Too many messages are waiting in the conversation."""

    code = "conversation_busy"


class LedgerError(SurecallError):
    """The state of a write does not allow this resolution, acknowledgement or erasure."""

    code = "ledger_error"


class DeliveryFailed(SurecallError):
    """A webhook's receiver did not take an event. Raised from `on_event`, its text is shown to operators."""

    code = "delivery_failed"


class Unavailable(SurecallError):
    """No answer yet. Repeating the request with the same ID is safe and gives the one outcome."""

    code = "unavailable"


class TemporalUnavailable(Unavailable):
    """Temporal does not answer."""

    code = "temporal_unavailable"


class DatabaseUnavailable(Unavailable):
    """The database does not answer, or refuses writes."""

    code = "database_unavailable"


class NoWorker(Unavailable):
    """No worker polls the task queue."""

    code = "no_worker"


class StillWorking(Unavailable):
    """The request's `timeout` has passed, and the turn goes on."""

    code = "still_working"


class Interrupted(Unavailable):
    """The workflow was terminated or cancelled. Repeating the request resumes the turn."""

    code = "interrupted"


class ConfirmationRefused(SurecallError):
    """The decision did not take effect. `turn` is how the conversation went on, where it is the caller's."""

    code = "confirmation_refused"

    def __init__(self, message: str, reason: str = "unknown", turn: Turn | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.turn = turn


class ApprovalRefused(SurecallError):
    """The decision on a write that awaits approval did not count. `reason` is a stable code for why."""

    code = "approval_refused"

    def __init__(self, message: str, reason: str = "unknown") -> None:
        super().__init__(message)
        self.reason = reason


# Errors that cross Temporal travel as their code.
REQUEST_ERRORS: dict[str, type[SurecallError]] = {
    error.code: error
    for error in (
        ConfigurationError,
        ConversationBusy,
        DatabaseUnavailable,
        Interrupted,
        InvalidMessage,
        MessageConflict,
        UnknownAgent,
        UnknownConversation,
        WrongUser,
    )
}
