"""Fitting into a small space what compaction must not lose: the user's rules, and the effects."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from bethink.core.messages import Json, Message
from bethink.core.state import Receipt
from bethink.core.text import ends, estimate_tokens, shorten

_RECENT = 10  # exchanges that may be kept as they were
_PASTED = 1000  # characters; a longer paragraph is more likely a document than an instruction
_SENTENCE = re.compile(r"[^\n]+?(?:[.!?](?=\s)|[。！？]|$)", re.M)
_RULE = re.compile(
    r"\b(?:never|always|only|must|should|do not|don['’]?t|no longer|from now|going forward|rules?"
    r"|remember|avoid|prefer|unless|every time|whenever|make sure|call me|at most|limit|stop"
    r"|nie|niemals|immer|nur|keine?|jamais|toujours|nunca|siempre|sempre|mai|nooit|altijd"
    r"|никогда|всегда|только|нельзя)\b|不要|必须|永远|总是|禁止|必ず|ないで|절대|항상",
    re.I,
)


def conversation(messages: Sequence[Message], tokens: int, answer_length: int) -> list[Message]:
    """The earlier turns: the latest ones with their answers, and what the user said in the rest."""
    exchanges: list[list[str]] = []
    for message in messages:
        if message.role == "user":
            exchanges.append([message.text, ""])
        elif message.role == "assistant" and exchanges and not message.calls:
            exchanges[-1][1] = ends(message.text, answer_length)
    kept, left = list[list[str]](), tokens
    while exchanges and len(kept) < _RECENT:
        if (cost := sum(map(estimate_tokens, exchanges[-1]))) > left - tokens * 2 // 3:
            break
        kept.insert(0, exchanges.pop())
        left -= cost
    if exchanges:
        said = "\n\n".join(request for request, _ in exchanges)
        kept.insert(0, [_most_binding(said, left), exchanges[-1][1]])
    return [
        message
        for request, answer in kept
        for message in (Message("user", request), Message("assistant", answer or "(no answer)"))
    ]


def _most_binding(text: str, tokens: int) -> str:
    """All of it if it fits. Otherwise sentences that read as rules, then the oldest and newest."""
    if estimate_tokens(text) <= tokens:
        return text
    paragraphs = text.split("\n\n")
    sentences = [(n, one.strip()) for n, p in enumerate(paragraphs) for one in _SENTENCE.findall(p)]

    def priority(place: int) -> tuple[bool, bool, int]:
        paragraph, sentence = sentences[place]
        is_pasted = len(paragraphs[paragraph]) > _PASTED
        return not _RULE.search(sentence), is_pasted, min(place, len(sentences) - 1 - place)

    chosen, seen = [], set()
    for place in sorted(range(len(sentences)), key=priority):
        sentence = sentences[place][1]
        if sentence not in seen and (cost := estimate_tokens(sentence) + 1) <= tokens:
            tokens -= cost
            chosen.append(place)
            seen.add(sentence)
    by_paragraph = groupby((sentences[place] for place in sorted(chosen)), lambda one: one[0])
    kept = "\n\n".join(" ".join(sentence for _, sentence in group) for _, group in by_paragraph)
    return kept or shorten(text, 200)


def effects(receipts: Sequence[Receipt], tokens: int) -> str:
    """Every call, in as much detail as fits. Only if even the arguments do not are some counted."""
    shown = receipts[-max(tokens // 3, 1) :]
    while True:
        older = receipts[: len(receipts) - len(shown)]
        names = ", ".join(sorted({receipt.call.tool for receipt in older}))
        count = [f"({len(older)} earlier calls of {names})"] if older else []
        for value, result in [(200, 200), (80, 60), (80, 0), (40, 0)][3 * bool(older) :]:
            text = "\n".join([*count, *_lines(shown, value, result)])
            if estimate_tokens(text) <= tokens:
                return text
        if len(shown) <= 1:
            return text
        shown = shown[-(len(shown) * 2 // 3) :]


def _lines(receipts: Sequence[Receipt], value: int, result: int) -> Iterator[str]:
    """By tool, with the arguments that all its calls share given once."""

    def written(args: dict[str, Json]) -> str:
        texts = ((name, json.dumps(given, ensure_ascii=False)) for name, given in args.items())
        return ", ".join(f"{name}={ends(text, value)}" for name, text in texts)

    for tool in dict.fromkeys(receipt.call.tool for receipt in receipts):
        own = [receipt for receipt in receipts if receipt.call.tool == tool]
        shared = {
            name: given
            for name, given in own[0].call.args.items()
            if len(own) > 2 and all(one.call.args.get(name) == given for one in own)
        }
        if shared:
            yield f"Each call of {tool} had {written(shared)}."
        for one in own:
            args = {name: given for name, given in one.call.args.items() if name not in shared}
            outcome = f" → {shorten(one.observation.text, result)}" if result else ""
            yield f"{tool}({written(args)}){outcome or ' (failed)' * one.observation.error}"
