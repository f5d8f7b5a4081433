"""Game of 24, from Tree of Thoughts (Yao et al., 2023): combine four numbers to make 24.

In the search, code lists the legal moves, does their arithmetic and recognises 24. Only the model
looks ahead. A move gives a whole number from 0 up, so the few puzzles that need fractions are lost.
"""

import ast
import csv
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import combinations
from pathlib import Path
from typing import Any

from bethink import Example, SetupError, State, TreeOfThoughts, Value
from bethink.benchmarks.files import unique
from bethink.benchmarks.job import Job, Setup, own_tree
from bethink.evals import Case, Suite, read_text

_TASK = "Make 24 from {}, each used once, with + - * / and brackets. Answer with the expression."
_OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_SIGNS = str.maketrans("×·÷−–[]", "**/--()")

# Each has a number above 13, which no puzzle of the benchmark does.
EXAMPLES = tuple(
    Example(_TASK.format(puzzle), (), answer, thought)
    for puzzle, thought, answer in (
        ("2 3 5 17", "2 * 5 = 10, 17 + 10 = 27, 27 - 3 = 24.", "17 + 2 * 5 - 3"),
        ("1 4 9 14", "14 - 9 = 5, 5 + 1 = 6, 6 * 4 = 24.", "(14 - 9 + 1) * 4"),
        ("2 5 10 15", "15 / 5 = 3, 10 - 2 = 8, 3 * 8 = 24.", "15 / 5 * (10 - 2)"),
    )
)
_JUDGE = Value(
    "Can these numbers make 24, each used once, with + - * /? Try a few ways, then end with "
    "sure if one works, impossible if they are far too large or small, and else likely.",
    examples={
        "31 7": "31 - 7 = 24: sure",
        "17 5": "17 + 5 = 22, 17 - 5 = 12, 17 * 5 = 85, 17 / 5 = 3.4: impossible",
        "14 9 5": "14 + 9 + 5 = 28, (14 - 9) * 5 = 25, (9 - 5) + 14 = 18, all near: likely",
        "16 4 2": "16 + 4 + 2 = 22, 16 + 4 * 2 = 24: sure",
        "2 1 1": "2 * (1 + 1) = 4 is the most: impossible",
    },
)


def cases(path: Path) -> list[Case]:
    """From a CSV file with the columns Rank and Puzzles."""
    rows = csv.DictReader(read_text(path).splitlines())
    found = []
    try:
        for row in rows:
            rank, puzzle = ((row.get(name) or "").split() for name in ("Rank", "Puzzles"))
            if len(rank) != 1 or not re.fullmatch(r"\d{1,6}( \d{1,6}){3}", " ".join(puzzle)):
                raise csv.Error("a Rank, and four whole numbers under Puzzles, are needed")
            found.append(Case(_TASK.format(" ".join(puzzle)), " ".join(puzzle), id=rank[0]))
    except csv.Error as error:
        raise SetupError(f"{path}, line {rows.line_num}: {error}") from None
    return unique(found, path, "Rank")


def solved(answer: str, puzzle: str) -> float:
    """By the last expression in the answer that has four numbers, in exact arithmetic."""
    spans = re.findall(r"[\d(][\d +*/()-]*", _without_markup(answer[-2000:]))
    for span in reversed(spans):
        if len(numbers := re.findall(r"\d+", span)) == 4:
            with suppress(SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
                is_24 = _value(ast.parse(span.rstrip(" (+*/-"), mode="eval").body) == 24
                return float(is_24 and sorted(numbers) == sorted(puzzle.split()))
            break
    return 0.0


def _without_markup(text: str) -> str:
    text = re.sub(r"\\(?:left|right|[()\[\]])|\*\*", "", text)
    return re.sub(r"\\times|\\cdot|\bx\b", "*", text).replace("\\div", "/").translate(_SIGNS)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int(number)):
            return Fraction(number)
        case ast.BinOp() if type(node.op) in _OPERATIONS:
            return _OPERATIONS[type(node.op)](_value(node.left), _value(node.right))
    raise ValueError("not arithmetic")


SCORES = {"solved": solved}


def setup(job: Job) -> Setup:
    suite = Suite.scored(job.task, job.select(cases(job.data)), SCORES)
    return job.agent(strategy=own_tree(job, tree()), examples=EXAMPLES), suite


def tree(judge: Value = _JUDGE) -> TreeOfThoughts:
    return TreeOfThoughts(
        steps=["Combine two numbers."] * 3,
        generate=_moves,
        show=lambda state: " ".join(str(number) for number, _ in _remaining(state)),
        answer=_expression,
        judge=[judge, judge, lambda _: 1],
        beam=5,
    )


def _remaining(state: State) -> list[tuple[int, str]]:
    """The largest first, each with the expression that made it."""
    left = [(int(number), number) for number in re.findall(r"\d+", state.task)[1:]]
    for move in state.thoughts:
        one, sign, other, _, result = move.split()
        used = [left.pop([n for n, _ in left].index(int(number)))[1] for number in (one, other)]
        left.append((int(result), f"({used[0]} {sign} {used[1]})"))
    return sorted(left, reverse=True)


def _moves(state: State) -> Iterator[str]:
    for (a, _), (b, _) in combinations(_remaining(state), 2):
        results = {"+": a + b, "-": a - b, "*": a * b} | ({"/": a // b} if b and not a % b else {})
        yield from (f"{a} {sign} {b} = {result}" for sign, result in results.items())


def _expression(state: State) -> str | None:
    [(number, expression), *others] = _remaining(state)
    return expression[1:-1] if number == 24 and not others else None
