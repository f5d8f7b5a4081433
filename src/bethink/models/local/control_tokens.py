"""Keeping text as text: llama.cpp would take `<|im_end|>` in a document for the end of a turn."""

import re

THINK, END_THINK = "<think>", "</think>"

_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")
_TAG = re.compile(r"<(?=/?(?:tool_call|tool_response|think)>)")


def escape(text: str) -> str:
    return _CONTROL_TOKEN.sub(r"\g<0> ", text)


def escape_markup(text: str) -> str:
    """Also the tags that a model with tool calls of its own was trained on."""
    return _TAG.sub("< ", escape(text))
