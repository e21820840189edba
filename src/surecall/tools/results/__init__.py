"""Cutting a tool's result down to what the model may see."""

from surecall.tools.results.json_walk import to_json
from surecall.tools.results.limits import MAX_DEPTH, MAX_RAW_BYTES, MAX_VALUES
from surecall.tools.results.markers import Hidden, Masked, Plain, Range, Reference, Sum, Untrusted
from surecall.tools.results.paging import MAX_DATA_BYTES, PAGE_ITEMS
from surecall.tools.results.shaper import Shaped, Shaper

__all__ = [
    "MAX_DATA_BYTES",
    "MAX_DEPTH",
    "MAX_RAW_BYTES",
    "MAX_VALUES",
    "PAGE_ITEMS",
    "Hidden",
    "Masked",
    "Plain",
    "Range",
    "Reference",
    "Shaped",
    "Shaper",
    "Sum",
    "Untrusted",
    "to_json",
]
