"""The prompt of one model call."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import htpy as h
from htpy import Node

from bethink import SetupError
from bethink.core.events import Ended, Replied, Started, Steered
from bethink.core.journal import Journal
from bethink.core.messages import Json, Message
from bethink.core.text import ends, shorten
from bethink.report import formatting, page
from bethink.report.queries import Record, load_record
from bethink.runtime import conversation

_MAX_MESSAGES = 60  # unless the whole prompt is asked for
_MAX_TEXT = 100_000  # characters of a message
_ROLES = {"system": "lesson", "assistant": "action", "tool": "seen", "note": "warn", "user": ""}


@dataclass(frozen=True)
class StoredPrompt:
    run: Record
    entry: int
    reply: Replied
    messages: list[Message]

    @property
    def step(self) -> int:
        return self.run.step_of(self.run.entries[self.entry])

    @property
    def title(self) -> str:
        return f"The prompt of step {self.step}" if self.reply.step else "The prompt of a side call"

    @property
    def model(self) -> Started | Steered:
        earlier = (entry.event for entry in reversed(self.run.entries[: self.entry]))
        return next(event for event in earlier if isinstance(event, Started | Steered))

    @property
    def end(self) -> Ended | None:
        """The run's tools and the schema of its answer are recorded when it next stops."""
        later = (entry.event for entry in self.run.entries[self.entry :])
        return next((event for event in later if isinstance(event, Ended)), None)

    @property
    def tools(self) -> Sequence[Json]:
        return self.end.tools if self.end and (self.reply.step or self.reply.native) else ()


async def load(journal: Journal, id: str, entry: int) -> StoredPrompt:
    run = await load_record(journal, id)
    entries = run.entries
    if not (0 < entry < len(entries) and isinstance(reply := entries[entry].event, Replied)):
        raise SetupError("the run has no such model call")
    before = await conversation.load(journal, id, entries[0])
    log = await conversation.open_log(journal, entries[: entry + 1], before)
    messages = list(log.history(reply.prompt))
    if reply.added and (added := log.message(reply.added).text):
        given = messages.pop(0).text if messages[0].role == "system" else ""
        messages.insert(0, Message("system", given + added))
    return StoredPrompt(run, entry, reply, messages)


def render(found: StoredPrompt, *, is_whole: bool) -> Node:
    reply, messages, query = found.reply, found.messages, {"id": found.run.id, "entry": found.entry}
    back = f"{page.url('/run', id=found.run.id, around=found.step)}#step-{found.step}"
    omitted = 0 if is_whole else max(len(messages) - _MAX_MESSAGES, 0)
    whole = h.a(href=page.url("/prompt", **query, whole=1))[f"Show {omitted:,} more messages"]
    return [
        h.p(".about")[
            h.a(href=back)[f"← {found.run.id}"],
            reply.step and h.span[reply.model or found.model.model],
            h.span[formatting.tokens(reply.usage)],
            h.a(href=page.url("/prompt.json", **query))["As JSON"],
            _neighbours(found),
        ],
        h.h1[found.title],
        page.card(
            "Messages",
            h.div(".rows.messages")[
                map(_message, messages[:1]),
                omitted > 0 and page.row("", whole),
                map(_message, messages[1 + omitted :]),
            ],
            note=f"{len(messages):,}, after the guards and any compaction",
            id="messages",
        ),
        page.card("How they were sent", h.ul[(h.li[one] for one in _notes(found))], id="sent"),
        _tools(found),
        page.card("Reply", h.div(".rows.messages")[map(_message, reply.replies)], id="reply"),
    ]


def given_history(messages: Sequence[Message]) -> Node:
    """Those that a run was given before its task."""
    omitted = max(len(messages) - _MAX_MESSAGES, 0)
    return (
        bool(messages)
        and h.details(".steps")[
            h.summary[f"{page.count(len(messages), 'message')} before this task"],
            omitted > 0
            and h.p(".quiet")[f"The first {omitted:,} are shown only in a step's prompt."],
            h.div(".rows.messages")[map(_message, messages[omitted:])],
        ]
    )


def _neighbours(found: StoredPrompt) -> Iterator[Node]:
    calls = [n for n, entry in enumerate(found.run.entries) if isinstance(entry.event, Replied)]
    place = calls.index(found.entry)
    for name, at in (("Previous call", place - 1), ("Next call", place + 1)):
        if 0 <= at < len(calls):
            yield h.a(href=page.url("/prompt", id=found.run.id, entry=calls[at]))[name]


def _message(message: Message) -> Node:
    calls = (f"{call.name}({ends(call.arguments, _MAX_TEXT)})" for call in message.calls)
    body = [
        message.reasoning and h.pre(".quiet")[ends(message.reasoning, _MAX_TEXT)],
        message.text and h.pre[ends(message.text, _MAX_TEXT)],
        (h.pre(".mono")[call] for call in calls),
        page.attachments(message),
    ]
    label = h.span(".stop", tabindex="-1")[message.role.capitalize()]
    return h.div(class_=f"row {_ROLES[message.role]}")[label, h.div[body]]


def _notes(found: StoredPrompt) -> Iterator[str]:
    if found.reply.added is None:
        yield "What was added to the system message was not recorded for this run."
    if found.reply.native:
        yield "Notes were sent as user messages, and the tools as the provider's native tools."
    else:
        yield "Notes were sent as user messages, and so were results, after “Observation:”."
        yield "Consecutive user messages were joined."
    if found.reply.step and found.model.model_info.needs_guidance:
        yield "This small model was also shown worked examples, which are not recorded."


def _tools(found: StoredPrompt) -> Node:
    if not found.end:
        return page.card("Tools", h.p(".quiet")["They are recorded when the run stops."])

    def tool(definition: Json) -> Node:
        function = definition.get("function", definition)
        about = shorten(function.get("description", ""), 110)
        text = json.dumps(function, ensure_ascii=False, indent=2)
        return h.details(".inset")[
            h.summary[h.code[function["name"]], " ", page.muted(about)], h.pre(".code")[text]
        ]

    note = "the run's, when it next stopped; tool search or a guard may have offered fewer"
    return bool(found.tools) and page.card("Tools", map(tool, found.tools), note=note, id="tools")
