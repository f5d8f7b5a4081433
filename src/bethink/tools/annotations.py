"""Evaluating a function's annotations, also postponed ones that name local or unimported types."""

import ast
import inspect
import re
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from bethink.core.tool import Context

_CONTEXT = re.compile(r"""(?:Optional\[|ForwardRef\()?['"]?(?:bethink\.)?Context\b.*""")


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """With its annotations as they were written. Raises ValueError if it has none to read."""
    if isinstance(function, partial):  # `update_wrapper` would hide what the partial has fixed
        function = partial(function.func, *function.args, **function.keywords)
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def is_context(kind: Any) -> bool:
    if typing.get_origin(kind) is typing.Annotated:
        kind = typing.get_args(kind)[0]
    return kind in (Context, Context | None)


def names_context(annotation: Any) -> bool:
    """The same for an annotation that may not have been evaluated."""
    return is_context(annotation) or bool(_CONTEXT.fullmatch(str(annotation)))


def takes_context(function: Callable[..., Any]) -> bool:
    try:
        parameters = signature_of(function).parameters.values()
    except ValueError:
        return False
    return any(names_context(one.annotation) for one in parameters)


class Scope:
    """The names that a function's annotations may use."""

    def __init__(self, function: Callable[..., Any]) -> None:
        function = inspect.unwrap(function, stop=lambda one: inspect.ismethod(one))
        while isinstance(function, partial):
            function = function.func
        if not inspect.isroutine(function):
            function = function.__init__ if inspect.isclass(function) else function.__call__  # type: ignore[operator]
        owner, function = getattr(function, "__self__", None), inspect.unwrap(function)
        self._globals: dict[str, Any] = getattr(function, "__globals__", {})
        self.names = _local_names(function, owner)

    def evaluate(self, annotation: Any) -> Any:
        """Raises NameError, or whatever else the annotation's expression does."""
        if annotation is inspect.Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"it": annotation})
        while True:
            try:
                return typing.get_type_hints(holder, self._globals, self.names, True)["it"]
            except NameError as error:
                if error.name in self.names or not self._import(error.name or ""):
                    raise

    def _import(self, name: str) -> bool:
        """Run the module's own import of a name, which it keeps under `if TYPE_CHECKING`."""
        with suppress(OSError, TypeError, KeyError, SyntaxError, ImportError):
            tree = ast.parse(inspect.getsource(sys.modules[self._globals["__name__"]]))
            for node in ast.walk(tree):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    node.names = [
                        a for a in node.names if (a.asname or a.name).split(".")[0] == name
                    ]
                    if node.names:
                        exec(ast.unparse(node), self._globals, self.names)
                        return True
        if name == "Context":  # the source may not be there to read, as in a notebook
            self.names[name] = Context
        return name in self.names


def _local_names(function: Any, owner: Any) -> dict[str, Any]:
    """Those of the functions that enclose it and are still running, its closure and its class."""
    names: dict[str, Any] = {}
    qualified, frame = getattr(function, "__qualname__", ""), inspect.currentframe()
    while frame and "<locals>" in qualified:
        is_enclosing = qualified.startswith(f"{frame.f_code.co_qualname}.<locals>.")
        if is_enclosing and frame.f_globals is getattr(function, "__globals__", None):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    if inspect.isfunction(function):
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not assigned yet
                names[name] = cell.cell_contents
    for base in reversed((owner if inspect.isclass(owner) else type(owner)).__mro__):
        members = vars(base).items()
        names |= {k: v for k, v in members if inspect.isclass(v) or typing.get_origin(v)}
    return names | {one.__name__: one for one in getattr(function, "__type_params__", ())}
