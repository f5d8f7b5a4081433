"""Splitting a streamed reply into thought and answer deltas."""

from collections.abc import Callable
from typing import Literal

from bethink.core.events import Called, Delta, Ended, Event, Guarded, Question, Replied
from bethink.core.model import Piece
from bethink.models.replies import syntax

_HELD_BACK = 20  # characters that are held back, since they may be the start of a label


class Drafts:
    """A wrong guess is withdrawn, so the answer deltas always add up to the run's answer."""

    def __init__(self, put: Callable[[Event | Delta], None]) -> None:
        self._put = put
        self._answer = ""
        self._reset()

    def on_delta(self, piece: Piece, text: str) -> None:
        if piece == "start":
            self._withdraw()
            self._reset()
        elif piece == "reasoning":
            self._emit("thought", text)
        else:
            self._text += text
            self._flush(len(self._text) - _HELD_BACK)

    def see(self, event: Event) -> None:
        match event:
            case Replied(step=True):
                self._flush(len(self._text))
                self._reset()
            case Called() | Question() | Guarded(guard="reply"):
                self._withdraw()
            case Ended():
                answer = event.answer or ""
                if not answer.startswith(self._answer):
                    self._withdraw()
                self._emit("answer", answer.removeprefix(self._answer))
        self._put(event)

    def _reset(self) -> None:
        self._text, self._at, self._section = "", 0, ""

    def _flush(self, limit: int) -> None:
        text = self._text
        if not self._section:
            if limit < 1:
                return
            is_marked = syntax.LABEL.match(text.lstrip()) or text.lstrip().startswith("<")
            self._section = "thought" if is_marked else "answer"
        while self._section == "thought" and (label := syntax.LABEL.search(text, self._at)):
            self._emit("thought", text[self._at : label.start()])
            self._at, kind = label.end(), label.lastgroup or ""
            self._section = "thought" if kind == "reasoning" else kind
        if self._section == "thought":
            self._emit("thought", text[self._at : max(limit, 0)])
            self._at = max(self._at, limit)
        elif self._section == "answer":
            new = text[self._at :].rstrip()
            self._at += len(new)
            self._emit("answer", new if self._answer else new.lstrip())

    def _withdraw(self) -> None:
        if self._answer:
            self._put(Delta("withdrawn", self._answer))
            self._answer = ""

    def _emit(self, kind: Literal["thought", "answer"], text: str) -> None:
        if text:
            self._answer += text if kind == "answer" else ""
            self._put(Delta(kind, text))
