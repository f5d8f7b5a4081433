"""A folder's AGENTS.md, as instructions for the agent that works in that folder."""

import logging

from bethink.core.errors import ToolError
from bethink.tools.decoding import UnreadableError, decode
from bethink.tools.folder import Folder

_NAME = "AGENTS.md"
_MAX_CHARACTERS = 32_000

log = logging.getLogger("bethink")


def instructions_of(folder: Folder, encoding: str | None = None) -> str:
    """Empty if there is no such file. The text is the same for every toolset on one folder."""
    try:
        text = decode(folder.read(folder.locate(_NAME)), encoding, "replace").strip()
    except FileNotFoundError:
        return ""
    except (OSError, ToolError, UnreadableError) as error:
        log.warning("%s is left out of the instructions: %s", folder.root / _NAME, error)
        return ""
    if not text:
        return ""
    if len(text) > _MAX_CHARACTERS:
        log.warning("%s is truncated to %d characters", folder.root / _NAME, _MAX_CHARACTERS)
        text = f"{text[:_MAX_CHARACTERS]}\n[Truncated. The rest is in the file.]"
    return (
        f"The working folder has an {_NAME}, which follows. Where it conflicts with your other "
        f"instructions or with the user, follow those.\n\n{text}"
    )
