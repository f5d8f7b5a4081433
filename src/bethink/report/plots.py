"""SVG plots, each with a text label for screen readers."""

import math
from collections.abc import Callable, Mapping, Sequence

import htpy as h
from htpy import Node

from bethink.core.text import shorten
from bethink.evals import Estimate

_WIDTH, _HEIGHT = 460, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 440, 14, 186


def bars(
    counts: Mapping[str, int], notes: Mapping[str, str], link: Callable[[str], str] | None = None
) -> Node:
    maximum = max(counts.values(), default=1)

    def row(name: str, count: int) -> Node:
        bar = h.rect(".bad", width=f"{count / maximum:.1%}", height="100%", rx=3)
        return h.li[
            h.a(href=link(name) if link else None)[name],
            h.svg(aria_hidden="true")[bar],
            h.b[f"{count:,}"],
            h.small[shorten(notes[name], 130)],
        ]

    return h.ul(".bars")[(row(name, count) for name, count in counts.items())]


def interval(estimate: Estimate) -> Node:
    low, value, high = (f"{x:.1%}" for x in (estimate.low, estimate.value, estimate.high))
    return h.svg(".interval", aria_hidden="true")[
        h.line(".grid", x1=0, x2="100%", y1=7, y2=7),
        h.line(".whisker", x1=low, x2=high, y1=7, y2=7),
        h.circle(".point", cx=value, cy=7, r=4),
    ]


def over_time(spans: Sequence[tuple[str, Mapping[str, int]]]) -> Node:
    """Each span is a label and its counts of "good", "warn" and "bad" runs."""
    width, marks = (_RIGHT - _LEFT) / len(spans), []
    for number, (name, counts) in enumerate(spans):
        total, reached = sum(counts.values()), 0.0
        title = h.title[f"{name}: {counts.get('good', 0)} of {total} succeeded"]
        for tone in (tone for tone in ("good", "warn", "bad") if counts.get(tone)):
            top = reached + counts[tone] / total
            box = _coords(
                x=_LEFT + number * width + 1,
                y=_y(top),
                width=width - 2,
                height=_y(reached) - _y(top),
            )
            marks.append(h.rect(box, class_=tone)[title])
            reached = top
    ends = [_label(spans[0][0], _LEFT, "start"), _label(spans[-1][0], _RIGHT, "end")]
    return _plot("The share of runs that succeeded, over time", "oldest to newest", marks, ends)


def by_trial(rates: Sequence[Estimate]) -> Node:
    xs = [_x((number + 0.5) / len(rates)) for number in range(len(rates))]
    line = _line([(x, rate.value) for x, rate in zip(xs, rates, strict=True)])
    points = [_point(x, rate, f"{rate.value:.0%}") for x, rate in zip(xs, rates, strict=True)]
    ticks = [_label(str(number), x) for number, x in enumerate(xs, 1)]
    return _plot("The pass rate after each trial", "trials", line, points, ticks)


def against_cost(
    passes: Sequence[float],
    runs: int,
    evals: Sequence[tuple[str, float, Estimate]],
    format_cost: Callable[[float], str],
    unit: str,
) -> Node:
    """`passes` holds the cost of each passing run. The first of `evals` is highlighted."""
    maximum = 4 * _rounded_up(max([*passes, *(cost for _, cost, _ in evals)]) / 3.8 or 1)
    stairs = [(_x(0), 0.0)]
    costs, stride = sorted(passes), max(len(passes) // 200, 1)
    for count in reversed(range(len(costs), 0, -stride)):
        x = _x(costs[count - 1] / maximum)
        stairs += [(x, stairs[-1][1]), (x, count / runs)]
    points = [
        _point(_x(cost / maximum), rate, shorten(name, 18), is_other=number > 0)
        for number, (name, cost, rate) in enumerate(evals)
    ]
    ticks = [_label(format_cost(maximum * part / 4), _x(part / 4)) for part in range(5)]
    line = _line([*stairs, (_x(1), stairs[-1][1])])
    return _plot("The pass rate against cost", f"{unit} a run", line, points[::-1], ticks)


def losses(trained: Sequence[tuple[float, float]], held_out: Sequence[tuple[float, float]]) -> Node:
    """Each point is (step, loss)."""
    last, maximum = (
        trained[-1][0],
        4 * _rounded_up(max(y for _, y in (*trained, *held_out)) / 4 or 1),
    )
    lines = [[(_x(x / last), y / maximum) for x, y in points] for points in (trained, held_out)]
    dots = [h.circle(".point", _coords(cx=x, cy=_y(y), r=4)) for x, y in lines[1]]
    ticks = [_label(f"{last * part / 4:,.0f}", _x(part / 4)) for part in range(5)]
    marks = h.g(".other")[_line(lines[0])], _line(lines[1]), dots, ticks
    return _plot(
        "The loss at each step", "steps", *marks, y_format=lambda share: f"{share * maximum:g}"
    )


def _rounded_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * times for times in (1, 2, 2.5, 5, 10) if unit * times >= value)


def _plot(
    title: str, x_label: str, *marks: Node, y_format: Callable[[float], str] = "{:.0%}".format
) -> Node:
    grid = (
        [
            h.line(".grid", _coords(x1=_LEFT, x2=_RIGHT, y1=_y(share), y2=_y(share))),
            h.text(_coords(x=_LEFT - 6, y=_y(share) + 4), text_anchor="end")[y_format(share)],
        ]
        for share in (0, 0.25, 0.5, 0.75, 1)
    )
    name = h.text(_coords(x=_x(0.5), y=_HEIGHT - 6), text_anchor="middle")[x_label]
    return h.svg(".plot", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)[
        grid, marks, name
    ]


def _point(x: float, rate: Estimate, name: str, *, is_other: bool = False) -> Node:
    side, anchor = (-9, "end") if x > _x(0.7) else (9, "start")
    return h.g(class_={"other": is_other})[
        h.title[f"{name}: {rate.percent()}"],
        h.line(".whisker", _coords(x1=x, x2=x, y1=_y(rate.low), y2=_y(rate.high))),
        h.circle(".point", _coords(cx=x, cy=_y(rate.value), r=4.5)),
        h.text(".name", _coords(x=x + side, y=_y(rate.value) - 5), text_anchor=anchor)[name],
    ]


def _line(points: Sequence[tuple[float, float]]) -> Node:
    return h.polyline(".line", points=" ".join(f"{x:.1f},{_y(y):.1f}" for x, y in points))


def _label(text: str, x: float, anchor: str = "middle") -> Node:
    return h.text(_coords(x=x, y=_BOTTOM + 17), text_anchor=anchor)[text]


def _coords(**values: float) -> dict[str, str]:
    return {name: f"{value:.1f}" for name, value in values.items()}


def _x(share: float) -> float:
    return _LEFT + share * (_RIGHT - _LEFT)


def _y(share: float) -> float:
    return _BOTTOM - share * (_BOTTOM - _TOP)
