"""Finding where a reply's reasoning ends, although it may quote its own closing tag."""

import re

from bethink.models.replies import syntax

_CLOSING_TAGS = {
    "[think]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|end|>",
}
_QUOTE_PAIRS = {"``", '""', "''", "“”", "‘’", "()", "[]", "**"}
_CONTINUES_SENTENCE = re.compile(r"[ ][a-z]|[.,;:?!]")
_CLOSES_CODE = re.compile(r"[^`\s]{0,40}`(?!`)")
_CALL_MARKS = ("action", "inline", "tag", "bare")


def is_mentioned(tag: re.Match[str]) -> bool:
    """Whether the tag is in quotes or inline code, or in the middle of a sentence."""
    text, start, end = tag.string, tag.start(), tag.end()
    if text[start - 1 : start] + text[end : end + 1] in _QUOTE_PAIRS:
        return True
    line = text[max(start - 80, 0) : start].rpartition("\n")[2]
    if line.count("`") % 2 and _CLOSES_CODE.match(text, end):
        return True
    is_in_sentence = _follows_word(tag) or f" {tag[0].replace('/', '')}" in line
    return is_in_sentence and _CONTINUES_SENTENCE.match(text, end) is not None


def find_end(text: str, opening: re.Match[str] | None) -> re.Match[str] | None:
    """The tag that closes the reasoning. With no `opening`, the server opened it in the prompt.

    If several could, it is the last, so that a call that was only drafted is never run.
    """
    start = opening.end() if opening else 0
    candidates = _closing_tags(text, start, is_open=opening is not None)
    if opening:
        own = _CLOSING_TAGS.get(opening[0].lower(), opening[0].replace("<", "</")).lower()
        if own in text[start:].lower():
            candidates = [tag for tag in candidates if tag[0].lower() == own]
    end = None
    for tag in candidates:
        # One that ends a line of the answer is part of the answer.
        if end is None or not _follows_word(tag) or _has_call(text, start, tag.start()):
            end = tag
        start = tag.end()
    return end


def _closing_tags(text: str, start: int, *, is_open: bool) -> list[re.Match[str]]:
    """Those that are not quoted, up to the start of the next block of reasoning."""
    tags: list[re.Match[str]] = []
    has_whole_fences, in_fence = text.count("```", start) % 2 == 0, False
    for found in syntax.REASONING_TAG.finditer(text, start):
        if found["fence"]:
            in_fence = has_whole_fences and not in_fence
        elif in_fence or is_mentioned(found):
            continue
        elif found["opening"] and (tags or not is_open):
            break
        elif found["closing"] or (found["channel_end"] and is_open):
            tags.append(found)
    return tags


def _follows_word(tag: re.Match[str]) -> bool:
    before = tag.string[max(tag.start() - 2, 0) : tag.start()]
    return len(before) == 2 and before[1] == " " and before[0] not in " \n.!?。"


def _has_call(text: str, start: int, end: int) -> bool:
    return any(mark.lastgroup in _CALL_MARKS for mark in syntax.MARK.finditer(text, start, end))
