"""A `Form` as a GBNF grammar, under which a malformed reply cannot be written."""

import json
import re
from functools import lru_cache

from bethink.core.messages import Json
from bethink.core.model import Form
from bethink.core.tool import Tool
from bethink.models import notation
from bethink.models.local.llama import load_llama

_MAX_THOUGHT = 400  # characters; a small model that runs past this is going in circles

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|\{[\d,]*\}|([A-Za-z0-9-]+)')
_STRING = r'''string ::= "\"" ([^"\\\x00-\x1f] | "\\" ["\\/bfnrt])+ "\""'''


def grammar(form: Form) -> str:
    """One call to a reply: allowed several, a small model fills every place with guesses."""
    calls = [_literal(call) for call in form.calls]
    rules = [_STRING]
    for number, tool in enumerate(form.tools):
        calls.append(f'{_literal(tool.name + "(")} tool{number}-root ")"')
        rules.append(_arguments(tool, f"tool{number}-"))
    answer = " | ".join(map(_literal, form.answers)) or r'[^ \n] ([^\n] | "\n" [^\n])* "\n\n"?'
    endings = [f'"Answer: " ({answer})'] if form.answer else []
    if calls:
        rules.append(rf'action ::= "Action: " ({" | ".join(calls)}) "\n"')
        endings.append("action")
    thought = rf'("Thought: " [^\n]{{1,{_MAX_THOUGHT}}} "\n")'
    opening = {True: thought, None: f"{thought}?", False: ""}[form.thought]
    return "\n".join([f"root ::= {opening} ({' | '.join(endings)})", *rules])


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


@lru_cache(maxsize=1024)
def _arguments(tool: Tool, prefix: str) -> str:
    schema: Json = tool.parameters
    if not tool.properties and schema.get("additionalProperties") in (None, False):
        return f'{prefix}root ::= ""'
    if notation.takes_lone_string(tool):
        [schema] = tool.properties.values()
        if schema.keys() <= {"type", "description", "default"}:
            return f"{prefix}root ::= string"
    try:
        rules: str = load_llama().json_schema_to_grammar(json.dumps(schema))
    except (ValueError, RuntimeError):  # a pattern that GBNF cannot say; validation still sees it
        rules = load_llama().json_schema_to_grammar(json.dumps(_without_patterns(schema)))
    rules = re.sub(r"^space ::=.*", 'space ::= " "?', rules, flags=re.M)  # a call is one line
    return _TOKEN.sub(lambda token: prefix + token[0] if token[1] else token[0], rules)


def _without_patterns(schema: Json) -> Json:
    if isinstance(schema, list):
        return [_without_patterns(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {k: v for k, v in schema.items() if not (k == "pattern" and isinstance(v, str))}
    return {key: _without_patterns(value) for key, value in kept.items()}
