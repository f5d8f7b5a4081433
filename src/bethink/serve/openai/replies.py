"""A run's outcome as a chat message, and a chat message as a decision."""

import json
import re
import time

from bethink import Decision, Result
from bethink.core.events import Delta, Question
from bethink.core.messages import digest
from bethink.report.formatting import visible
from bethink.serve.http import ApiError

_HOLD_CHARACTERS, _HOLD_SECONDS = 200, 0.5

_CHOICES = {
    "approval": 'Reply **approve**, **deny**, `deny: the reason` or `edit: {"argument": value}`.',
    "in_doubt": "Please check, then reply **happened** or **not happened**.",
}
_DEFAULT_CHOICES = "Reply **approve**, **deny** or `deny: the reason`."
_COMMAND = re.compile(r"\**([a-z_ ]+?)\**(?:[.!]*|\s*:\s*(.*))", re.IGNORECASE | re.DOTALL)


def reply_text(result: Result, can_approve: bool) -> str:
    """A function of the journal alone, since a later request is recognized by it."""
    if result.status == "unfinished":
        return ""
    if question := result.question:
        return _question_text(result.id, question, can_approve)
    if result.status == "done":
        return result.answer or ""
    note = f"(Stopped before finishing: {result.reason})"
    return f"{result.answer}\n\n{note}" if result.answer else note


def _question_text(run_id: str, question: Question, can_approve: bool) -> str:
    if question.kind == "question":
        return question.text
    # The reference ties a decision to one question, though two chats be word for word the same.
    title = f"**A decision is needed** (reference {digest(run_id, question.id)[:8]})"
    # The model wrote the arguments. In a code block they cannot pass for our text, or be hidden.
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", question.text)))
    choices = _CHOICES.get(question.kind, _DEFAULT_CHOICES)
    choices = choices if can_approve else "Someone else has to decide this."
    block = f"{fence}text\n{visible(question.text)}\n{fence}"
    otherwise = "leaves it in doubt" if question.kind == "in_doubt" else "cancels it"
    return f"{title}\n\n{block}\n\n{choices} Any other message {otherwise}."


def decision_in(text: str, question: Question) -> Decision | None:
    """Only a whole message decides: "yes, but only half" is no approval."""
    if question.kind == "question":
        return Decision.answer(text)
    if not (found := _COMMAND.fullmatch(text.strip())):
        return None
    word, rest = found[1].lower().replace("_", " "), found[2] or ""
    match word, question.kind == "in_doubt":
        case "happened", True:
            return Decision.happened(rest)
        case "not happened", True:
            return Decision.not_happened()
        case "approve" | "approved" | "yes", False if not rest:
            return Decision.approve()
        case "deny" | "denied" | "no", False:
            return Decision.deny(rest)
        case "edit", False if question.kind == "approval":
            return _edit(rest)
    return None


def _edit(text: str) -> Decision:
    try:
        if isinstance(arguments := json.loads(text), dict) and arguments:
            return Decision.edit(arguments)
    except (ValueError, RecursionError):
        pass
    message = 'an edit is a JSON object of the arguments to change, as in edit: {"amount": 20}'
    raise ApiError(400, "invalid_request", message, "messages")


class ContentStream:
    """Turns drafts, which can be withdrawn, into content, which cannot.

    With `hold`, a short draft is held back, since it may be the preamble of a tool call. One that
    is withdrawn after it was sent is left as a paragraph before the reply.
    """

    def __init__(self, *, hold: bool) -> None:
        self._hold = hold
        self._draft = self._sent = self._separator = ""
        self._began = 0.0

    def add(self, delta: Delta) -> str:
        if delta.kind == "withdrawn":
            self._withdraw()
        if delta.kind != "answer":
            return ""
        self._began = self._began if self._draft else time.monotonic()
        self._draft += delta.text
        is_long = len(self._draft) > _HOLD_CHARACTERS
        is_slow = time.monotonic() - self._began > _HOLD_SECONDS
        return self._send(self._draft) if is_long or is_slow or not self._hold else ""

    def finish(self, reply: str) -> str:
        if not reply.startswith(self._sent):
            self._withdraw()
        return self._send(reply)

    def _withdraw(self) -> None:
        self._separator = "\n\n" if self._sent else self._separator
        self._draft = self._sent = ""

    def _send(self, text: str) -> str:
        new = self._separator + text[len(self._sent) :]
        self._sent, self._separator = text, ""
        return new
