"""Runs inside the sandbox, around a model's program. Nothing here may import bethink."""

import ast
import json
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from .plots import Plots
from .variables import Variables


def main(source: str, report_file: str, snapshot: str, *earlier: str) -> None:
    """An empty `snapshot` means that variables are not to be saved."""

    def report(kind: str, text: str = "") -> None:
        with Path(report_file).open("a") as file:
            print(json.dumps([kind, text]), file=file)

    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__, sys.argv[:] = source, [source]
    sys.path.insert(0, str(Path(source).parent))
    code, pid = Path(source).read_text("utf-8"), os.getpid()
    plots, variables = Plots(report), Variables(module)
    report("loading")
    for note in variables.load(earlier, code):
        report("note", note)
    report("loaded")
    try:
        value = _execute(code, source, variables)
        if value is not None and os.getpid() == pid and not plots.show(value):
            report("value", _describe(value))
    except Exception as error:
        _print_traceback(error, source)
        if isinstance(error, NameError) and (note := variables.why_missing(error.name)):
            report("note", note)
        sys.exit(1)
    finally:
        if os.getpid() == pid:  # and not a child that the program forked
            plots.finish()
            if snapshot:
                variables.save(snapshot)
                report("saved")


def _execute(code: str, source: str, variables: Variables) -> object:
    """Returns the value of the last statement, if that is an expression."""
    tree = ast.parse(code.removeprefix("\ufeff"), source)
    variables.note_program(tree)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr):
        tree.body.pop()
    exec(compile(tree, source, "exec"), variables.names)
    if isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), source, "eval"), variables.names)
    return None


def _describe(value: object) -> str:
    try:
        return repr(value)[:100_000]
    except Exception:
        return ""


def _print_traceback(error: Exception, source: str) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != source:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
