"""The built-in examples. What they look up is made up, so that none can leak a fact.

They are few and plain, because a small model reads its own task worse after each one more. Their
first thoughts only say where to begin: it would hold to a wrong plan against the evidence.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from bethink.core.messages import Call
from bethink.core.model import Example, Move
from bethink.core.state import Slot
from bethink.core.tool import Tool

RECALLED: Slot[tuple[Example, ...]] = Slot("recalled examples", ())


def _search(query: str, observation: str, thought: str = "") -> Move:
    return Move(thought, Call("search", {"query": query}), observation)


def _begin(query: str, observation: str) -> Move:
    return _search(query, observation, f"I will look up {query} first.")


def _calculate(thought: str, expression: str, observation: str) -> Move:
    return Move(thought, Call("calculate", {"expression": expression}), observation)


_TWO_HOPS = Example(
    "The man who scored the film Salt Road plays in what Welsh band?",
    (
        _begin("Salt Road", "Salt Road is a 2004 film with music by Huw Parry."),
        _search("Huw Parry", "Huw Parry is a musician from Bangor, the bassist of The Low Tides."),
    ),
    "The Low Tides",
)
RESEARCH = (
    replace(
        _TWO_HOPS,
        moves=(
            _TWO_HOPS.moves[0],
            replace(
                _TWO_HOPS.moves[1],
                thought="Huw Parry scored it, but the question asks for his band. "
                "I will look him up.",
            ),
        ),
        thought="Huw Parry plays in The Low Tides.",
    ),
    Example(
        "Who was born first, Lena Voss or Omar Hale?",
        (
            _begin("Lena Voss", "Lena Voss (born 1961) is a German painter."),
            _search(
                "Omar Hale",
                "Omar Hale (born 1948) is a Canadian poet.",
                "Lena Voss was born in 1961, but I have nothing on Omar Hale. I will look him up.",
            ),
        ),
        "Omar Hale",
        "Omar Hale was born in 1948, which is before 1961.",
    ),
    Example(
        "What year was the owner of Cobalt Mills founded?",
        (
            _begin(
                "Cobalt Mills",
                "Cobalt Mills is a paper maker, opened in 1958 and owned by the Veld Group.",
            ),
            _search(
                "Veld Group",
                "The Veld Group is a Dutch firm, founded in 1921 by Jan Smit.",
                "The Veld Group owns it, but the question asks when that was founded. "
                "I will look it up.",
            ),
        ),
        "1921",
        "The Veld Group was founded in 1921.",
    ),
)
"""For a model with tool calls of its own, which answers too soon unless it says what it knows."""
_EXAMPLES = (
    Example(
        "Are Lena Voss and Omar Hale both painters?",
        (
            _begin("Lena Voss", "Lena Voss is a German painter."),
            _search("Omar Hale", "Omar Hale is a Canadian painter and poet."),
        ),
        "yes",
    ),
    Example(
        "What year was the owner of the Cobalt paper works founded?",
        (
            _begin("paper works", "Nothing matches. Similar titles: Cobalt Mills"),
            _search(
                "Cobalt Mills",
                "Cobalt Mills is a paper maker, opened in 1958 and owned by the Veld Group.",
                "That found nothing, so I will try the similar title.",
            ),
            _search("Veld Group", "The Veld Group is a Dutch firm, founded in 1921 by Jan Smit."),
        ),
        "1921",
    ),
    Example(
        "What do 12 crates weigh, at 35 kg each?",
        (_calculate("I need 12 times 35.", "12 * 35", "420"),),
        "420",
    ),
    Example(
        "How many years ago was Carse College opened?",
        (
            _begin("Carse College", "Carse College is a school of art, opened in 1904."),
            Move("", Call("today", {}), "2019-03-04, Monday"),
            _calculate("I need the current year 2019 minus 1904.", "2019 - 1904", "115"),
        ),
        "115",
    ),
    Example(
        "Which architect, who taught at Carse College, designed the Orlen Viaduct?",
        (
            _begin(
                "Orlen Viaduct",
                "The Orlen Viaduct is a railway bridge over the Tarn, designed by Ida Marsh.",
            ),
            _search(
                "Ida Marsh",
                "Ida Louise Marsh (1871–1950) was an English architect. She taught at Carse "
                "College under Paul Renn.",
            ),
        ),
        "Ida Louise Marsh",
    ),
    Example(
        "How many seats do Tarn Hall and the Regent have together?",
        (
            _begin("Tarn Hall", "Tarn Hall was built in 1930. It has 640 seats."),
            _search("Regent", "The Regent is a theatre with 275 seats."),
            _calculate("I need 640 seats plus 275 seats.", "640 + 275", "915"),
        ),
        "915",
    ),
    _TWO_HOPS,
)
_FROM_MEMORY = (
    Example("Is a whale a fish?", (), "no", "A whale breathes air and suckles its young."),
    Example(
        "On which continent is the longest river of Peru?",
        (),
        "South America",
        "The river is in Peru, and Peru is in South America.",
    ),
)
_ANY_TOOL = Example(
    "Where is parcel 5820 now?",
    (Move("I will track it.", Call("track", {"parcel": 5820}), '{"town":"Whitby","late":false}'),),
    "Whitby",
)


@lru_cache(maxsize=64)
def fitting(
    tools: tuple[Tool, ...], thoughts: bool | None, is_constrained: bool
) -> tuple[Example, ...]:
    """Those that call only tools which are on offer."""
    offered = {tool.name: tool.properties.keys() for tool in tools}

    def fits(call: Call) -> bool:
        return call.tool in offered and call.args.keys() <= offered[call.tool]

    examples = [one for one in _EXAMPLES if all(fits(move.call) for move in one.moves)]
    if offered.keys() <= {"calculate", "today"}:
        examples += _FROM_MEMORY
    elif is_constrained and not fits(Call("search", {"query": ""})):
        examples.append(_ANY_TOOL)  # the grammar keeps it from calling the example's tool
    return with_thoughts(examples, thoughts is not False)


def with_thoughts(examples: Sequence[Example], wanted: bool) -> tuple[Example, ...]:
    if wanted:
        return tuple(examples)
    return tuple(
        replace(one, moves=tuple(replace(move, thought="") for move in one.moves), thought="")
        for one in examples
    )
