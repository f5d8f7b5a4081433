"""Captures each matplotlib figure when it is shown, saved or left open."""

import base64
import io
import sys
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_MAX_PLOTS = 8
_MAX_PIXELS = 1500  # on the longer side; providers scale a larger image down, or refuse it
_MAX_CROPPED = 4000


class Plots:
    """An import hook, since importing matplotlib for every program would slow them all."""

    def __init__(self, report: Callable[[str, str], None]) -> None:
        self._report = report
        self._captured = weakref.WeakSet[Any]()
        self._count = 0
        self._savefig: Any = None
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "matplotlib.figure" or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            self._patch(module.Figure)

        loader.exec_module = execute_and_patch
        return spec

    def show(self, value: object) -> bool:
        """Whether it is a figure, or a part of one."""
        if not self._savefig:
            return False
        figure = getattr(value, "figure", None) if _is_artist(value) else None
        if figure is not None:
            self._capture(figure)
        return figure is not None

    def finish(self) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            with suppress(Exception):
                for number in pyplot.get_fignums():
                    self._capture(pyplot.figure(number))
                pyplot.close("all")  # or a variable would reopen its figure in the next call
        if self._count > _MAX_PLOTS:
            self._report("note", f"Only the first {_MAX_PLOTS} of {self._count} plots are shown.")

    def _patch(self, figure_type: Any) -> None:
        self._savefig = figure_type.savefig

        @wraps(self._savefig)
        def savefig(figure: Any, *args: Any, **kwargs: Any) -> None:
            self._capture(figure)
            self._savefig(figure, *args, **kwargs)
            figure.stale = False

        def show(manager: Any) -> None:
            self._capture(manager.canvas.figure)
            sys.modules["matplotlib.pyplot"].close(manager.canvas.figure)

        figure_type.savefig = savefig
        sys.modules["matplotlib.backend_bases"].FigureManagerBase.show = show

    def _capture(self, figure: Any) -> None:
        is_empty = len(figure.get_children()) <= 1  # its background
        if is_empty or (figure in self._captured and not figure.stale):
            return
        self._captured.add(figure)
        self._count += 1
        try:
            if self._count <= _MAX_PLOTS:
                self._report("image", base64.b64encode(self._render(figure)).decode())
        except Exception as error:
            self._report("note", f"A plot could not be drawn: {error!r:.500}")
        figure.stale = False

    def _render(self, figure: Any) -> bytes:
        """Cropped to what is drawn, unless a stray label would make that huge."""
        dpi, file = min(100, _MAX_PIXELS / max(figure.get_size_inches())), io.BytesIO()
        fits = max(figure.get_tightbbox().size) * dpi <= _MAX_CROPPED
        self._savefig(figure, file, format="png", dpi=dpi, bbox_inches="tight" if fits else None)
        return file.getvalue()


def _is_artist(value: object) -> bool:
    return isinstance(value, sys.modules["matplotlib.artist"].Artist)
