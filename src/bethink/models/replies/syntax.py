"""The marks that give a reply its structure, across the families of models."""

import re

_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE

# Every repetition is bounded or possessive, so that no input makes a search go back over itself.
_LINE = r"^[ \t]*+(?:(?:[-*+>•]|\#{1,6}|\d{1,3}[.)])[ \t]{1,4})?"
_SENTENCE = r"(?<=[.!?。\]}\)][ ])"
_ANSWER = r"final[ _]?answer"
_INPUT = r"(?:action|tool)[ _]?input|arguments|args|parameters|input"


def _label(words: str) -> str:
    """`Action:`, `Action 2:`, `**Action:**`, `**Action**:`, and the bold that runs past it."""
    name = rf"(?:{words})(?:[ ]?\d{{1,4}})?"
    return rf"(?:(?:\*\*|__){name}(?:[:：](?:\*\*|__)|(?:\*\*|__)?[ ]?[:：])|{name}[ ]?[:：])"


_REASONING = r"think|thinking|thought|reasoning|scratchpad|seed:think"
REASONING_END = re.compile(
    rf"</(?:{_REASONING})> | \[/THINK\] | <channel\|> | ◁/think▷ | <\|end\|>", _FLAGS
)
# A quoted argument is matched too, only to be stepped over: a tag inside it is its text.
ORPHANED_END = re.compile(
    rf"""(?P<end> </(?:{_REASONING})> | \[/THINK\] )
       | [:=(,\[{{] [ ]?+ (?: "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' )
         (?=[ ]?[,)\]}}\n]|\Z)""",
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
  | (?P<reasoning>   (?<!`)<(?:{_REASONING})> | \[THINK\] | <\|channel>thought | ◁think▷
                   | <\|channel\|>analysis<\|message\|> )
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

INPUT_LABEL = re.compile(rf"\s*+(?:[-*+>•][ ])?{_label(_INPUT)}[ \t]*+", _FLAGS)
CONTROL_TOKEN = re.compile(r"<[|｜][\w▁]{1,40}[|｜]>(?:assistant)? | <end_of_turn> | </s>", _FLAGS)

PACKING = re.compile(
    r"""(?: [\s,;] | ```(?:json5?|tool_code|tool_call|python|xml)? | \[(?:TOOL_CALLS|ARGS)\]
          | </(?!think)[^<>\s]{1,40}> | <tool_call\|> | <\|constrain\|>\w{1,8} | json(?=<\|)
          | <\|channel\|>commentary | function(?=<[|｜])
          | <[|｜](?!tool[_▁](?:response|output)|im_start|start|channel|observation)
            [\w▁]{1,40}[|｜]>
        )*+""",
    _FLAGS,
)
"""What families put around and between the parts of a call. None of it means anything."""

_STOP_RESIDUE = "|".join("Observation"[:length] for length in range(3, 12))
ENDING = re.compile(
    rf"(?:\n(?:{_STOP_RESIDUE})(?:[ ]\d+)?|<\|(?:im_end|eo[tm]_id|end|return|endoftext)\|>"
    r"|<end_of_turn>|<｜end▁of▁sentence｜>)\Z"
)
"""What a server leaves behind of a stop string or an end token."""
