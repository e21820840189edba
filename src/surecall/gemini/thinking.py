"""The thinking levels that each model takes. A model that is not listed is given the benefit of the doubt."""

from surecall.api.errors import ConfigurationError

_USUAL = ("low", "medium", "high")
_LEVELS = {
    "gemini-4-hydrogen": (*_USUAL, "xhigh"),
    "gemini-4-argon": _USUAL,
    "gemini-4-carbon": _USUAL,
    "gemini-4-neon": _USUAL,
    "gemini-3.8-flash": _USUAL,
    "gemini-3.7-flash": _USUAL,
    "gemini-3.1-pro-preview": _USUAL,
    "gemini-3.6-flash": ("minimal", *_USUAL),
    "gemini-3.5-flash": ("minimal", *_USUAL),
    "gemini-3.5-flash-lite": ("minimal", *_USUAL),
    "gemini-3-flash-preview": ("minimal", *_USUAL),
}


def levels_of(model: str) -> tuple[str, ...] | None:
    return _LEVELS.get(model.rpartition("/")[2])


def require(level: str | None, model: str, setting: str = "SURECALL_THINKING") -> None:
    levels = levels_of(model)
    if level and levels and level not in levels:
        raise ConfigurationError(
            f"{setting} is {level}, which {model} refuses. "
            f"Use one of {', '.join(levels)}, or leave it unset for the model's own level."
        )
