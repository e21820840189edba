from surecall.core.faults import Refused, ToolFault

__all__ = ["Refused", "ToolFault"]
