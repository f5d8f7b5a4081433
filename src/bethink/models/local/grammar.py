"""GBNF grammars, under which a malformed reply cannot be written.

The grammar holds a schema's shape, types and choices. Ranges and patterns are left to validation.
llama.cpp has a converter of its own, but some builds of it write another dialect.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache

from bethink.core.messages import Json
from bethink.core.model import ReplyConstraint, TextFormat
from bethink.core.tool import Tool, referred_to
from bethink.models import notation
from bethink.models.local.call_format import CallFormat

MAX_THOUGHT = 400  # characters; past this, a small model is repeating itself
_THOUGHT = rf'([^<{{\n] [^\n]{{0,{MAX_THOUGHT}}} "\n"+)'
_COMPOSITE = {"$ref", "anyOf", "oneOf", "allOf"}

_JSON = r"""
letter ::= [^"\\\x00-\x1f] | "\\" ["\\/bfnrt]
words ::= "\"" letter+ "\""
string ::= "\"" letter* "\""
date ::= "\"" [0-9]{4} "-" [01] [0-9] "-" [0-3] [0-9] "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,17})
number ::= integer ("." [0-9]{1,15})?
boolean ::= "true" | "false"
null ::= "null"
any ::= string | number | boolean | null | "[" (any (", " any)*)? "]" | object
object ::= "{" (string ": " any (", " string ": " any)*)? "}"
"""
# A model that was trained on JSON also writes exponents and \u escapes.
_FULL_JSON = _JSON.replace("bfnrt]", r'bfnrt] | "\\u" [0-9a-fA-F]{4}').replace(
    "{1,15})?", "{1,30})? ([eE] [-+]? [0-9]{1,3})?"
)
# Only definitions: a small model would copy out the task in a docstring, and its tests at the end.
_CODE = r"""
root ::= "```" [a-z]+ "\n" (start [^\n]* "\n" | " "* "\n")+ "```"
start ::= " "+ [^ \t\n"'#/`] | "}" | "@" | word " "
word ::= "def" | "class" | "import" | "from" | "async" | "fn" | "pub" | "use" | "struct" | "impl"
"""


def grammar(constraint: ReplyConstraint) -> str:
    """One call to a reply: allowed several, a small model fills them all with guesses."""
    calls = [_literal(call) for call in constraint.calls]
    rules = [_JSON]
    for number, tool in enumerate(constraint.tools):
        calls.append(f'{_literal(tool.name + "(")} tool{number} ")"')
        rules.append(_arguments(tool, f"tool{number}"))
    answer = (
        " | ".join(map(_literal, constraint.answers)) or r'[^ \n] ([^\n] | "\n" [^\n])* "\n\n"?'
    )
    if constraint.schema:
        typed = _Rules("answer", constraint.schema)
        answer = rf'{typed.value(constraint.schema)} "\n\n"?'
        rules += (f"{name} ::= {body}" for name, body in typed.bodies.items())
    endings = [f'"Answer: " ({answer})'] if constraint.answer else []
    if calls:
        endings.append(rf'"Action: " ({" | ".join(calls)}) "\n"')
    thought = rf'("Thought: " [^\n]{{1,{MAX_THOUGHT}}} "\n")'
    opening = {True: thought, None: f"{thought}?", False: ""}[constraint.thought]
    return "\n".join([f"root ::= {opening} ({' | '.join(endings)})", *rules])


@lru_cache(maxsize=64)
def _call_rules(call_format: CallFormat, tools: tuple[Tool, ...]) -> str:
    rules, named = _Rules("call", None), []
    for tool in tools:
        rules.root, rules.referred = tool.parameters, {}
        is_empty = not (tool.properties or tool.parameters.keys() & _COMPOSITE)
        is_closed = not tool.parameters.get("additionalProperties")
        arguments = '"{}"' if is_empty and is_closed else rules.value(tool.parameters)
        named.append(f"{_literal(json.dumps(tool.wire_name) + call_format.middle)} {arguments}")
    tagged, untagged = (
        _either([*map(_literal, openings)])
        for openings in (call_format.openings, call_format.untagged_openings)
    )
    rules.bodies["call"] = f'{tagged} named {_literal(call_format.ending)} | {untagged} named "}}"'
    rules.bodies["named"] = _either(named)
    return "\n".join(f"{name} ::= {body}" for name, body in rules.bodies.items())


def native_grammar(
    call_format: CallFormat, tools: tuple[Tool, ...], schema: Json = None, *, thought: bool = False
) -> str:
    """Any number of calls, or an answer. A line of text that starts as a call must be a valid one.

    Text may go on after such a call, so that one which is only quoted can be told apart. With
    `thought`, a line of text comes before an answer in JSON, and may come before calls.
    """
    rules, triggers = _Rules("answer", schema), call_format.triggers(tools)
    # A reply that starts as a Python dict would be a call that cannot be read.
    first, later = _line_without((*triggers, "{'"), also=" \n"), _line_without(triggers)
    answer = rules.value(schema) if schema else r'first ("\n" (calls rest | later)?)*'
    if schema and thought:
        answer = rf'{_THOUGHT} (calls | "Answer: " {answer})'
    return "\n".join(
        [
            rf"root ::= [ \n]{{0,2}} (calls [ \n]{{0,2}} | {answer})",
            r"calls ::= call ([; \n]{1,2} call)*",
            f"first ::= {first}",
            f"later ::= {later}",
            r"rest ::= [^\n]*",
            _call_rules(call_format, tools),
            *(f"{name} ::= {body}" for name, body in rules.bodies.items()),
            _FULL_JSON,
        ]
    )


def call_grammar(call_format: CallFormat, tools: tuple[Tool, ...], *, thought: bool = False) -> str:
    """One call and nothing else. With `thought`, a line of text may come first."""
    opening = f"{_THOUGHT}?" * thought
    return "\n".join([f"root ::= {opening} call", _call_rules(call_format, tools), _FULL_JSON])


def json_grammar(schema: Json) -> str:
    rules = _Rules("answer", schema)
    root = f"root ::= {rules.value(schema)}"
    return "\n".join([root, *(f"{n} ::= {body}" for n, body in rules.bodies.items()), _FULL_JSON])


def _line_without(prefixes: Collection[str], also: str = "\n") -> str:
    """A line that is not empty, and starts with none of the prefixes or the characters `also`."""
    # It uses no `?` or `*`, since llama.cpp limits the size of what they apply to.
    starts = sorted({prefix[0] for prefix in prefixes})
    banned = "".join(f"\\U{ord(letter):08x}" for letter in (*starts, *also))
    choices = [f"[^{banned}] rest"]
    for letter in starts:
        rests = [prefix[1:] for prefix in prefixes if prefix[0] == letter]
        if all(rests):
            choices.append(f'{_literal(letter)} ({_line_without(rests)} | "")')
    return _either(choices)


def plain_grammar(text_format: TextFormat) -> str:
    """Empty for a reply that may be any text."""
    if text_format.labels:
        return f"root ::= {' | '.join(map(_literal, text_format.labels))}"
    if text_format.code:
        return _CODE
    rest = ""
    for number in range(text_format.items, 0, -1):
        start = _literal(f"{number}. {text_format.opening}")
        rest = f"{start} line" + (rest and rf' ("\n" {rest})?')
    sentence = f"{_literal(text_format.opening)} line [.!?]" if text_format.brief else ""
    # The line has a rule of its own, since llama.cpp limits the repetitions in any one.
    line = rf"line ::= [^\n]{{1,{MAX_THOUGHT}}}"
    return f"root ::= {body}\n{line}" if (body := rest or sentence) else ""


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _either(choices: list[str]) -> str:
    return f"({' | '.join(choices)})"


@lru_cache(maxsize=1024)
def _arguments(tool: Tool, name: str) -> str:
    rules = _Rules(name, tool.parameters)
    if notation.takes_lone_string(tool):
        body = rules.value(*tool.properties.values())
        body = "words" if body == "string" else body
    elif tool.properties or tool.parameters.get("additionalProperties"):
        body = rules.value(tool.parameters)
    else:
        body = '""'
    return "\n".join([f"{name} ::= {body}", *(f"{n} ::= {b}" for n, b in rules.bodies.items())])


@dataclass
class _Rules:
    """The grammar rules for one schema."""

    prefix: str
    root: Json
    bodies: dict[str, str] = field(default_factory=dict)
    referred: dict[str, str] = field(default_factory=dict)

    def value(self, schema: Json) -> str:
        match schema:
            case {"$ref": str(reference)}:
                return self._referred(reference)
            case {"const": only}:
                return _literal(json.dumps(only, ensure_ascii=False))
            case {"enum": [_, *_] as choices}:
                return _either([self.value({"const": choice}) for choice in choices])
            case {"properties": dict(members)} if members:
                return self._object(members, schema.get("required", ()))
            case {"anyOf": choices} | {"oneOf": choices} | {"allOf": [_] as choices}:
                return _either([self.value(choice) for choice in choices])
            case {"type": list(kinds)}:
                return _either([self.value({**schema, "type": kind}) for kind in kinds])
            case {"prefixItems": list(items)}:
                return self._rule('"[" ' + ' ", " '.join(map(self.value, items)) + ' "]"')
            case {"type": "array"}:
                item = self.value(schema.get("items"))
                return self._rule(f'"[" ({item} (", " {item})*)? "]"')
            case {"type": "string", "format": "date"}:
                return "date"
            case {"type": str(kind)}:
                return kind
        return "any"

    def _object(self, members: dict[str, Json], required: list[str]) -> str:
        """The required members, and then any of the others, each in the schema's order."""
        pairs = {
            key: f"{_literal(_literal(key) + ': ')} {self.value(schema)}"
            for key, schema in members.items()
        }
        needed = ' ", " '.join(pair for key, pair in pairs.items() if key in required)
        more, openings = "", []
        for pair in reversed([pair for key, pair in pairs.items() if key not in required]):
            openings.append(f"{pair} {more}")
            more = self._rule(f'(", " {pair})? {more}')
        inside = f"{needed} {more}" if needed else f"{_either(openings)}?"
        return self._rule(f'"{{" {inside} "}}"')

    def _referred(self, name: str) -> str:
        if name not in self.referred:  # named before it is written, since it may refer to itself
            self.referred[name] = self._rule("")
            self.bodies[self.referred[name]] = self.value(referred_to(name, self.root))
        return self.referred[name]

    def _rule(self, body: str) -> str:
        name = f"{self.prefix}-{len(self.bodies)}"
        self.bodies[name] = body
        return name
