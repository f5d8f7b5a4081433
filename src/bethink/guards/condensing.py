"""Fitting into a small space what compaction must not lose: the user's rules, and the effects."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from bethink.core.messages import Json, Message
from bethink.core.state import Receipt
from bethink.core.text import ends, estimate_tokens, shorten

_RECENT = 10  # exchanges that may be kept as they were
_PASTED = 1000  # characters; a longer paragraph is more likely a document than an instruction
_DETAILS = (200, 200), (80, 60), (80, 0), (40, 0)  # characters of each argument, and of the result
_SAMPLE = 40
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
    sentences = [(n, one) for n, paragraph in enumerate(paragraphs) for one in _split(paragraph)]

    def priority(place: int) -> tuple[bool, bool, int]:
        paragraph, sentence = sentences[place]
        is_pasted = len(paragraphs[paragraph]) > _PASTED
        return not sentence.is_rule, is_pasted, min(place, len(sentences) - 1 - place)

    chosen, seen = [], set()
    for place in sorted(range(len(sentences)), key=priority):
        if (sentence := sentences[place][1]) not in seen and sentence.tokens <= tokens:
            tokens -= sentence.tokens
            chosen.append(place)
            seen.add(sentence)
    by_paragraph = groupby((sentences[place] for place in sorted(chosen)), lambda one: one[0])
    kept = "\n\n".join(" ".join(one.text for _, one in group) for _, group in by_paragraph)
    return kept or shorten(text, 200)


class _Sentence(NamedTuple):
    text: str
    tokens: int
    is_rule: bool


def _split(paragraph: str) -> tuple[_Sentence, ...]:
    """Each compaction meets the same paragraphs again."""
    return (_split_cached if len(paragraph) <= _PASTED else _split_cached.__wrapped__)(paragraph)


@lru_cache(maxsize=4096)
def _split_cached(paragraph: str) -> tuple[_Sentence, ...]:
    texts = (text.strip() for text in _SENTENCE.findall(paragraph))
    return tuple(_Sentence(t, estimate_tokens(t) + 1, bool(_RULE.search(t))) for t in texts)


def effects(receipts: Sequence[Receipt], tokens: int) -> str:
    """Every call, in as much detail as fits. Only if even the arguments do not are some counted."""
    sample = receipts[-_SAMPLE:]
    for detail in _DETAILS:
        each = estimate_tokens("\n".join(_lines(sample, *detail))) / len(sample)
        if each * len(receipts) <= 1.2 * tokens:  # or it is not worth writing them all out
            text = "\n".join(_lines(receipts, *detail))
            if estimate_tokens(text) <= tokens:
                return text
    count = min(int(tokens / each), len(receipts))
    while True:
        older, shown = receipts[: len(receipts) - count], receipts[len(receipts) - count :]
        names = ", ".join(sorted({receipt.call.tool for receipt in older}))
        text = "\n".join([f"({len(older)} earlier calls of {names})", *_lines(shown, *detail)])
        if not count or estimate_tokens(text) <= tokens:
            return text
        count = count * 9 // 10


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
