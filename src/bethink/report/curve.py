"""The page of a training's loss."""

from collections.abc import Sequence
from statistics import fmean

from bethink.report import plots
from bethink.report.page import card, document

_POINTS = 100


def page(name: str, losses: Sequence[float], held_out: Sequence[tuple[int, float]]) -> str:
    width = -(-len(losses) // _POINTS)
    ends = range(len(losses), 0, -width)[::-1]
    means = [(end, fmean(losses[max(end - width, 0) : end])) for end in ends]
    note = "Grey is the training, and the dots are the examples that were held out."
    return document(name, card(f"The loss of {name}", plots.losses(means, held_out), note=note))
