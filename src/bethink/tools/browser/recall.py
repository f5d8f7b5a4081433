"""What the journal knows of this run's browsing. It outlives the browser, and the process."""

from collections.abc import Collection

from bethink.core.events import Called, Observed
from bethink.core.tool import Context
from bethink.runtime.scope import current
from bethink.tools.browser import view


def last_view(context: Context, tools: Collection[str]) -> str | None:
    """The one that the model had before it when it made this call.

    Only the journal says which tool gave an observation, and another tool's text could imitate one.
    """
    events = (entry.event for entry in current().log.entries)
    ours = {e.observation.text for e in events if isinstance(e, Observed) and e.call.tool in tools}
    texts = (seen.text for seen in reversed(context.observations) if seen.text in ours)
    return next(filter(None, map(view.within, texts)), None)


def reply_path() -> str:
    """What the calls of one reply have in common. A call's ends with its lane and place in that."""
    return current().path.rsplit("/", 2)[0]


def has_company(tools: Collection[str]) -> bool:
    """Whether another call in the same reply is of one of these tools."""
    run, reply = current(), reply_path()
    return any(
        isinstance(entry.event, Called)
        and entry.event.call.tool in tools
        and entry.path.startswith(f"{reply}/")
        and not entry.path.startswith(f"{run.path}/")
        for entry in run.log.entries
    )
