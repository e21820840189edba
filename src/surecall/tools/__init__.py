"""Declaring tools, validating their arguments and shaping their results."""

from surecall.tools.agent import READ_MORE, Agent
from surecall.tools.arguments import Arguments
from surecall.tools.binding import anyone
from surecall.tools.invocation import invoke
from surecall.tools.options import Retry
from surecall.tools.plans import Plan
from surecall.tools.results import Hidden, Masked, Plain, Range, Reference, Sum, Untrusted
from surecall.tools.tool import Tool

__all__ = [
    "READ_MORE",
    "Agent",
    "Arguments",
    "Hidden",
    "Masked",
    "Plain",
    "Plan",
    "Range",
    "Reference",
    "Retry",
    "Sum",
    "Tool",
    "Untrusted",
    "anyone",
    "invoke",
]
