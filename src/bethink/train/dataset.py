"""Tokenizing conversations, marking the target tokens, and packing them into batches."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from bethink import SetupError, Tool
from bethink.adapters.small import as_taught
from bethink.core.messages import Call, History, Message, digest, encodable
from bethink.core.model import ModelInfo, Request
from bethink.core.text import shared_start, shorten
from bethink.evals import read_records
from bethink.models import notation
from bethink.models.local.grammar import MAX_THOUGHT
from bethink.models.local.model import WINDOW, defused
from bethink.train import chat
from bethink.train.conversations import Conversation, Exchange, ToolCache

_PACK_TOKENS = (
    384  # tokens in a step, unless one example has more; a longer pack is slower to attend over
)

Span = tuple[int, int]


@dataclass(frozen=True)
class Sample:
    tokens: list[int]
    replies: list[Span]
    """The spans of the target tokens."""


@dataclass(frozen=True)
class Pack:
    """Samples concatenated after one copy of their shared prefix."""

    tokens: list[int]
    positions: list[int]
    sample_ids: list[int]
    """For each token, the number of its sample, or 0 in the shared prefix."""
    replies: list[Span]


def read(files: Sequence[Path]) -> list[Conversation]:
    tool_cache, found = ToolCache(), []
    for file in files:
        for number, record in enumerate(read_records(file, objects=False), 1):
            try:
                found.append(chat.read(record, tool_cache).up_to_last_target())
            except (ValueError, SetupError) as error:
                raise SetupError(f"{file}: example {number}: {error}") from None
            if not found[-1].parts:
                raise SetupError(f"{file}: example {number} has no reply to learn")
    return found


def room(conversations: Sequence[Conversation]) -> int:
    """The observation length to use at inference: the longest in the training data, clamped."""
    parts = (part for one in conversations for part in one.parts if isinstance(part, Exchange))
    longest = max((len(text) for part in parts for text in part.observations), default=0)
    return min(max(longest, ModelInfo(grammar=True).room), WINDOW // 2)


def split(
    conversations: Sequence[Conversation], share: float
) -> tuple[list[Conversation], list[Conversation]]:
    """Training and held-out sets. All the runs of one task are in the same set."""
    keys = [digest(one.tasks) for one in conversations]
    tasks = sorted(set(keys))
    held = set(tasks[: min(round(len(tasks) * share), len(tasks) - 1)])
    pairs = list(zip(conversations, keys, strict=True))
    return [one for one, key in pairs if key not in held], [one for one, k in pairs if k in held]


def text_of(conversation: Conversation) -> tuple[str, list[Span]]:
    """The text as the embedded model is prompted with it, and the spans of the target replies."""
    lines = list(_lines(conversation))
    history = History().add(*(message for message, _ in lines))
    messages = as_taught(Request(history, conversation.tools)).messages
    taught = [False] * (len(messages) - len(lines)) + [is_taught for _, is_taught in lines]
    text, spans = "", []
    for message, is_taught in zip(messages, taught, strict=True):
        start, text = len(text), text + notation.transcript([defused(message)])
        spans += [(start, len(text))] if is_taught else []
    if conversation.last.answer:
        text, spans[-1] = text + "\n", (spans[-1][0], len(text) + 1)  # an empty line ends it
    return encodable(text), spans


def _lines(conversation: Conversation) -> Iterator[tuple[Message, bool]]:
    """What the grammar allows: one call to a reply, a line of thought, and no empty line."""
    for part in conversation.parts:
        if isinstance(part, Message):
            yield part, False
            continue
        thought = shorten(part.thought, MAX_THOUGHT)
        if part.answer is not None:
            answer = re.sub(r"\n\s*\n", "\n", part.answer.strip())
            yield Message("assistant", chat.format_reply(thought, "Answer", answer)), part.taught
        for call, seen in zip_longest(part.calls, part.observations):
            action = notation.write_call(
                _ordered_args(call, conversation.tools), conversation.tools
            )
            yield Message("assistant", chat.format_reply(thought, "Action", action)), part.taught
            if seen is None:
                break
            thought = ""
            yield Message("tool", seen), False


def _ordered_args(call: Call, tools: Sequence[Tool]) -> Call:
    """The grammar takes the required arguments first, and each in the schema's order."""
    for tool in (tool for tool in tools if tool.name == call.tool):
        required = tool.parameters.get("required", ())
        names = [*sorted(tool.properties, key=lambda name: name not in required), *call.args]
        return replace(call, args={name: call.args[name] for name in names if name in call.args})
    return call


def samples(conversations: Sequence[Conversation], tokenizer: Any) -> list[Sample]:
    """Truncated to the context window. One with no whole reply in the window is dropped."""
    found = []
    for text, spans in map(text_of, conversations):
        encoded = tokenizer.encode(text[: 8 * WINDOW], add_special_tokens=False)
        indices = ((encoded.char_to_token(a), encoded.char_to_token(b - 1)) for a, b in spans)
        if replies := [(first, last + 1) for first, last in indices if last and last < WINDOW]:
            found.append(Sample(encoded.ids[: replies[-1][1]], replies))
    return found


def packs(given: Sequence[Sample], seed: int) -> list[Pack]:
    """Shuffled. Prompt tokens dominate the cost, so a pack holds its system prompt once."""
    groups: list[list[Sample]] = []
    shared, total = list[int](), 0
    for sample in random.Random(seed).sample(given, len(given)):
        start = sample.tokens[: sample.replies[0][0] - 1]
        shared, total = start[: shared_start(shared, start)], total + len(sample.tokens)
        if not groups or total - len(shared) * len(groups[-1]) > _PACK_TOKENS:
            groups.append([])
            shared, total = start, len(sample.tokens)
        groups[-1].append(sample)
    return list(map(_packed, groups))


def _packed(group: Sequence[Sample]) -> Pack:
    shared = shared_start(*(one.tokens[: one.replies[0][0] - 1] for one in group))
    pack = Pack(group[0].tokens[:shared], [*range(shared)], [0] * shared, [])
    for number, sample in enumerate(group, 1):
        shift = len(pack.tokens) - shared
        pack.replies.extend((start + shift, end + shift) for start, end in sample.replies)
        pack.tokens.extend(sample.tokens[shared:])
        pack.positions.extend(range(shared, len(sample.tokens)))
        pack.sample_ids.extend([number] * (len(sample.tokens) - shared))
    return pack
