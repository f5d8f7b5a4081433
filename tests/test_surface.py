"""The public surface is the listings in docs/reference.md, and nothing else.

What has been released there must stay. A new parameter goes last, with a default.
"""

import inspect
import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import typer

import bethink
from bethink import cli
from bethink.cli.flags import AgentOptions
from bethink.core.grades import Evaluating
from bethink.core.memory import Remembered
from bethink.core.messages import Message
from bethink.evals.probing import Retaken
from bethink.models.replies.reader import Reading
from bethink.report import server
from bethink.store import Copied
from bethink.tools.define import Options
from bethink.train.training import Fit

REFERENCE = Path(__file__).parents[1] / "docs/reference.md"
MODULES = "", "events.", "testing.", "evals.", "train.", "cluster."
RETURNED = Copied, Evaluating, Fit, Message, Reading, Remembered, Retaken
PLUMBING = {"prepare", "complete", "open_tools"}
ONLY = {  # of classes that the library's own code needs more of
    "Call": "tool args problem",
    "Message": "role text",
    "Price": "input output",
    "Progress": "losses seconds share seconds_left",
    "ScriptedModel": "prompts",
    "Reading": "calls answer thought",
    "State": "task answer thought thoughts receipts latest steps world held lessons",
    "Receipt": "call observation effect step",
    "Tool": "name description parameters effect",
    "Started": "task model strategy forked_from metadata parent world",
    "Replied": "usage seconds step",
    "Observed": "call observation seconds",
    "Ended": "status answer reason",
    "Graded": "case run task status passed answer expected grades flagged diagnosis error by_trial "
    "group usage seconds steps",
}
MADE_BY_THE_LIBRARY = """
    Claim Comparison Context Decision Diagnosis Estimate Evaluation Graded Memory Probe Receipt
    Result State Stream Summary Tool Turn Usage
"""


def signature(function):
    """Without annotations, and with "..." for a default that is no plain value."""
    words, is_by_name = [], False
    for one in inspect.signature(function).parameters.values():
        if one.name in ("self", "cls") or one.name.startswith("_"):
            continue
        if one.kind is one.KEYWORD_ONLY and not is_by_name:
            words.append("*")
        is_by_name |= one.kind in (one.KEYWORD_ONLY, one.VAR_POSITIONAL)
        default = "..." if re.search(r"<|\w\(", repr(one.default)) else repr(one.default)
        name = str(one.replace(annotation=one.empty, default=one.empty))
        words.append(name if one.default is one.empty else f"{name}={default}")
    return f"({', '.join(words)})"


def members(kind, given):
    """A field that the constructor shows is not listed again."""
    data = getattr(kind, "__dataclass_fields__", None) or inspect.get_annotations(kind)
    for name in dict.fromkeys([*data, *vars(kind)]):
        is_public = name in ONLY.get(kind.__name__, name).split() and name not in PLUMBING
        if name.startswith("_") or not is_public:
            continue
        if name not in data and callable(method := getattr(kind, name)):
            yield f".{name}{signature(method)}"
        elif not re.search(rf"\b{name}\b", given):
            yield f".{name}"


def entry(name, value, *, is_made=True):
    if isinstance(value, bethink.Tool) or not (inspect.isclass(value) or inspect.isfunction(value)):
        return name
    if inspect.isfunction(value):
        return name + signature(value)
    if issubclass(value, Exception):
        return " ".join([name, "<", value.__base__.__name__, *members(value, "")])
    given = signature(value) if is_made else ""
    return " ".join([name + given, *members(value, given)])


def python():
    for prefix in MODULES:
        module = import_module(f"bethink.{prefix}".rstrip("."))
        for name in module.__all__:
            is_read = name in MADE_BY_THE_LIBRARY.split() or prefix in ("events.", "train.")
            if not (prefix and name in bethink.__all__):
                yield entry(prefix + name, getattr(module, name), is_made=not is_read)
    yield f"TOOL-OPTIONS {' '.join(Options.__annotations__)}"
    yield from (entry(kind.__name__, kind, is_made=False) for kind in RETURNED)


def command_line():
    shared = " ".join(f"--{field.name.replace('_', '-')}" for field in fields(AgentOptions))
    yield f"AGENT-FLAGS {shared}"
    program = typer.main.get_command(cli.app)
    for name in list(program.commands):
        command = program.resolve_command(typer.Context(program), [name])[1]
        inside = {f"{name} {sub}": one for sub, one in getattr(command, "commands", {}).items()}
        for words, one in (inside or {name: command}).items():
            given = " ".join(map(parameter, one.params))
            yield f"bethink {words} {given.replace(shared, 'AGENT-FLAGS')}"


def parameter(one):
    if one.param_type_name == "option":
        return " ".join(one.opts + one.secondary_opts)
    name = one.name.upper() + "..." * (one.nargs == -1)
    return name if one.required else f"[{name}]"


def surface():
    return {*python(), *command_line(), f"GET {' '.join(server._ROUTES)}"}


def listed():
    listings = "".join(re.findall(r"^```text\n(.*?)^```", REFERENCE.read_text(), re.M | re.S))
    return set(re.sub(r"\n +", " ", listings).splitlines())


def test_the_surface_is_as_the_reference_lists_it():
    assert sorted(surface()) == sorted(listed())
