"""Turning a stored run into a case."""

from bethink.core import chat_format
from bethink.core.journal import Journal
from bethink.core.messages import Json, Message
from bethink.core.threads import in_thread
from bethink.evals import decisions, steps
from bethink.runtime import conversation
from bethink.runtime.log import started_of
from bethink.runtime.result import result_of
from bethink.store import Store, recorded


async def case_of(journal: Journal, run_id: str, expected: Json = None) -> dict[str, Json]:
    """Earlier turns become its history, so their calls are not made again."""
    entries = await recorded(journal, run_id)
    started, result = started_of(entries), result_of(run_id, entries)
    message = started.message or Message("user", started.task)
    earlier = await in_thread(Store(journal).messages, started.after[0]) if started.after else []
    given = (chat_format.write(one) for one in started.history if one.role != "note")
    optional: dict[str, Json] = {
        "world": (await conversation.load(journal, run_id, entries[0])).world | started.world,
        "history": [*earlier, *given],
        "files": _files(message),
        "decisions": [decisions.as_record(*pair) for pair in decisions.decided(entries)],
    }
    if expected is None and result.status == "done":
        made = steps.receipts(steps.trials(result)[-1])
        worked = dict.fromkeys(one.call.tool for one in made if not one.observation.error)
        optional |= {"expected": result.answer, "calls": list(worked)}
    case = {"task": message.text} | {name: value for name, value in optional.items() if value}
    return case if expected is None else case | {"expected": expected}


def _files(message: Message) -> list[Json]:
    """Text files are already part of the message's text."""
    images = [(f"image-{n}", image.data) for n, image in enumerate(message.images, 1)]
    files = [(file.name, file.data) for file in message.files]
    return [{"name": name, "base64": data} for name, data in images + files]
