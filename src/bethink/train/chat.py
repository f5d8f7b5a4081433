"""Writing and reading conversations as chat JSON, in OpenAI's and TRL's dialects."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Literal

from bethink.core.messages import Call, Json, Message, encodable
from bethink.train.conversations import Conversation, Exchange, Part, ToolCache

Dialect = Literal["openai", "trl"]

_NOTE_NAME = "bethink"  # marks a note, which has the user's role
_LABELLED = re.compile(r"(?:Thought: (.*?)\n)?Answer: (.+)", re.S)


def example(conversation: Conversation, dialect: Dialect) -> dict[str, Json]:
    return {"messages": _messages(conversation.parts, dialect), **_tools(conversation)}


def pair(chosen: Conversation, rejected: Exchange, dialect: Dialect) -> dict[str, Json]:
    """The last reply of `chosen` is the one that is preferred."""
    prompt, better = chosen.parts[:-1], chosen.parts[-1]
    sides = [_messages([*prompt, last], dialect) for last in (better, rejected)]
    for message in (message for side in sides for message in side):
        message.pop("weight", None)
    (*before, good), bad = sides[0], sides[1][-1]
    if dialect == "trl":
        return {"prompt": before, "chosen": [good], "rejected": [bad], **_tools(chosen)}
    given = {"messages": before, **_tools(chosen)}
    return {"input": given, "preferred_output": [good], "non_preferred_output": [bad]}


def _tools(conversation: Conversation) -> dict[str, Json]:
    functions = (tool.definition | {"name": tool.wire_name} for tool in conversation.tools)
    tools = [{"type": "function", "function": function} for function in functions]
    return {"tools": tools} if tools else {}


def _messages(parts: Sequence[Part], dialect: Dialect) -> list[Json]:
    ids = (f"call{number:05}" for number in count(1))  # Mistral's templates want nine characters
    messages: list[Json] = []
    for part in parts:
        if isinstance(part, Exchange):
            messages += _exchange(part, ids, dialect)
        elif part.role == "note":
            messages.append({"role": "user", "name": _NOTE_NAME, "content": part.text})
        else:
            messages.append({"role": part.role, "content": part.text})
    return messages


def _exchange(part: Exchange, ids: Iterator[str], dialect: Dialect) -> Iterator[Json]:
    reply: dict[str, Json] = {"role": "assistant", **({} if part.taught else {"weight": 0})}
    if not part.calls:
        yield reply | {
            "content": format_reply(part.thought, "Answer", part.answer or "", bare=True)
        }
        return
    calls = [{"id": next(ids), "type": "function", **_function(c, dialect)} for c in part.calls]
    yield reply | {"content": part.thought, "tool_calls": calls}
    for call, text in zip(calls, part.observations, strict=False):
        yield {"role": "tool", "tool_call_id": call["id"], "content": text}


def _function(call: Call, dialect: Dialect) -> dict[str, Json]:
    arguments = call.args if dialect == "trl" else json.dumps(call.args, ensure_ascii=False)
    return {"function": {"name": call.tool.replace(".", "_"), "arguments": arguments}}


def format_reply(thought: str, label: str, text: str, *, bare: bool = False) -> str:
    """With `bare`, a reply that has no thought needs no label."""
    if not thought:
        return text if bare else f"{label}: {text}"
    return f"Thought: {thought}\n{label}: {text}"


def read(record: Json, tool_cache: ToolCache) -> Conversation:
    """From either dialect. Raises ValueError for anything else."""
    match record:
        case {"chosen": _} | {"preferred_output": _} | {"label": False}:
            raise ValueError("it is a preference pair or a rejected reply, for other trainers")
        case {"messages": list(messages)} if isinstance(record.get("tools") or [], list):
            given = record.get("system")
            parts: list[Part] = [Message("system", _text({"content": given}))] if given else []
            for number, message in enumerate(messages, 1):
                try:
                    _add(parts, message)
                except ValueError as error:
                    raise ValueError(f"message {number} {error}") from None
            return Conversation(
                tuple(parts), tool_cache.of(list(map(_tool_definition, record.get("tools") or [])))
            )
    raise ValueError('it needs a list of "messages", and its "tools" must be a list')


def _tool_definition(tool: Json) -> Json:
    match tool:
        case {"function": {"name": str()} as function} | ({"name": str()} as function):
            return {key: value for key, value in function.items() if value is not None}
    raise ValueError("one of its tools has no name")


def _add(parts: list[Part], message: Json) -> None:
    last = parts[-1] if parts else None
    match message:
        case {"role": "system" | "developer"} if not parts:
            parts.append(Message("system", _text(message)))
        case {"role": "user"}:
            is_note = message.get("name") == _NOTE_NAME
            parts.append(Message("note" if is_note else "user", _text(message)))
        case {"role": "assistant"}:
            parts.append(replace(_reply(message), taught=message.get("weight") != 0))
        case {"role": "tool"} if (
            isinstance(last, Exchange) and last.calls[len(last.observations) :]
        ):
            parts[-1] = _with_result(last, message)
        case {"role": "tool"}:
            raise ValueError("is the result of no call")
        case _:
            raise ValueError("is not a user's, an assistant's, a tool's or an opening system one")


def _with_result(reply: Exchange, result: dict[str, Json]) -> Exchange:
    """Results may come in any order, so the calls are reordered to match."""
    done, id = len(reply.observations), result.get("tool_call_id")
    calls = (*reply.calls[:done], *sorted(reply.calls[done:], key=lambda call: call.id != id))
    return replace(reply, calls=calls, observations=(*reply.observations, _text(result)))


def _reply(message: dict[str, Json]) -> Exchange:
    text = _text(message).strip()
    if message.get("function_call"):
        raise ValueError("has a function_call: write it under tool_calls")
    if isinstance(calls := message.get("tool_calls"), list) and calls:
        return Exchange(text, tuple(map(_call, calls)))
    if not text:
        raise ValueError("is an empty reply")
    thought, answer = found.groups("") if (found := _LABELLED.fullmatch(text)) else ("", text)
    return Exchange(thought, answer=answer)


def _call(given: Json) -> Call:
    match given:
        case {"function": {"name": str(name), "arguments": str(text)}}:
            try:
                arguments = json.loads(text or "{}")
            except (ValueError, RecursionError):
                raise ValueError("has a call whose arguments are not JSON") from None
            if isinstance(arguments, dict):
                return Call(name, arguments, given.get("id"))
        case {"function": {"name": str(name), "arguments": dict(arguments)}}:
            return Call(name, arguments, given.get("id"))
    raise ValueError("has a call that is not a function's name and an object of arguments")


def _text(message: dict[str, Json]) -> str:
    match message.get("content") or "":
        case str(text):
            return encodable(text)
        case list(pieces) if all(isinstance(p, dict) and "text" in p for p in pieces):
            return encodable("".join(str(piece["text"] or "") for piece in pieces))
    raise ValueError("holds something other than text")
