"""The plain-text form that every format is converted to.

Prose is one paragraph a line. A line that starts with a tab is preformatted: code, or a row of a
Markdown table. It keeps its indentation, and is never split into sentences or joined to another.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

_TABLE_RULE = re.compile(r"\t(\|-)+\|")
_BLOCK_START = re.compile(r"[-*+•#>|]|\d+[.)]\s")
_SENTENCE_END = re.compile(r"[.!?…。！？][\"'”’)\]]*$")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_MAX_ROW = 500  # characters of a row and its header together
_MAX_HEADER_CELL = 200


def paragraphs(text: str) -> str:
    """Joins wrapped lines. Headings and list items stay apart, and indented lines as they are."""
    blocks: list[list[str]] = []
    previous = ""  # the last line, if prose
    for raw in textwrap.dedent(text).split("\n"):
        line = raw.strip()
        is_aligned = raw.startswith(("  ", "\t", "|")) or re.search(r"\t|\S {3,}\S", line)
        # A short line, as in a narrow column, is wrapped only if the next continues its sentence.
        shortest = 15 if line[:1].islower() and not re.match(r"\w+ ?[:=]", line) else 40
        if len(previous) > shortest and line and not _BLOCK_START.match(line):
            blocks[-1].append(line)
        elif is_aligned and len(line) < 120:
            blocks.append([preformatted(raw)])
            line = ""
        else:
            blocks.append([line])
        previous = "" if line.startswith(("#", "|")) else line
    return "\n".join(filter(None, map(" ".join, blocks)))


def preformatted(text: str) -> str:
    return "\n".join(f"\t{line.rstrip()}" for line in text.split("\n") if line.strip())


def table(rows: Iterable[Sequence[str]]) -> str:
    """The first row is the header. A row too wide to show beside it names its own columns."""
    filled = [row for row in rows if any(cell.strip() for cell in row)]
    if max(map(len, filled), default=0) < 2 or max(map(len, filled[0])) > _MAX_HEADER_CELL:
        return "\n".join(cell for row in filled for cell in row)  # it only lays out a page
    header, *body = ([" ".join(cell.split()) for cell in row] for row in filled)
    head, is_open = [_row(header), "\t" + "|-" * len(header) + "|"], True
    lines = [*head]
    for row in body:
        if len(head[0]) + len(line := _row(row)) > _MAX_ROW:
            lines.append(record(zip_longest(header, row, fillvalue="")))
            is_open = False
        else:
            lines += [line] if is_open else [*head, line]
            is_open = True
    return "\n".join(lines)


def record(fields: Iterable[tuple[str, str]]) -> str:
    """Each value beside its name, so an empty one can be left out."""
    named = (f"{name}: {value}" if name else value for name, value in fields if value)
    return " ".join("; ".join(named).split()) + "."


def struck_out(text: str) -> str:
    return re.sub(r"\S(?:.*\S)?", r" ~~\g<0>~~ ", text)


def superscript(text: str) -> str:
    if text.strip() in ("", "st", "nd", "rd", "th", "®", "™"):
        return text
    return f"^{text}" if re.fullmatch(r"\w+\s*|\[.*\]", text) else f"^({text})"


def subscript(text: str) -> str:
    return text.translate(_SUBSCRIPTS) if text.isdecimal() or not text.strip() else f"_{text}"


def link(text: str, target: str) -> str:
    is_shown = target.removeprefix("mailto:") == text.strip()
    if is_shown or not text.strip() or target.startswith(("#", "data:", "javascript:")):
        return text
    return f"[{text.strip()}]({target})" if target else text


def join(lines: Iterable[str]) -> str:
    """For display: sentences run on, and every other line stays a line."""
    parts: list[str] = []
    for line in lines:
        is_prose = not line.startswith("\t")
        if parts and not is_prose:
            parts[-1] = "\n"
        parts += [line.removeprefix("\t"), " " if is_prose and _SENTENCE_END.search(line) else "\n"]
    return "".join(parts[:-1])


def parents(lines: Sequence[str]) -> list[int | None]:
    """The line that each depends on: a row on its header, indented code on what encloses it."""
    found: list[int | None] = []
    enclosing: list[tuple[int, int]] = []  # indentation and position
    rule = None
    for at, line in enumerate(lines):
        if at and _TABLE_RULE.fullmatch(line):
            found[-1], rule = None, at
            found.append(at - 1)
        elif line.startswith("\t|") and rule is not None:
            found.append(rule)
        else:
            depth, rule = len(line) - len(line.lstrip()), None
            while enclosing and enclosing[-1][0] >= depth:
                enclosing.pop()
            found.append(enclosing[-1][1] if enclosing else None)
            enclosing += [(depth, at)] if line.startswith("\t") else []
    return found


def ancestors(parent_of: Sequence[int | None], at: int) -> list[int]:
    chain = [at]
    while (parent := parent_of[chain[-1]]) is not None:
        chain.append(parent)
    return chain[:0:-1]


def standalone(lines: Sequence[str]) -> Iterator[str]:
    """The lines, with each table row as a record that can be read without its header."""
    for line, parent in zip(lines, parents(lines), strict=True):
        if parent and _TABLE_RULE.fullmatch(lines[parent]):
            yield record(zip_longest(cells(lines[parent - 1]), cells(line), fillvalue=""))
        elif not _TABLE_RULE.fullmatch(line):
            yield line


def _row(row: Sequence[str]) -> str:
    return "\t| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"


def cells(row: str) -> list[str]:
    """Of a row of a Markdown table."""
    inner = re.sub(r"^\||(?<!\\)\|$", "", row.strip())
    return [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]
