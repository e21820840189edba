"""The deterministic side: no I/O, no SDKs and none of the application's tools."""

from surecall.workflows.conversation import Conversation
from surecall.workflows.follow_up import FollowUp
from surecall.workflows.notice_sender import send_notice
from surecall.workflows.payloads import CONVERSATION
from surecall.workflows.sweep import Sweep

__all__ = ["CONVERSATION", "Conversation", "FollowUp", "Sweep", "send_notice"]
