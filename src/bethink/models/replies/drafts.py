"""Telling a thought from an answer while the reply is still being written."""

from collections.abc import Callable
from typing import Literal

from bethink.core.events import Called, Delta, Ended, Event, Guarded, Question, Replied
from bethink.core.model import Piece
from bethink.models.replies import syntax

_LABEL = 20  # characters that are held back, since they may be the start of a label


class Drafts:
    """Whatever is guessed on the way, the answer's deltas add up to the run's answer at its end."""

    def __init__(self, put: Callable[[Event | Delta], None]) -> None:
        self._put = put
        self._answer = ""
        self._begin()

    def on_delta(self, piece: Piece, text: str) -> None:
        if piece == "start":
            self._withdraw()
            self._begin()
        elif piece == "reasoning":
            self._give("thought", text)
        else:
            self._text += text
            self._release(len(self._text) - _LABEL)

    def see(self, event: Event) -> None:
        match event:
            case Replied(step=True):
                self._release(len(self._text))
                self._begin()
            case Called() | Question() | Guarded(guard="reply"):
                self._withdraw()
            case Ended():
                answer = event.answer or ""
                if not answer.startswith(self._answer):
                    self._withdraw()
                self._give("answer", answer.removeprefix(self._answer))
        self._put(event)

    def _begin(self) -> None:
        self._text, self._at, self._within = "", 0, ""

    def _release(self, sure: int) -> None:
        text = self._text
        if not self._within:
            if sure < 1:
                return
            is_marked = syntax.LABEL.match(text.lstrip()) or text.lstrip().startswith("<")
            self._within = "thought" if is_marked else "answer"
        while self._within == "thought" and (label := syntax.LABEL.search(text, self._at)):
            self._give("thought", text[self._at : label.start()])
            self._at, kind = label.end(), label.lastgroup or ""
            self._within = "thought" if kind == "reasoning" else kind
        if self._within == "thought":
            self._give("thought", text[self._at : max(sure, 0)])
            self._at = max(self._at, sure)
        elif self._within == "answer":
            new = text[self._at :].rstrip()
            self._at += len(new)
            self._give("answer", new if self._answer else new.lstrip())

    def _withdraw(self) -> None:
        if self._answer:
            self._put(Delta("withdrawn", self._answer))
            self._answer = ""

    def _give(self, kind: Literal["thought", "answer"], text: str) -> None:
        if text:
            self._answer += text if kind == "answer" else ""
            self._put(Delta(kind, text))
