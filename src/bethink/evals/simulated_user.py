"""A model that plays the user. Each of its messages is a run, so a resume asks for none again."""

from collections.abc import Sequence
from dataclasses import dataclass

from bethink.agent import Agent
from bethink.core.events import Decision, Ended, Question, Started
from bethink.core.journal import Journal
from bethink.core.messages import digest
from bethink.core.model import Model
from bethink.core.text import ends
from bethink.runtime.result import Result
from bethink.store import stem_of

END = "[END]"

_MAX_MESSAGE = 4000  # characters of each that it is shown
_INSTRUCTIONS = f"""You play the user in a test of an assistant. This is who you are and what \
you want:

{{brief}}

Write only the user's next message. Give details when they are asked for, in your own words. If \
you are asked for something that is not written above, say that you do not know it. When your \
goal has been met, or cannot be, write only {END}."""


@dataclass(frozen=True)
class SimulatedUser:
    """It sees its brief and what was said to the user: no tool's result, and no answer key."""

    model: Model
    journal: Journal
    brief: str

    async def reply(self, turns: Sequence[Result]) -> tuple[str, bool]:
        """Its next message, which may be empty, and whether it has finished."""
        agent = Agent(
            self.model,
            strategy="io",
            instructions=_INSTRUCTIONS.format(brief=self.brief),
            examples=(),
            store=self.journal,
        )
        lines = (f"{who}: {ends(text, _MAX_MESSAGE)}" for who, text in _dialogue(turns))
        task, parent = "\n\n".join([*lines, "What does the user write next?"]), turns[-1].id
        id = f"{stem_of(parent)}/user-{digest(parent, task, self.brief)[:12]}"
        text = (await agent.arun(task, id=id, parent=parent)).raise_for_status().answer or ""
        return text.replace(END, "").strip(), END in text


def _dialogue(turns: Sequence[Result]) -> list[tuple[str, str]]:
    said = list[tuple[str, str]]()
    for event in (event for turn in turns for event in turn.trace):
        match event:
            case Started():
                spoken = (m for m in event.history if m.role in ("user", "assistant"))
                said += ((m.role.title(), m.text) for m in spoken if not m.calls)
                said.append(("User", event.task))
            case Question(kind="question", text=text) | Ended(status="done", answer=str(text)):
                said.append(("Assistant", text))
            case Decision(kind="answer"):
                said.append(("User", event.text))
    return said
