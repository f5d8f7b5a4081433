"""The public surface is the listings in docs/reference.md, and nothing else.

After adding a name, a member, a parameter or a flag, paste the lines that the failure prints into
the reference. Keep an internal member out with MEMBERS, and an internal field with PARAMETERS.
Removing something that was released needs an upgrade step in CHANGELOG.md.
"""

import inspect
import re
import textwrap
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest
import typer

import bethink
from bethink import cli
from bethink.cli.flags import AgentOptions
from bethink.context import Sample
from bethink.core.grades import Evaluating
from bethink.core.memory import Remembered
from bethink.core.messages import History
from bethink.evals.probing import Retaken
from bethink.models.replies.reader import Reading
from bethink.report import server
from bethink.store import Copied
from bethink.tools.define import Options
from bethink.train.training import Fit

REFERENCE = Path(__file__).parents[1] / "docs/reference.md"
MODULES = "", "events.", "testing.", "evals.", "train.", "cluster.", "serve."
RETURNED = Copied, Evaluating, Fit, History, Reading, Remembered, Retaken, Sample
PLUMBING = {"prepare", "complete", "open_tools"}  # private, unless MEMBERS names them
MEMBERS = {  # the public ones, of classes that also have internal ones
    "Call": "key by_routine",
    "Called": "call effect identity origins",
    "Completion": "text",
    "Context": "task world room key observations deps call",
    "Ended": "status answer reason cause",
    "Entry": "event at",
    "Graded": "case run task status passed answer expected grades flagged diagnosis error by_trial "
    "group usage seconds steps",
    "History": "add map",
    "Journal": "memories drive read ids delete runs conversation_of calls evals",
    "Message": "images files",
    "Model": "name prepare complete",
    "ModelInfo": "",
    "Observed": "call observation seconds",
    "Price": "",
    "Progress": "losses seconds share seconds_left",
    "Prompt": "messages tools max_tokens on_delta",
    "Question": "call id",
    "RawCall": "",
    "Reading": "calls answer thought",
    "Receipt": "call observation effect step",
    "Replied": "usage seconds step model",
    "Request": "tools examples",
    "RunContext": "tools deps replace without parallel step until_answered complete generate "
    "sample accept execute record ask notify",
    "RunFilter": "statuses since until metadata conversation parent after before",
    "ScriptedModel": "prompts",
    "Slot": "",
    "Started": "task model strategy forked_from metadata parent world",
    "State": "task history answer thought thoughts receipts latest steps world held lessons get "
    "set replace add note",
    "Tool": "name description parameters effect",
    **dict.fromkeys(["Lats", "Plan", "Reflexion", "TreeOfThoughts"], ""),
}
PARAMETERS = {  # the public ones, of constructors that also take internal ones
    "Completion": "replies usage",
    "Message": "role text calls call_id",
    "ModelInfo": "native window price",
    "Question": "kind text",
    "Request": "history",
    "Slot": "name default",
    "StopRun": "status reason cause",
}
NOT_CONSTRUCTED = """
    Claim Comparison Context Decision Diagnosis Entry Estimate Evaluation Graded Memory Model Probe
    Prompt Receipt Result RunContext RunFilter State Strategy Stream Summary Tool Turn
    Improvement Proposal
"""


def signature(function):
    """Without annotations, and with "..." for a default that is no plain value."""
    words, is_by_name, has_gap = [], False, False
    for one in inspect.signature(function).parameters.values():
        if one.name in ("self", "cls") or one.name.startswith("_"):
            continue
        if one.name not in PARAMETERS.get(function.__name__, one.name).split():
            has_gap = True
            continue
        if (one.kind is one.KEYWORD_ONLY or has_gap) and not is_by_name:
            words.append("*")
        is_by_name |= has_gap or one.kind in (one.KEYWORD_ONLY, one.VAR_POSITIONAL)
        default = "..." if re.search(r"<|\w\(", repr(one.default)) else repr(one.default)
        name = str(one.replace(annotation=one.empty, default=one.empty))
        words.append(name if one.default is one.empty else f"{name}={default}")
    return f"({', '.join(words)})"


def members(kind, given):
    """A field that the constructor shows is not listed again."""
    data = getattr(kind, "__dataclass_fields__", None) or inspect.get_annotations(kind)
    for name in dict.fromkeys([*data, *vars(kind)]):
        default = "" if name in PLUMBING else name
        is_public = name in MEMBERS.get(kind.__name__, default).split()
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
        given = signature(value) if name in PARAMETERS else ""
        return " ".join([name + given, "<", value.__base__.__name__, *members(value, "")])
    given = signature(value) if is_made or value.__name__ in PARAMETERS else ""
    return " ".join([name + given, *members(value, given)])


def python():
    for prefix in MODULES:
        module = import_module(f"bethink.{prefix}".rstrip("."))
        for name in module.__all__:
            is_read = name in NOT_CONSTRUCTED.split() or prefix in ("events.", "train.")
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


def formatted(line):
    """As the reference has it: a line for each method, within 100 columns."""
    head, *parts = re.split(r" (?=\.\w+\()|(?<=\)) (?=\.)", line)
    lines = (
        textwrap.fill(
            part, 100, subsequent_indent=" " * (6 if "(" in part else 2), break_on_hyphens=False
        )
        for part in (head, *(f"  {part}" for part in parts))
    )
    return "\n".join(lines)


def test_the_surface_is_as_the_reference_lists_it():
    actual, documented = surface(), listed()
    missing, stale = (
        "\n".join(map(formatted, sorted(lines)))
        for lines in (actual - documented, documented - actual)
    )
    if missing or stale:
        pytest.fail(f"Add to docs/reference.md:\n{missing}\n\nRemove:\n{stale}", pytrace=False)
