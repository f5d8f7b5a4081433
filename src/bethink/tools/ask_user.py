"""A tool with which the model asks the user something."""

import math
from dataclasses import replace

from bethink.core.errors import ToolError
from bethink.core.events import Question
from bethink.core.messages import Call
from bethink.runtime import approvals
from bethink.runtime.scope import current
from bethink.tools.define import tool


async def _ask(question: str) -> str:
    """Ask the user for something that you need and cannot find out yourself, and wait for it."""
    run, call = current(), Call("ask_user", {"question": question})
    decision = await approvals.decide(
        run.at(f"{run.path}/ask"), Question("question", question, call)
    )
    if decision.is_refusal:
        raise ToolError(f"The user did not answer. {decision.text}".strip())
    return decision.text


ask_user = replace(
    tool(_ask, name="ask_user", once=False, idempotent=True, bounded=True, timeout=math.inf),
    _is_nested=True,
    _origin="user",
)
