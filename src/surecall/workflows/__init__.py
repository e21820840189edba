"""The deterministic side: no I/O, no SDKs and none of the application's tools."""

from surecall.workflows.conversation import Conversation
from surecall.workflows.delegate import Delegate
from surecall.workflows.follow_up import FollowUp
from surecall.workflows.notice_sender import run_agent, send_notice
from surecall.workflows.payloads import CONVERSATION
from surecall.workflows.sweep import Sweep
from surecall.workflows.write import Write

__all__ = [
    "CONVERSATION",
    "Conversation",
    "Delegate",
    "FollowUp",
    "Sweep",
    "Write",
    "run_agent",
    "send_notice",
]
