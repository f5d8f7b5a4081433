"""Arithmetic without `eval`: a walk over the few nodes that a sum needs."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from bethink.core.errors import ToolError
from bethink.tools.define import tool

MAX_LENGTH = 1_000
MAX_DIGITS = 1_000

Number = int | float


def _check_digits(digits: float) -> None:
    if digits > MAX_DIGITS:
        raise ToolError(f"The result would have more than {MAX_DIGITS} digits.")


def _power(base: Number, exponent: Number) -> Any:
    if abs(base) > 1:
        _check_digits(exponent * math.log10(abs(base)))
    return base**exponent


def _factorial(n: int) -> int:
    _check_digits(math.lgamma(max(n, 0) + 1) / math.log(10))
    return math.factorial(n)


def _round(number: Number, places: int = 0) -> Number:
    _check_digits(abs(places))
    return round(number, places)


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = "sqrt exp log log2 log10 sin cos tan asin acos atan floor ceil gcd"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "pow": _power,
    "factorial": _factorial,
}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})
_GROUPED = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+(?!\d)")
_LEADING_ZEROS = re.compile(r"(?<![\w.])0+(?=\d)")


@tool(effect="read", bounded=True)
def calculate(expression: str) -> str:
    """Work out an arithmetic expression, such as (17 + 4) * 3."""
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_LENGTH} characters.")
    try:
        value = _evaluate(ast.parse(_normalize(expression), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ToolError("That is not an arithmetic expression, such as (17 + 4) * 3.") from None
    except OverflowError:
        raise ToolError("The result is too large.") from None
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ToolError(f"That cannot be worked out: {error}.") from None
    # Fifteen digits are all that a float holds; printing more shows 0.1 + 0.2 as noise.
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _normalize(expression: str) -> str:
    text = expression.strip().rstrip("= ").translate(_SIGNS)
    # In a call with several arguments a comma separates them, unless other commas have a space.
    if ", " in text or not re.search(r"\b(?:min|max|gcd|pow|round|log)\s*\(", text):
        text = _GROUPED.sub(lambda number: number[0].replace(",", ""), text)
    return _LEADING_ZEROS.sub("", text) if "," not in text else text


def _evaluate(node: ast.AST) -> Number:
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            result: Any = value
        case ast.Name(name) if name in _CONSTANTS:
            result = _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
        case ast.Call(ast.Name(name), args, []) if name in _FUNCTIONS:
            result = _FUNCTIONS[name](*map(_evaluate, args))
        case _:
            raise ToolError(
                f"Cannot work out `{ast.unparse(node)}`. Use numbers, + - * / // % ** and "
                f"{', '.join(_FUNCTIONS)}."
            )
    if isinstance(result, int):
        _check_digits(result.bit_length() * math.log10(2))
        return result
    if isinstance(result, float) and math.isfinite(result):
        return result
    raise ToolError("The result is not a finite real number.")
