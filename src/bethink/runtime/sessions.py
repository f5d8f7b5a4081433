"""Noticing that a server has lost the state which earlier calls set up in it."""

from collections.abc import Iterable, Mapping

from bethink.core.events import Event, Observed
from bethink.core.text import shorten
from bethink.core.tool import Tool

_MAX_LISTED = 10
_UNKNOWN = "unknown"  # format 1 records no session


def unreported(events: Iterable[Event]) -> list[Observed]:
    """The calls that were made, but for those in a session whose loss has been reported."""
    observed = [event for event in events if isinstance(event, Observed)]
    reported = {session for one in observed for session in one.lost_sessions}
    return [one for one in observed if one.outcome == "made" and _id(one) not in reported]


def lost(tool: Tool, tools: Mapping[str, Tool], events: Iterable[Event]) -> list[Observed]:
    """The calls on this tool's server that ran in another session than the present one."""
    if tool.session is None:
        return []
    names = {name for name, other in tools.items() if other.session == tool.session}
    live = ("", tool.session())  # an empty id means that there was no state yet
    return [one for one in unreported(events) if one.call.tool in names and one.session not in live]


def ids(calls: Iterable[Observed]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_id, calls)))


def warning(calls: list[Observed]) -> str:
    listed = "; ".join(shorten(str(one.call), 200) for one in calls[-_MAX_LISTED:])
    return f"the server was restarted, and any state that these calls set up is lost: {listed}"


def _id(observed: Observed) -> str:
    return _UNKNOWN if observed.session is None else observed.session
