"""Extracting a numbered or bulleted list from a reply."""

import re

Listed = list[tuple[int | None, str]]

_NUMBERED = re.compile(
    r"[#* ]{0,8}(?:(?:step|item) (\d{1,3})\b[ .):–—-]*|(\d{1,3})[.):](?!\d))(.*)", re.I
)
_BULLETED = re.compile(r"()()[-*•] (.*)")
_BOLD = re.compile(r"(?<![\w/*`])\*\*(?=\S)([^*]+)(?<=\S)\*\*(?![\w/*])")


def listed(text: str, wanted: re.Pattern[str] | None = None) -> Listed:
    """Each item on one line, with its number. Prefers the first list that matches `wanted`."""
    lines = [_BOLD.sub(r"\1", line) for line in text.splitlines()]
    lists = _lists(lines, _NUMBERED) or _lists(lines, _BULLETED)
    matching = [one for one in lists if wanted and any(wanted.search(item) for _, item in one)]
    return next(iter(matching or lists), [])


def _lists(lines: list[str], pattern: re.Pattern[str]) -> list[Listed]:
    """Lines between two items belong to the first. Restarted numbering begins a new list."""
    lists: list[Listed] = [[]]
    between: list[str] = []
    margin = None
    for line in lines:
        indent, found = len(line) - len(line.lstrip()), pattern.match(line.strip())
        if not found or (margin is not None and indent > margin + 1):
            between.append(line)
            continue
        number, margin = int(n) if (n := found[1] or found[2]) else None, indent
        last = lists[-1][-1][0] if lists[-1] else None
        is_new = bool(number and last and number <= last and (last > 1 or "".join(between)))
        _extend(lists[-1], _continuation(between) if is_new else between)
        if is_new:
            lists.append([])
        lists[-1].append((number, found[3].strip()))
        between = []
    _extend(lists[-1], _continuation(between))
    return list(filter(None, ([(n, item) for n, item in one if item] for one in lists)))


def _continuation(lines: list[str]) -> list[str]:
    """The lines that continue a last item: up to a blank line, unless they are indented."""
    gaps = (
        n for n, line in enumerate(lines) if n and not lines[n - 1].strip() and line[:1].strip()
    )
    return lines[: next(gaps, None)]


def _extend(items: Listed, lines: list[str]) -> None:
    if items:
        items[-1] = (
            items[-1][0],
            " ".join([items[-1][1], *filter(None, map(str.strip, lines))]).strip(),
        )
