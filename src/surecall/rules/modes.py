"""Which function-calling mode holds in a round."""

from collections.abc import Collection

from surecall.api.mode import Mode


def mode_for_round(
    agent: Mode, message: Mode | None, hook: Mode | None, obeyed: Collection[Mode], tools: Collection[str]
) -> Mode:
    """The most specific mode wins, inside every allowlist. Nothing lifts a message's NONE.

    `obeyed` holds the ANY modes that have had their call in this turn: forcing another would never end.
    `tools` are those that exist now, since a deploy may have removed one that the message named.
    """
    name = (hook or message or agent).name
    allowlists = [mode.allow for mode in (agent, message, hook) if mode and mode.allow]
    allowed = set(tools).intersection(*allowlists)
    if name == "NONE" or (message and message.name == "NONE") or not allowed:
        return Mode.none()
    mode = Mode(name=name, allow=tuple(sorted(allowed)) if allowlists else None)
    return Mode(name="AUTO", allow=mode.allow) if mode in obeyed else mode
