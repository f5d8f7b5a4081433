"""A `ReplyConstraint` as a GBNF grammar, under which a malformed reply cannot be written.

The grammar holds a schema's shape, types and choices. Ranges and patterns are left to validation.
llama.cpp has a converter of its own, but some builds of it write another dialect.
"""

import json
from dataclasses import dataclass, field
from functools import lru_cache

from bethink.core.messages import Json
from bethink.core.model import ReplyConstraint, TextFormat
from bethink.core.tool import Tool, referred_to
from bethink.models import notation

MAX_THOUGHT = 400  # characters; past this, a small model is repeating itself
_MAX_SENTENCE = 200

_JSON = r"""
letter ::= [^"\\\x00-\x1f] | "\\" ["\\/bfnrt]
words ::= "\"" letter+ "\""
string ::= "\"" letter* "\""
date ::= "\"" [0-9]{4} "-" [01] [0-9] "-" [0-3] [0-9] "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,17})
number ::= integer ("." [0-9]{1,15})?
boolean ::= "true" | "false"
null ::= "null"
step ::= [^\n;]{1,80}
any ::= string | number | boolean | null | "[" (any (", " any)*)? "]" | object
object ::= "{" (string ": " any (", " string ": " any)*)? "}"
"""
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
    said = 'step ("; " step){1,9}' if constraint.plan else rf"[^\n]{{1,{MAX_THOUGHT}}}"
    thought = rf'("Thought: " {said} "\n")'
    opening = {True: thought, None: f"{thought}?", False: ""}[constraint.thought]
    return "\n".join([f"root ::= {opening} ({' | '.join(endings)})", *rules])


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
    clause = rf'([^\n.] | "." [^ \n]){{1,{_MAX_SENTENCE}}}' if text_format.opening else "line"
    sentence = f"{_literal(text_format.opening)} {clause} [.!?]" if text_format.brief else ""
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
