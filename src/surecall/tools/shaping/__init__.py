"""Cutting a tool's result down to what the model may see."""

from surecall.tools.shaping.markers import Hidden, Masked, Plain
from surecall.tools.shaping.paging import MAX_DATA_BYTES, PAGE_ITEMS
from surecall.tools.shaping.plain import MAX_DEPTH, to_json
from surecall.tools.shaping.shaper import MAX_RAW_BYTES, Shaped, Shaper

__all__ = [
    "MAX_DATA_BYTES",
    "MAX_DEPTH",
    "MAX_RAW_BYTES",
    "PAGE_ITEMS",
    "Hidden",
    "Masked",
    "Plain",
    "Shaped",
    "Shaper",
    "to_json",
]
