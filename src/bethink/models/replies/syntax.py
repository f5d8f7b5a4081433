"""The labels and tags that structure a reply, across model families."""

import re

_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE

# Every repetition is bounded or possessive, so that no input causes backtracking.
_NUMBER = r"(?:\(?\d{1,3}[.)]|step[ ]\d{1,3}[ ]?[:.)-])[ \t]{0,4}"
_PREFIX = rf"(?:[-*+>•][ \t]{{1,4}}|\#{{1,6}}[ \t]{{0,4}})?(?:{_NUMBER})?"
_LINE = rf"^[ \t]*+{_PREFIX}"
_SENTENCE = r"(?<=[.!?。\]}\)][ ])"
_ANSWER = r"final[ _]?answer"
_INPUT = r"(?:action|tool)[ _]?input|arguments|args|parameters|input"


def _label(words: str) -> str:
    """`Action:`, `Action 2:`, `**Action:**`, `**Action**:`, and the bold that runs past it."""
    name, bold = rf"(?:{words})(?:[ ]?\d{{1,4}})?", r"(?:\*\*|__)"
    return rf"(?:{bold}(?:{_NUMBER})?{name}(?:[:：]{bold}|{bold}?[ ]?[:：])|{name}[ ]?[:：])"


_REASONING = r"think|thinking|thought|reasoning|scratchpad|seed:think"
_REASONING_START = rf"""(?<!`)<(?:{_REASONING})> | \[THINK\] | <\|channel>thought | ◁think▷
                      | <\|channel\|>analysis<\|message\|>"""
# A call's argument is matched too, only to be skipped: a tag inside it is part of its text.
REASONING_TAG = re.compile(
    rf"""(?P<opening> {_REASONING_START} ) | (?P<fence> ``` )
       | (?P<closing> </(?:{_REASONING})> | \[/THINK\] )
       | (?P<channel_end> <channel\|> | ◁/think▷ | <\|end\|> )
       | [:=(,\[{{] [ ]?+ (?: "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' )
         (?=[ ]?[,)\]}}\n]|\Z)
       | <(?:parameter[= ]|arg_value>) (?:[^<]|<(?!/?(?:parameter|arg_value)))*+
         (?=</(?:parameter|arg_value)>)""",
    _FLAGS,
)

_LABELS = rf"""
    (?P<answer>      {_LINE}{_label(_ANSWER + "|answer")} | {_SENTENCE}{_label(_ANSWER)}
                   | <\|channel\|>final<\|message\|> | (?<!`)<(?:final_)?answer> )
  | (?P<observation> {_LINE}{_label("observation|tool[ _](?:result|output|response)")}
                   | {_SENTENCE}(?-i:Observation)(?:[ ]\d{{1,4}})?:
                   | (?<!`)<[|｜]?(?:(?:tool|function)[_▁](?:response|result|output)|observation)
                   | \[TOOL_RESULTS\] | <\|im_start\|>(?:user|tool) | <\|start\|>functions\. )
  | (?P<action>      {_LINE}{_label("action|tool(?:[ _]call)?")} )
  | (?P<thought>     {_LINE}{_label("thought")} )
  | (?P<reasoning>   {_REASONING_START} )
"""
LABEL = re.compile(_LABELS, _FLAGS)
MARK = re.compile(
    rf"""{_LABELS}
  | (?P<inline>      {_SENTENCE}{_label("action")} )
  | (?P<tag>         (?<!`)(?: <[|｜]?(?:\w{{1,12}}[|｜:])?(?:tool|function)[_▁]?(?:call|use)
                               (?:s?(?:[_▁]section)?[_▁]begin|s)?[|｜]?>(?<!<tool_call\|>)
                             | <\|python_(?:tag|start)\|> | \[TOOL_CALLS\] | \bto=(?=functions\.)
                             | (?=<function[= ]|<(?:[|｜]?\w{{1,12}}[|｜:])?invoke[ ]) < )
                   | ^```tool_(?:code|call) )
  | (?P<bare>        (?:^|(?<=</think>)|(?<=:[ ](?=\{{)))
                     [ \t]*+(?=[\[{{]|[\w.]{{1,80}}[(\[]) )
""",
    _FLAGS,
)

INPUT_LABEL = re.compile(rf"\s*+{_PREFIX}{_label(_INPUT)}[ \t]*+", _FLAGS)
CONTROL_TOKEN = re.compile(r"<[|｜][\w▁]{1,40}[|｜]>(?:assistant)? | <end_of_turn> | </s>", _FLAGS)

FILLER = re.compile(
    r"""(?: [\s,;] | ```(?:json5?|tool_code|tool_call|python|xml)? | \[(?:TOOL_CALLS|ARGS)\]
          | </(?!think)[^<>\s]{1,40}> | <tool_call\|> | <\|constrain\|>\w{1,8} | json(?=<\|)
          | <\|channel\|>commentary | function(?=<[|｜])
          | <[|｜](?!tool[_▁](?:response|output)|im_start|start|channel|observation)
            [\w▁]{1,40}[|｜]>
        )*+""",
    _FLAGS,
)
"""Meaningless tokens that models put around and between the parts of a call."""

_PARTIAL_STOP = "|".join("Observation"[:length] for length in range(3, 12))
TRAILING_STOP = re.compile(
    rf"(?:\n(?:{_PARTIAL_STOP})(?:[ ]\d+)?|<\|(?:im_end|eo[tm]_id|end|return|endoftext)\|>"
    r"|<end_of_turn>|<｜end▁of▁sentence｜>)\Z"
)
"""What a server leaves behind of a stop string or an end token."""
