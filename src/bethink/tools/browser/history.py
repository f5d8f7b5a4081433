"""Reads a run's browsing history from the journal, which outlives the browser."""

from collections.abc import Collection

from bethink.core.events import Called, Observed
from bethink.core.tool import Context
from bethink.runtime.scope import current
from bethink.tools.browser import view


def last_view(context: Context, tools: Collection[str]) -> str | None:
    """The last page that the model saw.

    The journal says which tool gave each observation, so another tool cannot imitate a page.
    """
    events = (entry.event for entry in current().log.entries)
    ours = {e.observation.text for e in events if isinstance(e, Observed) and e.call.tool in tools}
    texts = (seen.text for seen in reversed(context.observations) if seen.text in ours)
    return next(filter(None, map(view.extract, texts)), None)


def reply_path() -> str:
    """The journal path shared by one reply's calls, which add a lane and a position to it."""
    return current().path.rsplit("/", 2)[0]


def has_other_call(tools: Collection[str]) -> bool:
    """Whether another call in the same reply is of one of these tools."""
    run, reply = current(), reply_path()
    return any(
        isinstance(entry.event, Called)
        and entry.event.call.tool in tools
        and entry.path.startswith(f"{reply}/")
        and not entry.path.startswith(f"{run.path}/")
        for entry in run.log.entries
    )
