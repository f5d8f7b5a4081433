"""The built-in examples. All that they tell of is made up, so none can leak a fact."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from bethink.core.messages import Call
from bethink.core.model import Example, Move
from bethink.core.tool import Tool


def _search(thought: str, query: str, observation: str) -> Move:
    return Move(thought, Call("search", {"query": query}), observation)


def _calculate(thought: str, expression: str, observation: str) -> Move:
    return Move(thought, Call("calculate", {"expression": expression}), observation)


_WITH_TOOLS = (
    Example(
        "In which town was the designer of the Orlen Viaduct born?",
        (
            _search(
                "I need the viaduct's designer, then the birthplace.",
                "Orlen Viaduct",
                "[Orlen Viaduct] The Orlen Viaduct is a railway bridge near Carse, designed by "
                "Ida Marsh.\nSee also: Ida Marsh",
            ),
            _search(
                "",
                "Ida Marsh",
                "[Ida Marsh] Ida Marsh (1871–1950) was an English engineer. Born in Whitby, she "
                "worked in Leeds.",
            ),
        ),
        "Whitby",
    ),
    Example(
        "Which magazine was founded first, Tidewater or Northern Kiln?",
        (
            _search(
                "I need the year of each.",
                "Tidewater",
                "[Tidewater] Tidewater is a sailing magazine founded in 1984.\n"
                "See also: Northern Kiln",
            ),
            _search(
                "", "Northern Kiln", "[Northern Kiln] Northern Kiln is a monthly, begun in 1962."
            ),
        ),
        "Northern Kiln",
        "I found that Tidewater dates from 1984 and Northern Kiln from 1962. The earlier year is 1962.",
    ),
    Example(
        "The singer who wrote the music for Salt Road belongs to what band?",
        (
            _search("I need who wrote the music.", "Salt Road music", "Nothing matches."),
            _search(
                "That found nothing, so I will try other words.",
                "Salt Road film",
                "[Salt Road] Salt Road is a 2004 film by Ana Reyes, with music by Tom Keel.\n"
                "See also: Tom Keel",
            ),
            _search(
                "",
                "Tom Keel",
                "[Tom Keel] Tom Keel is a Welsh musician, the singer of The Low Tides.",
            ),
        ),
        "The Low Tides",
        "I found that Tom Keel wrote the music, and his band is The Low Tides.",
    ),
    Example(
        "Who founded the company that owns Cobalt Mills?",
        (
            _search(
                "I need the owner, then its founder.",
                "Cobalt Mills",
                "[Cobalt Mills] Cobalt Mills is a paper maker owned by the Veld Group.\n"
                "See also: Veld Group",
            ),
            _search(
                "",
                "Veld Group",
                "[Veld Group] The Veld Group is a Dutch firm, founded in 1921 by Jan Pieter Smit "
                "and led by Eva Roos.",
            ),
        ),
        "Jan Pieter Smit",
    ),
    Example(
        "Are Lena Voss and Omar Hale both painters?",
        (
            _search(
                "I need the work of each.",
                "Lena Voss",
                "[Lena Voss] Lena Voss is a German painter.\nSee also: Omar Hale",
            ),
            _search("", "Omar Hale", "[Omar Hale] Omar Hale is a Canadian novelist."),
        ),
        "no",
        "I found that Lena Voss is a painter and Omar Hale is a novelist.",
    ),
)


@lru_cache(maxsize=64)
def fitting(tools: tuple[Tool, ...], thoughts: bool | None) -> tuple[Example, ...]:
    """Those that call only tools which are on offer."""
    offered = {tool.name: tool.properties.keys() for tool in tools}

    def fits(call: Call) -> bool:
        return call.tool in offered and call.args.keys() <= offered[call.tool]

    examples = [one for one in _WITH_TOOLS if all(fits(move.call) for move in one.moves)]
    return with_thoughts(examples, thoughts is not False)


def with_thoughts(examples: Sequence[Example], wanted: bool) -> tuple[Example, ...]:
    if wanted:
        return tuple(examples)
    return tuple(
        replace(one, moves=tuple(replace(move, thought="") for move in one.moves), thought="")
        for one in examples
    )
