"""The text protocol's notation: how tools, calls and examples are written for a model."""

import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from bethink.core.episode import TOOL
from bethink.core.messages import Call, Json, Message
from bethink.core.model import Example
from bethink.core.text import shorten
from bethink.core.tool import Tool, referred_to

GO_ON = "Go on from that thought, straight to your action or answer."


def takes_lone_string(tool: Tool) -> bool:
    """Such a tool is called as `search("x")`, which costs half the tokens of the object."""
    types = [isinstance(one, dict) and one.get("type") for one in tool.properties.values()]
    return types == ["string"] and not _further_arguments(tool)


def _further_arguments(tool: Tool) -> Json:
    """The schema of a function's `**kwargs`, if it has any."""
    schema = tool.parameters.get("additionalProperties")
    return schema if isinstance(schema, dict) and "description" in schema else None


def write_call(call: Call, tools: Sequence[Tool]) -> str:
    lone = any(tool.name == call.tool and takes_lone_string(tool) for tool in tools)
    given = next(iter(call.args.values())) if lone and call.args else call.args
    return f"{call.tool}({json.dumps(given, ensure_ascii=False) if call.args else ''})"


def describe(tool: Tool) -> str:
    def parameter(name: str, schema: Json) -> str:
        default = f" (default {json.dumps(schema['default'])})" if "default" in schema else ""
        return f"\n    {name}: {schema['description']}{default}" if "description" in schema else ""

    if takes_lone_string(tool) and "enum" not in next(iter(tool.properties.values())):
        arguments = f'"{next(iter(tool.properties))}"'
    else:
        arguments = _type_of(tool.parameters, tool.parameters) if tool.properties else ""
    notes = "".join(parameter(n, s) for n, s in tool.properties.items() if isinstance(s, dict))
    if further := _further_arguments(tool):
        others = f'"any other name": {_type_of(further, tool.parameters)}}}'
        arguments = f"{arguments[:-1]}, {others}" if arguments else f"{{{others}"
        notes += parameter("any other name", further)
    return f"- {tool.name}({arguments}): {tool.description}{notes}"


def _type_of(schema: Json, root: Json, depth: int = 0) -> str:
    """A schema as a TypeScript type, which is shorter and which models do not copy out."""
    if not isinstance(schema, dict) or depth > 8:
        return "any"
    if "$ref" in schema:
        return _type_of(referred_to(schema["$ref"], root), root, depth + 3)
    if "enum" in schema or "const" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema.get("const")]))
    if union := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_type_of(choice, root, depth) for choice in union)
    if schema.get("properties"):
        members = (
            f'"{name}"{"" if name in schema.get("required", ()) else "?"}: '
            + _type_of(member, root, depth + 1)
            for name, member in schema["properties"].items()
        )
        return f"{{{', '.join(members)}}}"
    if schema.get("type") == "array":
        return f"[{_type_of(schema.get('items'), root, depth + 1)}, ...]"
    kind = schema.get("format") or schema.get("type", "any")
    return kind if isinstance(kind, str) else " | ".join(kind)


def rules(tools: Sequence[Tool], thoughts: bool | None) -> str:
    """How to reply in the text protocol."""
    think = {
        True: 'Begin each reply with a "Thought:" line. ',
        None: 'Begin with a "Thought:" line when you need to plan or work something out. ',
        False: "",
    }[thoughts]
    if not tools:
        return f'{think}Give the answer after "Answer:".'
    listing = "\n".join(map(describe, tools))
    return (
        f'Tools:\n{listing}\n\n{think}To use tools, write an "Action:" line for each call, with '
        'JSON in its brackets, and stop: an "Observation:" will follow. When you know the '
        'answer, give it after "Answer:".'
    )


def reminder(task: str) -> str:
    """A small model forgets the question during a long observation."""
    return f"Question: {shorten(task, 500)}"


def acted_out(example: Example, tools: Sequence[Tool], *, remind: bool) -> Iterator[Message]:
    """An example as a sequence of chat messages."""

    def turn(thought: str, line: str) -> Message:
        return Message("assistant", f"Thought: {thought}\n{line}" if thought else line)

    yield Message("user", example.task)
    for move, following in zip_longest(example.moves, example.moves[1:]):
        yield turn(move.thought, f"Action: {write_call(move.call, tools)}")
        yield Message("tool", move.observation)
        if remind and move.call.tool != TOOL and (following is None or following.thought):
            yield Message("note", reminder(example.task))
    yield turn(example.thought, f"Answer: {example.answer}")


def transcript(messages: Sequence[Message]) -> str:
    """A conversation as one text. Each message only appends, so a prompt cache stays valid."""
    labels = {"user": "\nQuestion: ", "tool": "Observation: "}
    return "".join(f"{labels.get(m.role, '')}{m.text}\n" for m in messages)


def table(messages: Sequence[Message]) -> str | None:
    """One line for each example and then the input, in far fewer tokens than a chat."""
    system, *turns = messages
    if len(turns) < 3 or any("\n" in turn.text or len(turn.text) > 200 for turn in turns):
        return None
    rows = (f"\n{m.text}:" if m.role == "user" else f" {m.text}" for m in turns)
    return system.text + "".join(rows)
